"""`matrix`: which multi-agent version each model and setting gets."""

from collections.abc import Iterator, Sequence
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from threadtap.cli.consent import Yes, confirm_runs
from threadtap.cli.options import Json
from threadtap.cli.terminal import say, say_json_lines
from threadtap.errors import ThreadtapError
from threadtap.text import inert
from threadtap.wire.exchange import Mode

if TYPE_CHECKING:
    from threadtap.lab.matrix import Row


class Modes(StrEnum):
    all = "all"
    v1 = "v1"
    native = "native"
    plain = "plain"
    observe = "observe"


MODES_HELP = "With --live: compare v1, native, plain or observe, or all, on one model. Can be repeated."


def matrix(
    binaries: Annotated[
        list[str] | None,
        typer.Option("--codex", metavar="PATH", help="A Codex binary. Repeat it to see what changed between releases."),
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="M", help="Only this model. Can be repeated.")
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Run each row with your own login and server. This costs money.")
    ] = False,
    modes: Annotated[
        list[Modes] | None, typer.Option("--mode", metavar="MODE", case_sensitive=False, help=MODES_HELP)
    ] = None,
    yes: Yes = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="Also write the Markdown to this file."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Observe which multi-agent version each model and setting gets, offline or on your own account."""
    from threadtap.cli.views.matrix import matrix_markdown
    from threadtap.codex.binary import find_codex
    from threadtap.lab.matrix import cases_for, observe_all, with_changes

    if modes and not live:
        raise ThreadtapError("--mode compares how a real server takes each mode, so it needs --live")
    if output and not output.parent.is_dir():
        raise ThreadtapError(f"there is no folder {output.parent} to write {output.name} in")
    if live:
        per_release, total, observed = _live_rows(binaries, models or [], modes or [], yes)
    else:
        found, cases = [find_codex(named) for named in binaries or ["codex"]], cases_for(models or [])
        per_release, total, observed = len(cases), len(found) * len(cases), observe_all(found, cases)
    rows: list[Row] = []
    try:
        for row in observed:
            rows.append(row)
            named = " ".join(filter(None, (row.codex, row.model, row.settings, row.mode if modes else "")))
            say(f"[{len(rows)}/{total}] {named}" + (f": {row.error}" if row.error else ""), stderr=True)
    finally:
        if rows:  # also after Ctrl-C, since they may have been paid for
            rows = with_changes(rows, per_release)
            markdown = matrix_markdown(rows, per_release)
            if as_json:
                say_json_lines(row.as_json() for row in rows)
            else:
                say(markdown)
            if output:
                output.write_text(inert(markdown) + "\n", encoding="utf-8")
    if failed := sum(bool(row.error) for row in rows):
        raise ThreadtapError(f"{failed} of {total} rows could not be obtained")


def _live_rows(
    binaries: list[str] | None, models: Sequence[str], modes: Sequence[Modes], yes: bool
) -> tuple[int, int, Iterator["Row"]]:
    """How many there are for each release and in all, and the rows, once the user has agreed."""
    from threadtap.always_on.setup import saved_options, setup_of_this_codex
    from threadtap.codex.binary import find_codex
    from threadtap.lab.matrix import Case, cases_for
    from threadtap.live.runs import LiveCodex

    options = saved_options(setup_of_this_codex())
    releases = [LiveCodex(find_codex(named), [], options) for named in binaries or [options.codex or "codex"]]
    chosen = [mode for mode in get_args(Mode) if mode in modes or Modes.all in modes]
    compared = dict.fromkeys(models or [releases[0].model])
    cases = [Case(model, "", mode) for model in compared for mode in chosen] or cases_for(models)
    runs = len(releases) * (len(cases) + sum(case.resumes for case in cases))
    confirm_runs(runs, ", ".join(dict.fromkeys(case.model for case in cases)), releases[0].server, yes=yes)
    return len(cases), len(releases) * len(cases), chain.from_iterable(each.rows(cases, models) for each in releases)
