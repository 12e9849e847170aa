"""Starts each way to the upstream as a process of its own."""

import contextlib
import ctypes
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

BIN = Path(sys.executable).parent
DIRECT, MITMDUMP, CLAUDE_TAP, THREADTAP, RELEASED = "direct", "mitmdump", "claude-tap", "threadtap", "release 0.1"


@dataclass
class Running:
    port: int
    process: psutil.Popen
    home: Path

    def cpu_seconds(self):
        """psutil counts in hundredths of a second, which is too coarse for one request."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.process.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def settle(self):
        """Waits until it is idle, so that its background work is not charged to the next measurement."""
        before = None
        while before != (before := sum(self.process.cpu_times()[:2])):
            time.sleep(0.03)

    def stop(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.terminate()
            self.process.wait(60)

    def disk_bytes(self):
        self.settle()
        self.stop()
        return sum(path.stat().st_size for path in self.home.rglob("*") if path.is_file())


def cpu_of_children():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def command(name, port, upstream, home):
    target = f"http://127.0.0.1:{upstream}"
    if name == DIRECT:
        return [sys.executable, "-m", "benchmarks.upstream", port]
    if name == MITMDUMP:
        addon, mode = Path(__file__).with_name("streaming_addon.py"), f"reverse:{target}@127.0.0.1:{port}"
        return [BIN / "mitmdump", "-q", "-s", addon, "--mode", mode, "--set", f"confdir={home}"]
    if name == CLAUDE_TAP:
        quiet = [f"--tap-no-{feature}" for feature in ("launch", "live", "open", "update-check")]
        where = ["--tap-host", "127.0.0.1", "--tap-port", port, "--tap-target", target, "--tap-output-dir", home]
        return [os.environ["CLAUDE_TAP"], "--tap-client", "codex", *quiet, *where]
    program = [os.environ["RELEASED_THREADTAP"]] if name == RELEASED else [sys.executable, "-m", "threadtap"]
    return [*program, "serve", "--port", port, "--upstream", f"{target}/v1"]


@contextlib.contextmanager
def started(name, upstream=None, options=()):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "THREADTAP_HOME": home, "CODEX_HOME": home}
        environment["PYTHONPATH"] = os.environ.get("PYTHONPATH", "")
        words = [*map(str, command(name, port, upstream, home)), *options]
        process = psutil.Popen(words, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        running = Running(port, process, Path(home))
        try:
            while not _is_open(port):
                if process.poll() is not None:
                    raise SystemExit(f"{name} did not start: {' '.join(words)}")
                time.sleep(0.05)
            yield running
        finally:
            running.stop()


def _is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
