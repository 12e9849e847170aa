"""`diff`: how two exchanges differ."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.options import SOURCE_HELP, Full, Json
from threadtap.cli.terminal import say_json_lines, source_reader
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.wire.exchange import SideName

if TYPE_CHECKING:
    pass


def diff(
    first: Annotated[
        str | None, typer.Argument(metavar="FIRST", help=f"{SOURCE_HELP} Default: the latest session.")
    ] = None,
    second: Annotated[str | None, typer.Argument(metavar="SECOND", help="The exchange to compare it with.")] = None,
    side: Annotated[
        SideName, typer.Option(help="The side of the proxy, when two exchanges are compared.")
    ] = SideName.client,
    full: Full = False,
    as_json: Json = False,
) -> None:
    """Compare two exchanges, or one exchange's two sides, by tool and item.

    Given one session, it compares the two sides of the last exchange that the proxy rewrote, or else the last two
    requests of a thread.
    """
    from threadtap.analysis.diff import diff_sides, pair_within
    from threadtap.cli.views.diff import change_lines

    if second is None:
        pair = pair_within(source_reader().exchanges(first, deltas=False), side)
    else:
        pair = (source_reader().one_exchange(first), side), (source_reader().one_exchange(second), side)
    before, after = (name.of(exchange) for exchange, name in pair)
    if before is None or after is None:
        raise ThreadtapError("the proxy answered that request itself, so it has no server side")
    changes = diff_sides(before, after)
    if as_json:
        say_json_lines(change.as_json() for change in changes)
    else:
        old, new = (f"exchange {exchange.id}, {name} side" for exchange, name in pair)
        print_lines([[(f"--- {old}", "red")], [(f"+++ {new}", "green")], *change_lines(changes, full)])
