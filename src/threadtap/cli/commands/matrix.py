"""`matrix`: which multi-agent version each model and setting gets."""

from pathlib import Path
from typing import Annotated

import typer

from threadtap.cli.options import Json
from threadtap.cli.terminal import say, say_json_lines
from threadtap.errors import ThreadtapError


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
    as_json: Json = False,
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
