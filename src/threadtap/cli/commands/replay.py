"""`replay`: a saved query, sent again."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from threadtap.cli.options import PROGRAM_HELP, SOURCE_HELP
from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.text import counted
from threadtap.wire.exchange import JQ_OPTION, Exchange, SideName

if TYPE_CHECKING:
    from threadtap.replay.query import Query
    from threadtap.replay.target import Target

SIGINT_EXIT_CODE = 130
AT_ONCE, MOST_QUERIES = 4, 1000


def replay(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=f"{SOURCE_HELP} It must come to one exchange.")],
    upstream: Annotated[
        str | None,
        typer.Option(metavar="URL", help="The server's base URL. Default: where threadtap saw it go, else OpenAI."),
    ] = None,
    transforms: Annotated[
        list[str] | None, typer.Option("--transform", metavar="PROGRAM", help=f"{PROGRAM_HELP} Can be repeated.")
    ] = None,
    jq: Annotated[
        list[str] | None, typer.Option("--jq", metavar="EXPR", help="Edit the body with this jq. Can be repeated.")
    ] = None,
    headers: Annotated[
        list[str] | None,
        typer.Option("--header", metavar="HEADER", help="'NAME: VALUE' sets one, 'NAME:' removes it. Can be repeated."),
    ] = None,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="NAME", help="Ask this model instead. Can be repeated.")
    ] = None,
    repeat: Annotated[int, typer.Option(min=1, metavar="N", help="Send each variant N times, and count.")] = 1,
    verbatim: Annotated[
        bool, typer.Option("--verbatim", help="Keep the cache key, the client's metadata and the turn state.")
    ] = False,
    compare: Annotated[
        bool, typer.Option("--compare", help="Send the original and the transformed query, and compare the replies.")
    ] = False,
    side: Annotated[SideName, typer.Option(help="What the server got, or what Codex sent.")] = SideName.server,
    api_key_env: Annotated[
        str | None, typer.Option(metavar="NAME", help="The variable that holds the key. Default: OPENAI_API_KEY.")
    ] = None,
    codex_login: Annotated[bool, typer.Option("--codex-login", help="Use Codex's own login.")] = False,
    routes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a routed call. Default: the file that it was routed by.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show what would be sent, and send nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line for each query.")] = False,
) -> None:
    """Send a saved query again, store the reply and sum it up. No tool is run.

    With several models or --repeat it sends a grid, and counts the outcomes of each variant. With --compare, each of
    several models gets the query both without and with the edits.
    """
    from threadtap.cli.views.replay import print_plan
    from threadtap.replay.query import read_header_edits, saved_query, variants
    from threadtap.replay.routed import find_route_target
    from threadtap.replay.target import find_credential, find_target, require_key
    from threadtap.sources import read_one_exchange
    from threadtap.transforms import Transform, load_transform

    programs = [*map(load_transform, transforms or ()), *(Transform(f"{JQ_OPTION} {each}", each) for each in jq or ())]
    header_edits, models = read_header_edits(headers or ()), list(dict.fromkeys(models or ()))
    if compare and not (programs or header_edits or models):
        raise ThreadtapError("--compare needs a change to compare with: add --transform or --model, --jq or --header")
    exchange = read_one_exchange(source)
    original = saved_query(exchange, side, verbatim)
    edited = original.edited(programs, header_edits) if programs or header_edits else None
    queries = variants(original, edited, models, compare=compare)
    target: Target
    if exchange.routing and side.of(exchange) is exchange.rewritten:
        if codex_login:
            raise ThreadtapError("Codex's login is not for a route's provider; leave out --codex-login")
        target = find_route_target(exchange, exchange.routing, upstream, api_key_env, routes)
    else:
        target = find_target(exchange, upstream, find_credential(api_key_env, codex_login))
    is_one_change = len(models) < 2 and queries[-1] is not original
    changed = queries[-1] if is_one_change else edited
    if changed and changed.sends_the_same_as(original, target.login.headers):
        log.warning("the transformed query is the same as the original")
    if (count := len(queries) * repeat) > MOST_QUERIES:
        raise ThreadtapError(f"that makes {count:,} queries, and the limit is {MOST_QUERIES:,}")
    is_grid = repeat > 1 or len(models) > 1
    if is_grid:
        size = f"{counted(len(queries), 'variant')}, {'once' if repeat == 1 else f'{repeat} times'} each"
        verb = "would send" if dry_run else "sending"
        log.warning(f"{verb} {count} queries, {min(AT_ONCE, count)} at a time: {size}")
    if dry_run:
        for query in queries:
            print_plan(query, target, as_json)
        return
    if not header_edits.get("authorization"):
        require_key(target)
    _send(queries, repeat, target, exchange, is_grid=is_grid, as_json=as_json)


def _send(
    variants: Sequence["Query"], repeat: int, target: "Target", saved: Exchange, *, is_grid: bool, as_json: bool
) -> None:
    from threadtap.cli.views.replay import print_grid, print_rows, print_text
    from threadtap.replay.sending import keep, send_all

    queries = [query for _ in range(repeat) for query in variants]  # in rounds, so that a slow minute hits all alike
    is_streamed = len(queries) == 1 and not as_json
    ended: dict[int, Exchange] = {}

    def on_end(index: int, exchange: Exchange) -> None:
        ended[index] = exchange
        keep(exchange)
        if is_grid and sys.stderr.isatty():
            print(f"{len(ended)} of {len(queries)}", end="\r", file=sys.stderr)

    exit_code = 0
    try:
        send_all(queries, target, AT_ONCE if is_grid else 1, print_text if is_streamed else lambda _: None, on_end)
    except KeyboardInterrupt:
        exit_code = SIGINT_EXIT_CODE
    exchanges = [ended[index] for index in sorted(ended)]
    unanswered = [each for each in exchanges if each.client.reply.status is None]
    if exchanges and (is_grid or not (unanswered or exit_code)):
        _warn_of_repeats(saved, exchanges)
        if is_grid and not as_json:
            print_grid(exchanges)
        else:
            print_rows(ended, variants, as_json)
    if unanswered and not exit_code:
        which = f" to {len(unanswered)} of the queries" if is_grid else ""
        raise ThreadtapError(f"no reply from {unanswered[0].client.request.url}{which}: {unanswered[0].cut_short}")
    has_failed = len(variants) == 1 and all(each.ending != "completed" for each in exchanges)
    raise typer.Exit(exit_code or int(has_failed))  # in a comparison, a refusal is a finding


def _warn_of_repeats(saved: Exchange, exchanges: Sequence[Exchange]) -> None:
    saved_id, *ids = (each.upstream_side.reply.response.get("id") for each in (saved, *exchanges))
    stated = [id for id in ids if isinstance(id, str)]
    if saved_id in stated:
        log.warning("a query got the saved response's id: the server repeated its old reply")
    elif len(set(stated)) < len(stated):
        log.warning("several queries got the same response id: the server repeated a reply, so they are one sample")
