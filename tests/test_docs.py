"""The manual's links lead somewhere, and its examples run as they are written.

The output in its `console` blocks is checked by `scripts/reference --check`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from itertools import pairwise, takewhile
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
import typer
from markdown_it import MarkdownIt

from threadtap.cli import build_app

CHECKOUT = Path(__file__).parent.parent
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md")), *CHECKOUT.glob("captures/*.md")]
EXAMPLE = re.compile(r"^ *(threadtap .*captures/.*)", re.M)
NEEDS_A_SERVER = re.compile(r"threadtap (run|serve|view|replay(?!.*--dry-run))\b")


def each_page(pages=PAGES):
    return pytest.mark.parametrize("page", [*pages], ids=lambda page: str(page.relative_to(CHECKOUT)))


def blocks(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def spans(page):
    return [span for block in blocks(page) for span in block.children or ()]


def fenced(page, language):
    code = [block.content for block in blocks(page) if block.type == "fence" and block.info == language]
    return "".join(code).replace("\\\n", " ")


def anchors(page):
    """As GitHub makes them: lower case, no punctuation, and a number after a repeated one."""
    parsed, seen = blocks(page), Counter()
    for block, content in pairwise(parsed):
        if block.type == "heading_open":
            title = "".join(span.content for span in content.children)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1


def local_links(page):
    for span in spans(page):
        address = span.attrs.get("href") or span.attrs.get("src")
        if address and not (parts := urlsplit(address)).scheme:
            target = page.parent / unquote(parts.path) if parts.path else page
            yield address, target.resolve(), unquote(parts.fragment)


def broken_links(page):
    return [
        address
        for address, target, anchor in local_links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


@each_page()
def test_links_and_anchors_lead_somewhere(page):
    assert broken_links(page) == []


def test_the_link_check_notices_a_missing_file_image_or_heading(tmp_path):
    (tmp_path / "other.md").write_text("# The `--forward` flag, again\n## Twice\n## Twice\n```sh\n# comment\n```\n")
    good = ["other.md#the---forward-flag-again", "other.md#twice-1", "#here", "https://example.com/#x"]
    bad = ["gone.md", "other.md#twice-2", "other.md#comment", "#there"]
    links = " ".join(f"[a]({address})" for address in good + bad)
    (page := tmp_path / "page.md").write_text(f"# Here\n\n| A |\n|---|\n| {links} ![b](gone.png) |\n")
    assert broken_links(page) == [*bad, "gone.png"]


def test_the_readme_leads_to_every_page():
    linked = {target for _, target, _ in local_links(CHECKOUT / "README.md")}
    assert [page.name for page in CHECKOUT.glob("docs/*.md") if page.resolve() not in linked] == []


@each_page()
def test_no_placeholder_is_left(page):
    assert re.findall(r"@[A-Z_]+@|\bTODO\b|\bTBD\b", page.read_text(encoding="utf-8")) == []


@each_page()
def test_the_commands_and_options_in_examples_exist(page):
    """This reaches the examples that cannot be run here, because they need an account or a server."""
    program = typer.main.get_command(build_app())
    for line in re.findall(r"^ *threadtap (.*)", fenced(page, "sh"), re.M):
        words = [*takewhile(lambda word: word not in ("--", "|", "&&"), shlex.split(line, comments=True))]
        command = program if words[0].startswith("-") else program.commands[words[0]]
        known = {name for parameter in command.params for name in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} <= {*known, "--help"}, line


def examples(page):
    return [line for line in EXAMPLE.findall(fenced(page, "sh")) if not NEEDS_A_SERVER.search(line)]


@pytest.mark.slow
@each_page(filter(examples, PAGES))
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
    page = CHECKOUT / "docs" / "research.md"
    assert f"threadtap {command} " in fenced(page, "sh") + fenced(page, "console")


def reference(*arguments):
    return subprocess.run([sys.executable, CHECKOUT / "scripts" / "reference", *arguments], capture_output=True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "draft", "generated"),
    [
        ("commands.md", "", "### `classify"),
        ("guide.md", "```console\n$ threadtap tree \\\n  captures/translated.json\nold\n```\n", "Work out 17 * 19"),
    ],
)
def test_the_check_notices_stale_output(name, draft, generated, tmp_path):
    (page := tmp_path / name).write_text(draft)
    assert (reference(page).returncode, reference(page, "--check").returncode) == (0, 0)
    page.write_text(edited := page.read_text().replace(generated, "something else"))
    assert reference(page, "--check").returncode == 1
    assert page.read_text() == edited


@pytest.mark.slow
def test_an_example_that_fails_is_not_written_into_the_page(tmp_path):
    (page := tmp_path / "guide.md").write_text(draft := "```console\n$ threadtap tree missing.har\n```\n")
    done = reference(page)
    assert (done.returncode, page.read_text()) == (1, draft)
    assert b"missing.har" in done.stderr
