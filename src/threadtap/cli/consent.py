"""Asking before a command spends the user's money."""

import sys
from typing import Annotated

import typer

from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.text import counted

Yes = Annotated[bool, typer.Option("--yes", "-y", help="With --live: do not ask first.")]


def confirm_runs(runs: int, models: str, server: str, *, yes: bool) -> None:
    from threadtap.live.verdicts import MOST_CALLS

    each = " each" if runs > 1 else ""
    log.warning(
        f"this makes {counted(runs, 'run')} of your Codex, with {models} at {server}. Your account pays for up to "
        f"{MOST_CALLS} model calls{each}; a delegation takes about 4."
    )
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise ThreadtapError("there is no terminal to ask on, so nothing was run; add --yes to agree")
    print("Go on? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise ThreadtapError("nothing was run")
