"""Runs Codex in the foreground, with the terminal, the signals and the exit status as if it ran alone."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NoReturn

from threadtap.codex.watchdog import ended_if_we_die

FROM_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
RELAYED = (*FROM_KEYBOARD, "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run_in_foreground(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """The exit code, or minus the signal that ended it."""
    started: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def relay(number: int, frame: object) -> None:
        if not started:
            early.append(number)
        # The terminal signals Codex too, and a second Ctrl-C means more than the first.
        elif not (signal.Signals(number).name in FROM_KEYBOARD and _has_keyboard()):
            started[0].send_signal(number)

    with contextlib.ExitStack() as stack:
        for number in (getattr(signal, name) for name in RELAYED if hasattr(signal, name)):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup, which Codex then inherits
                earlier = signal.signal(number, relay)
                # A closed terminal hangs up more than once, and the last exchanges are stored after Codex has ended.
                stack.callback(signal.signal, number, signal.SIG_IGN if number.name == "SIGHUP" else earlier)
        # Our own files are never inherited; the shell's, as in `--output-schema <(…)`, must be.
        started.append(subprocess.Popen(command, env={**os.environ, **variables}, close_fds=False))
        stack.enter_context(ended_if_we_die(started[0].pid))
        for number in early:
            started[0].send_signal(number)
        return started[0].wait()


def exit_like(status: int) -> NoReturn:
    """Dies of the same signal, since a shell ends a loop only for that."""
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    sys.exit(status if status >= 0 else 128 - status)


def _has_keyboard() -> bool:
    if os.name == "nt":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
