"""`threadtap status`."""

from typing import Annotated

import typer

from threadtap.cli.terminal import say_json_lines


def status(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False) -> None:
    """Say whether threadtap is enabled and running, and how.

    Exits with 1 if Codex's calls cannot get through, as when it points at a proxy that is not answering.
    """
    from threadtap.always_on.status import read_status
    from threadtap.cli.views.status import print_status, status_record

    found = read_status()
    if as_json:
        say_json_lines([status_record(found)])
    else:
        print_status(found)
    raise typer.Exit(0 if found.is_ok else 1)
