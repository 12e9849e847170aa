"""What `--help` shows, and what a user on Windows is told."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from threadtap.cli import build_app
from threadtap.cli.commands import COMMANDS_BY_JOB
from threadtap.errors import ThreadtapError, with_traceback

APP = build_app()
PROGRAM = typer.main.get_command(APP)


def help_of(*words):
    return CliRunner().invoke(APP, [*words, "--help"]).output


def test_commands_are_listed_under_their_jobs():
    sections = dict(re.findall(r"^(\w.*):\n((?:  .*\n)+)", help_of(), re.M))
    for job, commands in COMMANDS_BY_JOB.items():
        assert re.findall(r"^  (\w+)", sections[job], re.M) == [command.name for command in commands]


def test_a_list_of_sources_has_dots():
    assert "\n  SOURCE...  " in help_of("tree")


@pytest.mark.parametrize("name", PROGRAM.commands)
def test_help_has_no_python_types_and_an_example_that_parses(name):
    shown = help_of(name)
    assert not re.search(r"<(list|str|int|path|file)\b|\{[A-Z]+\}", shown)
    program, command, *words = shlex.split(shown.partition("\nExample:\n")[2])
    assert (program, command) == ("threadtap", name)
    PROGRAM.commands[name].make_context(name, words)


def test_on_windows_an_unexpected_error_names_the_platform(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(sys, "platform", "win32")
        unexpected = with_traceback("no fork", AttributeError("fork"))
        ours = with_traceback("no such file", ThreadtapError())
    assert "on Windows, run it in WSL" in unexpected
    assert ours == "no such file"


def test_no_module_needs_posix_to_be_imported():
    program = """
import importlib, os, pkgutil, signal, sys
import aiohttp.web, httpx, mitmproxy.tools.dump, rich.progress  # these choose by the real platform
sys.modules.update(dict.fromkeys(["fcntl", "termios", "pty", "tty", "pwd", "grp", "resource"]))
del signal.SIGHUP, signal.SIGQUIT, signal.SIGKILL, signal.SIGUSR1, os.getuid, os.killpg, os.fork
import threadtap
for module in pkgutil.walk_packages(threadtap.__path__, "threadtap."):
    if module.name != "threadtap.__main__":
        importlib.import_module(module.name)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
