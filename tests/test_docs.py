"""The examples in the docs run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), *CHECKOUT.glob("captures/*.md")]
FENCED = re.compile(r"^ *```\w*\n(.*?)^ *```", re.S | re.M)
EXAMPLE = re.compile(r"^ *(?:\$ )?(threadtap .*captures/.*)", re.M)
NEEDS_A_SERVER = re.compile(r"threadtap (run|serve|view|replay(?!.*--dry-run))\b")


def examples(page):
    blocks = "".join(FENCED.findall(page.read_text(encoding="utf-8"))).replace("\\\n", " ")
    return [line for line in EXAMPLE.findall(blocks) if not NEEDS_A_SERVER.search(line)]


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_the_examples_on_the_sample_captures(page, tmp_path):
    for folder in ("captures", "transforms"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder)
    (program := tmp_path / "bin" / "threadtap").parent.mkdir()
    program.write_text('#!/bin/sh\nexec "$PYTHON" -m threadtap "$@"\n')
    program.chmod(0o755)
    environment = os.environ | {"PYTHON": sys.executable, "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}"}
    for example in examples(page):
        line = example if shutil.which("jq") else example.partition("| jq")[0]
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line], cwd=tmp_path, env=environment, capture_output=True, input=b""
        )
        assert done.returncode == 0, f"{line}\n{done.stderr.decode()}"
        assert done.stdout or re.search(r" (-o|--output|>) ", line), f"{line} printed nothing"


@pytest.mark.parametrize("command", ["ls", "show", "search", "classify", "token", "tree", "diff"])
def test_each_research_command_has_an_example(command):
    assert any(line.split()[1] == command for line in examples(CHECKOUT / "docs" / "research.md"))


def test_the_reference_check_notices_a_stale_page(tmp_path):
    def reference(*flags):
        command = [sys.executable, CHECKOUT / "scripts" / "reference", page, *flags]
        return subprocess.run(command, capture_output=True).returncode

    page = tmp_path / "commands.md"
    assert (reference(), reference("--check")) == (0, 0)
    page.write_text(page.read_text().replace("Usage: threadtap classify", "Usage: threadtap sort"))
    assert reference("--check") == 1
