"""`show`: reading an exchange or a session."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.options import Full, Json, Sources
from threadtap.cli.terminal import say_json_lines, source_reader
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.wire.exchange import SideName

if TYPE_CHECKING:
    pass


def show(
    sources: Sources = None,
    side: Annotated[SideName, typer.Option(help="Codex's side of the proxy, or the server's.")] = SideName.client,
    raw: Annotated[bool, typer.Option("--raw", help="Print HTTP messages, with bodies decoded.")] = False,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Show an exchange, or a session as a conversation.

    With --raw and --json nothing is shortened, and tokens are whole.
    """
    from threadtap.cli.views.exchange import conversation_lines, exchange_record, print_raw

    if raw and as_json:
        raise ThreadtapError("--raw and --json are two formats; choose one")
    exchanges = source_reader().exchanges(sources, deltas=raw or as_json)
    shown = [(exchange, found) for exchange in exchanges if (found := side.of(exchange))]
    if not shown:
        raise ThreadtapError("the proxy answered that request itself, so it has no server side")
    if raw:
        print_raw(found for _, found in shown)
    elif as_json:
        say_json_lines(exchange_record(exchange, side, found) for exchange, found in shown)
    else:
        print_lines(conversation_lines(shown, full))
