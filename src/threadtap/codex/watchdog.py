"""Ends Codex when `threadtap run` is killed outright, which would leave it calling a port where nobody listens.

A killed process can do nothing more, so a second one waits for the pipe between them to close. That one runs this
file as a script, and imports nothing of threadtap.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

GRACE_SECONDS = 3


@contextmanager
def ended_if_we_die(pid: int) -> Iterator[None]:
    # In a session of its own, so that Ctrl-C and a closed terminal do not end it first.
    with subprocess.Popen(
        [sys.executable, "-P", __file__, str(pid)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _end(pid: int) -> None:
    import psutil

    codex = psutil.Process(pid)
    # `codex` is often a script that starts the real program. The agent's commands have groups of their own.
    group = _group(pid)
    family = [codex, *(child for child in codex.children(recursive=True) if _group(child.pid) == group)]
    for process in family:
        with suppress(psutil.Error):
            process.terminate()
    for process in psutil.wait_procs(family, GRACE_SECONDS)[1]:
        with suppress(psutil.Error):
            process.kill()


def _group(pid: int) -> int | None:
    try:
        return os.getpgid(pid)
    except (OSError, AttributeError):  # it has ended, or this is Windows
        return None


if __name__ == "__main__":
    sys.stdin.buffer.read()
    _end(int(sys.argv[1]))
