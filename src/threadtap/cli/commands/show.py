"""`ls`, `show` and `search`: finding an exchange and reading it."""

from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.commands.diff import Full, Json
from threadtap.cli.terminal import say_json_lines, warn
from threadtap.cli.views.lines import print_lines
from threadtap.errors import ThreadtapError
from threadtap.sources import SOURCE_HELP, SideName, Sources, load_exchanges, open_source

if TYPE_CHECKING:
    from threadtap.store.search import Hit

SESSIONS_SHOWN = 30
MOST_ROWS = 1_000_000_000  # within SQLite's integers


def register(app: typer.Typer) -> None:
    for command in (ls, show, search):
        app.command()(command)


def ls(
    sources: Annotated[list[str] | None, typer.Argument(metavar="SOURCE", help=SOURCE_HELP, show_default=False)] = None,
    limit: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help=f"Only the latest N. A table of sessions stops at {SESSIONS_SHOWN}."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the stored sessions, or the exchanges of one."""
    from dataclasses import asdict

    from threadtap.cli.views.listing import exchange_lines, session_lines
    from threadtap.store.database import Store

    most = min(limit or (MOST_ROWS if as_json else SESSIONS_SHOWN), MOST_ROWS)
    if not sources:
        with Store.open() as store:
            sessions = store.sessions(most + 1)
    else:
        with open_source(sources) as source:
            sessions = source.store.sessions(most + 1) if len(source.sessions) > 1 else []
            summaries = [] if sessions else source.store.summaries(source.sessions[0])
        if not sessions:
            rows = [row for row in enumerate(summaries, 1) if source.exchange in (None, row[1].id)][-(limit or 0) :]
            records = ({"number": number} | asdict(summary) for number, summary in rows)
            return say_json_lines(records) if as_json else print_lines(exchange_lines(rows))
    if not sessions:
        return warn("nothing is stored yet; capture a session with `threadtap run -- codex`, or `threadtap import` one")
    if len(sessions) > most and not limit:
        warn(f"these are the latest {most} sessions; --limit shows more")
    return say_json_lines(map(asdict, sessions[:most])) if as_json else print_lines(session_lines(sessions[:most]))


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
    exchanges = load_exchanges(sources, deltas=raw or as_json)
    shown = [(exchange, found) for exchange in exchanges if (found := side.of(exchange))]
    if not shown:
        raise ThreadtapError("the proxy answered that request itself, so it has no server side")
    if raw:
        print_raw(found for _, found in shown)
    elif as_json:
        say_json_lines(exchange_record(exchange, side, found) for exchange, found in shown)
    else:
        print_lines(conversation_lines(shown, full))


def search(
    text: Annotated[
        str, typer.Argument(metavar="TEXT", help="Words that must all occur, in any letter case.", show_default=False)
    ],
    sources: Sources = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Search every stored session.")] = False,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="Stop after the latest N matches.")] = 50,
    as_json: Json = False,
) -> None:
    """Find prompts, tasks, answers and tool output by their words.

    If the latest session has no match, the earlier ones are searched.
    """
    from dataclasses import asdict

    from threadtap.cli.views.listing import hit_lines

    if everywhere and sources:
        raise ThreadtapError("--all searches every stored session, so it takes no SOURCE")
    hits = _hits(text, sources, everywhere, limit + 1)
    if as_json:
        say_json_lines(map(asdict, hits[:limit]))
    else:
        print_lines(hit_lines(hits[:limit], text))
    if not hits or len(hits) > limit:
        warn(f"these are the latest {limit} matches; --limit shows more" if hits else "nothing matches")


def _hits(text: str, sources: list[str] | None, everywhere: bool, limit: int) -> list["Hit"]:
    from threadtap.store.database import Store

    with open_source(sources) as source:
        if source.stored and source.exchange:
            return Store.in_memory(source.exchanges()).search(text, limit=limit)
        session = source.sessions[0] if source.stored and not everywhere else None
        hits = source.store.search(text, session, limit)
        if not hits and session and not sources and (hits := source.store.search(text, limit=limit)):
            warn("the latest session has no match; these are from earlier ones")
        return hits
