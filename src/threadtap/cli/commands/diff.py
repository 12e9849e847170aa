"""`classify`, `token`, `tree` and `diff`: what a capture says about the protocol."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.terminal import say_json_lines, warn
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.sources import SOURCE_HELP, SideName, Sources, load_exchange, load_exchanges, open_source

if TYPE_CHECKING:
    from threadtap.wire.exchange import Exchange

Json = Annotated[bool, typer.Option("--json", help="Print JSON Lines.")]
Full = Annotated[bool, typer.Option("--full", help="Do not shorten long texts.")]
Compared = tuple["Exchange", SideName]


def register(app: typer.Typer) -> None:
    for command in (tree, classify, token, diff):
        app.command()(command)


def tree(sources: Sources = None, full: Full = False, as_json: Json = False) -> None:
    """Show the agents, and each task, message, interrupt and answer."""
    from threadtap.analysis.tree import build_tree, stored_tree
    from threadtap.analysis.tree.agents import all_agents
    from threadtap.cli.views.tree import print_tree

    with open_source(sources) as source:
        is_session = source.stored and not source.exchange
        roots = stored_tree(source.store, source.sessions[0]) if is_session else build_tree(source.exchanges())
    if not roots:
        warn("the capture holds no request to a model")
    if as_json:
        say_json_lines(agent.as_json() for agent in all_agents(roots))
    else:
        print_tree(roots, full=full)


def classify(sources: Sources = None, as_json: Json = False) -> None:
    """Say which multi-agent surface each request uses, and why."""
    from threadtap.analysis.classify import classify_all
    from threadtap.cli.views.classify import classification_lines

    exchanges = load_exchanges(sources, deltas=False)
    found = classify_all([each for each in exchanges if each.client.request.body or each.client.reply.events])
    if not found:
        warn("the capture holds no request to a model")
    if as_json:
        say_json_lines(each.as_json() for each in found)
    else:
        print_lines(classification_lines(found))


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
    from threadtap.analysis.token_table import token_records
    from threadtap.cli.views.token import given_tokens, token_lines

    given, captures = given_tokens(sources or [])
    exchanges = load_exchanges(captures, deltas=False) if captures or not given else []
    records = token_records(given, exchanges)
    if as_json:
        say_json_lines(records)
    else:
        print_lines(token_lines([each for each in records if each["exchange"] or not each["why_not_fernet"]]))
    if not records:
        warn("the capture holds no token")
    for why in (each.why_not_fernet for each in given if each.why_not_fernet):
        raise ThreadtapError(f"the string names no file or stored id, and is not Fernet-shaped: {why}")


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
    from threadtap.analysis.diff import diff_sides
    from threadtap.cli.views.diff import change_lines

    if second is None:
        pair = _pair_within(load_exchanges(first, deltas=False), side)
    else:
        pair = (load_exchange(first), side), (load_exchange(second), side)
    before, after = (name.of(exchange) for exchange, name in pair)
    if before is None or after is None:
        raise ThreadtapError("the proxy answered that request itself, so it has no server side")
    changes = diff_sides(before, after)
    if as_json:
        say_json_lines(change.as_json() for change in changes)
    else:
        old, new = (f"exchange {exchange.id}, {name} side" for exchange, name in pair)
        print_lines([[(f"--- {old}", "red")], [(f"+++ {new}", "green")], *change_lines(changes, full)])


def _pair_within(exchanges: list["Exchange"], side: SideName) -> tuple[Compared, Compared]:
    requests = [exchange for exchange in exchanges if exchange.client.request.body] or exchanges
    last = next((exchange for exchange in reversed(requests) if exchange.rewritten), requests[-1])
    earlier = [each for each in requests[:-1] if each.turn.thread_id == last.turn.thread_id] or requests[:-1]
    if last.rewritten or not earlier:
        return (last, SideName.client), (last, SideName.server)
    return (earlier[-1], side), (last, side)
