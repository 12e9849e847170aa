"""`token`: the outer structure of tokens."""

from typing import Annotated

import typer

from threadtap.cli.options import SOURCE_HELP, Json
from threadtap.cli.terminal import say_json_lines
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.log import log


def token(
    sources: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TOKEN|SOURCE",
            help=f"A token, or a file of tokens. {SOURCE_HELP} Default: the latest session.",
            show_default=False,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the structure of a token, or of every token in a capture.

    It takes no key and never prints a token. The exit code is 1 for a given string that is not Fernet-shaped.
    """
    from threadtap.analysis.tokens import Place, find_tokens
    from threadtap.cli.token_arguments import given_tokens
    from threadtap.cli.views.token import token_lines
    from threadtap.sources import read_exchanges

    given, captures = given_tokens(sources or [])
    exchanges = read_exchanges(captures, deltas=False) if captures or not given else []
    found = list(find_tokens(exchanges))
    if as_json:
        say_json_lines(each.as_json() | dict.fromkeys(Place._fields) for each in given)
        say_json_lines(each.as_json() | place._asdict() for each, place in found)
    else:
        print_lines(token_lines(given, found))
    if not given and not found:
        log.warning("the capture holds no token")
    for why in (each.why_not_fernet for each in given if each.why_not_fernet):
        raise ThreadtapError(f"the string names no file or stored id, and is not Fernet-shaped: {why}")
