"""What a replay would send, and what came of it: as JSON, a few lines, two columns, or the counts of a grid."""

import shutil
from collections.abc import Mapping, Sequence
from itertools import zip_longest
from textwrap import wrap

import orjson

from threadtap.analysis.tokens import masked, masked_text
from threadtap.analysis.variants import is_encrypted, tool_calls, variants_of
from threadtap.cli.terminal import say, say_json_lines
from threadtap.cli.views.lines import Line, print_lines, table
from threadtap.log import log
from threadtap.replay.query import Query
from threadtap.replay.sending import planned
from threadtap.replay.target import Target
from threadtap.text import in_a_line, inert
from threadtap.transforms import load_program
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject, embedded_object, to_json
from threadtap.wire.tools import qualified_name

LONGEST_TEXT = 400
LABEL_WIDTH = 13
NARROWEST_COLUMN = 30


def print_plan(query: Query, target: Target, as_json: bool) -> None:
    request, changes = planned(query, target).client.request, list(query.changes)
    is_replaced = target.login.headers.keys() <= query.users_headers.keys()
    key = None if is_replaced else target.login.source
    headers, body = masked(dict(request.headers)), masked(request.body)
    if as_json:
        plan = {"url": request.url, "key": key, "headers": headers, "body": body}
        say_json_lines([{"query": query.name, "changes": changes, **plan}])
        return
    which = f"the {query.name} query ({', '.join(changes)})" if changes else f"the {query.name} query"
    log.warning(f"would send {which} with {f'the key from {key}' if key else 'no key'}")
    say(f"POST {request.url} HTTP/1.1")
    say("".join(f"{field}: {masked(value)}\n" for field, value in request.headers))
    say(orjson.dumps(body, option=orjson.OPT_INDENT_2).decode())


def print_text(event: JsonObject) -> None:
    if event.get("type") == "response.output_text.delta":
        print(inert(str(event.get("delta"))), end="", flush=True)
    elif event.get("type") == "response.output_text.done":
        say("\n")


def print_rows(ended: Mapping[int, Exchange], variants: Sequence[Query], as_json: bool) -> None:
    """`ended` is by each query's place in the order of sending."""
    rows = []
    for index in sorted(ended):
        repeat, place = divmod(index, len(variants))
        rows.append({"query": variants[place].name, "variant": place + 1, "repeat": repeat + 1} | summary(ended[index]))
    if as_json:
        say_json_lines(rows)
    else:
        say("\n".join(as_lines(rows[0]) if len(rows) == 1 else side_by_side(rows)))


def summary(exchange: Exchange) -> JsonObject:
    reply = exchange.client.reply
    (stream,) = load_program("summarize-responses-sse").results(reply.events)
    for call, item in zip(stream["tool_calls"], tool_calls(exchange), strict=True):
        call["encrypted"] = is_encrypted(item)
    return {
        "changes": exchange.transforms,
        "exchange": exchange.id,
        "session": exchange.session,
        "model": (exchange.client.request.body or {}).get("model"),
        "http_status": reply.status,
        "ending": exchange.ending,
        **stream,
        "usage": reply.response.get("usage"),
        "duration_ms": round(exchange.duration_ms or 0),
        "error": error_of(exchange) or None,
    }


def error_of(exchange: Exchange) -> str:
    """Without the status, which stands beside it. A reply that is no event and no JSON is quoted."""
    reply = exchange.client.reply
    status = f"HTTP {reply.status}"
    is_unexplained = exchange.reason == status or not (exchange.cut_short or embedded_object(reply.text))
    if reply.status and not reply.events and is_unexplained:
        return masked_text(f"{status} without events: {_brief(reply.text)}")
    return masked_text(exchange.reason.removeprefix(f"{status}: "))


def print_grid(exchanges: Sequence[Exchange]) -> None:
    variants = variants_of(exchanges)
    legend: list[Line] = []
    counts: list[Line] = []
    errors: list[Line] = []
    for variant in variants:
        legend.append([(variant.name, "bold"), f"  {variant.model}, {', '.join(variant.changes) or 'unchanged'}"])
        counts += zip_longest([variant.name.split()[-1]], *variant.results().values(), fillvalue="")
        for error in filter(None, dict.fromkeys(map(error_of, variant.exchanges))):
            errors.append([(f"{variant.name}: {_brief(error)}", "red")])
    print_lines([*legend, [], *table(["VARIANT", *map(str.upper, variants[0].results())], counts), *errors])
    report = f"threadtap export {exchanges[0].session} -o grid.md"
    log.warning(f"a figure is the median, with the range. For a report: {report}")


def as_lines(outcome: JsonObject) -> list[str]:
    rows = [
        ("status", _status(outcome)),
        ("error", outcome["error"]),
        ("response", outcome["response_id"]),
        ("events", f"{sum(outcome['event_counts'].values())} in {outcome['duration_ms']} ms"),
        *(("tool call", f"{_call(call)}  {_payload(call)}") for call in outcome["tool_calls"]),
        ("exchange", outcome["exchange"]),
    ]
    return [f"{label:{LABEL_WIDTH}}{value}" for label, value in rows if value]


def side_by_side(outcomes: Sequence[JsonObject]) -> list[str]:
    width = shutil.get_terminal_size().columns
    column = max(NARROWEST_COLUMN, (width - LABEL_WIDTH) // len(outcomes) - 2)
    calls: list[JsonObject] = [next(iter(outcome["tool_calls"]), {}) for outcome in outcomes]
    rows = {
        "": [outcome["query"] for outcome in outcomes],
        "model": [outcome["model"] for outcome in outcomes],
        "changes": [", ".join(outcome["changes"]) for outcome in outcomes],
        "status": [_status(outcome) for outcome in outcomes],
        "error": [outcome["error"] for outcome in outcomes],
        "first call": [call.get("type", "none") for call in calls],
        "tool": [qualified_name(call) for call in calls],
        "payload": [call and ("encrypted" if call["encrypted"] else "plain text") for call in calls],
        "arguments": [_payload(call) for call in calls],
        "exchange": [outcome["exchange"] for outcome in outcomes],
    }
    lines = []
    for label, cells in rows.items():
        wrapped = (wrap(str(cell or ""), column) for cell in cells)
        for number, pieces in enumerate(zip_longest(*wrapped, fillvalue="")):
            line = f"{'' if number else label:{LABEL_WIDTH}}" + "  ".join(piece.ljust(column) for piece in pieces)
            lines.append(line.rstrip())
    return lines


def _status(outcome: JsonObject) -> str:
    return f"{outcome['http_status'] or 'no reply'} {outcome['status'] or ''}".strip()


def _call(call: JsonObject) -> str:
    return f"{call['type']} {qualified_name(call)}" + (" (encrypted)" if call["encrypted"] else "")


def _payload(call: JsonObject) -> str:
    payload = call.get("input") or call.get("arguments") or ""
    return _brief(payload if isinstance(payload, str) else to_json(payload))


def _brief(text: str) -> str:
    return in_a_line(text, LONGEST_TEXT)
