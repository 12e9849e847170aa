"""`threadtap doctor`."""

import textwrap
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from threadtap.cli.consent import Yes, confirm_runs
from threadtap.cli.options import CodexPath, Json
from threadtap.cli.proxy_options import LimitsOption, ModeName, ModeOption, RoutesOption
from threadtap.cli.terminal import say, say_json_lines
from threadtap.errors import Finding, ThreadtapError

MARGIN = " " * 20


def doctor(
    words: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- codex ARGS", help="A Codex command line, for its -m, -p and -c."),
    ] = None,
    codex: CodexPath = None,
    routes: RoutesOption = None,
    limits: LimitsOption = None,
    live: Annotated[
        bool, typer.Option("--live", help="Also run one real delegation with your login and model. This costs money.")
    ] = False,
    mode: ModeOption = None,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Check Codex, its login, route and agent version, and try the translation offline.

    If there are routes, it asks each one's provider for its list of models. Exits with 1 if there is a problem.
    """
    from threadtap.codex.arguments import split_command
    from threadtap.doctor import examine

    program, arguments = split_command(words or [])
    if mode and not live:
        raise ThreadtapError("--mode chooses the mode of the live check, so it needs --live")
    live_check = _live_check(codex or program, arguments, mode, routes, limits, yes=yes) if live else ()
    healthy = True
    for finding in chain(examine(codex or program, arguments, routes, limits), live_check):
        healthy &= not finding.fix
        if as_json:
            say_json_lines([finding.as_json()])
            continue
        text = f"{finding.summary}\nFix: {finding.fix}" if finding.fix else finding.summary
        say(f"{'PROBLEM' if finding.fix else 'ok':9}{finding.check:11}{textwrap.indent(text, MARGIN).lstrip()}")
    raise typer.Exit(0 if healthy else 1)


def _live_check(
    named: str | None, words: list[str], mode: ModeName | None, routes: Path | None, limits: Path | None, *, yes: bool
) -> Iterator[Finding]:
    """Asks the user at once. The iterator is lazy, so the run itself comes after the offline checks."""
    from threadtap.always_on.setup import saved_options, setup_of_this_codex
    from threadtap.codex.binary import find_codex
    from threadtap.live.runs import LiveCodex
    from threadtap.live.verdicts import not_tried

    try:
        options = saved_options(setup_of_this_codex()).given(mode=mode, routes=routes, limits=limits)
        codex = LiveCodex(find_codex(named or options.codex), words, options)
    except (ThreadtapError, OSError) as error:
        return iter([not_tried(error)])
    confirm_runs(1, codex.model, codex.server, yes=yes)
    return map(LiveCodex.check, [codex])
