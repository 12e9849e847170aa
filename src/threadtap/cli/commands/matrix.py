"""Offline experiments with the real Codex: `demo`, `matrix` and `catalog`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from threadtap.cli.terminal import say, say_json_lines, warn
from threadtap.errors import ThreadtapError

CodexPath = Annotated[
    str | None, typer.Option("--codex", metavar="PATH", help="The Codex binary. Default: codex on PATH.")
]


def register(app: typer.Typer) -> None:
    for command in (demo, matrix, catalog):
        app.command()(command)


def demo(codex: CodexPath = None) -> None:
    """See an encrypted task turn readable, with no account or network."""
    from threadtap.analysis.tree import build_tree
    from threadtap.cli.views.tree import print_tree
    from threadtap.codex.binary import codex_version, find_codex
    from threadtap.lab.demo import rehearse, v2_model
    from threadtap.wire.exchange import Mode

    binary = find_codex(codex)
    say(f"This is the real Codex {codex_version(binary)}. The model is scripted, and nothing leaves this machine.")
    model = v2_model(binary)
    acts: dict[Mode, str] = {
        "observe": "1. Observed. Codex's V2 tools ask the server to encrypt, so the task is a Fernet token:",
        "v1": "2. Translated. The server sees V1 tools, Codex still runs V2, and the task is readable:",
    }
    for mode, caption in acts.items():
        say(f"\n{caption}\n")
        rehearsal = rehearse(binary, model, mode, warn)
        print_tree(build_tree(rehearsal.exchanges))
        if rehearsal.fault:
            raise ThreadtapError(f"the demo failed in the mode {mode}: {rehearsal.fault}")
    say("\nFor your own sessions: threadtap run -- codex")


def matrix(
    binaries: Annotated[
        list[str] | None,
        typer.Option("--codex", metavar="PATH", help="A Codex binary. Repeat it to see what changed between releases."),
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="M", help="Only this model. Can be repeated.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the Markdown to this file.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Observe which multi-agent version each model and setting gets, offline."""
    from rich.console import Console
    from rich.progress import track

    from threadtap.codex.binary import find_codex
    from threadtap.lab.matrix.report import matrix_markdown
    from threadtap.lab.matrix.runs import cases_for, observe_all

    found, cases = [find_codex(named) for named in binaries or ["codex"]], cases_for(models or [])
    total, console, rows = len(found) * len(cases), Console(stderr=True), []
    observed = observe_all(found, cases)
    for row in track(
        observed, "Running Codex", total, console=console, transient=True, disable=not console.is_terminal
    ):
        rows.append(row)
        if not console.is_terminal:
            say(f"[{len(rows)}/{total}] {row.codex} {row.model} {row.settings}".rstrip(), stderr=True)
    markdown = matrix_markdown(rows, len(cases))
    if as_json:
        say_json_lines(row.as_json() for row in rows)
    else:
        say(markdown)
    if output:
        output.write_text(markdown + "\n", encoding="utf-8")
    if failed := sum(bool(row.error) for row in rows):
        raise ThreadtapError(f"Codex failed in {failed} of {total} runs")


def catalog(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="Where to write the catalog.")],
    codex: CodexPath = None,
) -> None:
    """Write Codex's model catalog with V1 pinned: readable tasks without a proxy."""
    from threadtap.codex.binary import find_codex
    from threadtap.codex.catalog import bundled_catalog, v2_models, write_v1_catalog

    bundled = bundled_catalog(find_codex(codex))
    setting = write_v1_catalog(bundled, output)
    say(f"Wrote {output}, with V1 pinned for: {', '.join(v2_models(bundled)) or 'no model (none uses V2)'}.")
    say(f"\nFor one run:\n  codex -c {shlex.quote(setting)}")
    say(f"For every run, at the top of config.toml:\n  {setting.replace('=', ' = ', 1)}")
    say("\nIt applies to new threads, and replaces the catalog: write it again after you update Codex.")
