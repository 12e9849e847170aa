import contextlib
import os
import pty
import subprocess
import sys

import pytest

from support.made_up import exchange
from threadtap.progress import MANY_EXCHANGES
from threadtap.store.database import Store

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def sessions():
    with Store.open(write=True) as store:
        store.add_all(exchange(f"e{number}", "long") for number in range(MANY_EXCHANGES))


def on_a_terminal(*words):
    """What the command writes to stderr."""
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, "-m", "threadtap", *words], b""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    ) as run:
        os.close(terminal)
        with contextlib.suppress(OSError):  # how a terminal says that its other end is closed
            while data := os.read(screen, 1 << 16):
                shown += data
    os.close(screen)
    assert run.returncode == 0
    return shown.decode()


def test_a_long_export_shows_each_stage_on_a_terminal():
    shown = on_a_terminal("export", "--format", "har")
    assert shown.index("Reading") < shown.index("Redacting") < shown.index("Writing")


def test_so_does_a_long_read():
    assert "Reading" in on_a_terminal("classify", "long")


def test_a_pipe_gets_no_bar(threadtap):
    assert threadtap("export", "--format", "har").stderr == ""
