"""What came of a replay: as JSON, as a few lines, or as two columns."""

from collections.abc import Sequence
from itertools import zip_longest
from textwrap import wrap

from threadtap.analysis.tokens import masked_text
from threadtap.text import clipped
from threadtap.transforms import load_program
from threadtap.wire.agent_calls import read_agent_call
from threadtap.wire.events import last_response, output_items
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject, as_object, as_text, embedded_object, to_json

LONGEST_TEXT = 400
LABEL_WIDTH = 13
NARROWEST_COLUMN = 30


def summary(exchange: Exchange) -> JsonObject:
    reply = exchange.client.reply
    (stream,) = load_program("summarize-responses-sse").results(reply.events)
    items = [item for item in output_items(reply.events) if str(item.get("type")).endswith("_call")]
    for call, item in zip(stream["tool_calls"], items, strict=True):
        call["encrypted"] = bool((to_agent := read_agent_call(item)) and to_agent.encrypted)
    return {
        "exchange": exchange.id,
        "session": exchange.session,
        "model": (exchange.client.request.body or {}).get("model"),
        "http_status": reply.status,
        **stream,
        "usage": last_response(reply.events).get("usage"),
        "duration_ms": round(exchange.duration_ms or 0),
        "error": masked_text(_error(exchange)) or None,
    }


def _error(exchange: Exchange) -> str:
    reply = exchange.client.reply
    holders = (last_response(reply.events), *reply.events[-1:], embedded_object(reply.text))
    stated = next((found for holder in holders if (found := as_object(holder.get("error")))), {})
    is_refused = not reply.events and reply.status and not (reply.status == 200 and embedded_object(reply.text))
    unexplained = f"HTTP {reply.status} without events: {_brief(reply.text)}" if is_refused else ""
    failed = [as_text(event.get("message")) for event in reply.events[-1:] if event.get("type") == "error"]
    return as_text(stated.get("message")) or exchange.cut_short or "".join(failed) or unexplained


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


def side_by_side(outcomes: Sequence[JsonObject], width: int) -> list[str]:
    column = max(NARROWEST_COLUMN, (width - LABEL_WIDTH) // len(outcomes) - 2)
    calls: list[JsonObject] = [next(iter(outcome["tool_calls"]), {}) for outcome in outcomes]
    rows = {
        "": [outcome["query"] for outcome in outcomes],
        "model": [outcome["model"] for outcome in outcomes],
        "status": [_status(outcome) for outcome in outcomes],
        "error": [outcome["error"] for outcome in outcomes],
        "first call": [call.get("type", "none") for call in calls],
        "tool": [_tool(call) for call in calls],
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
    return f"{call['type']} {_tool(call)}" + (" (encrypted)" if call["encrypted"] else "")


def _tool(call: JsonObject) -> str:
    return ".".join(str(call[part]) for part in ("namespace", "name") if part in call)


def _payload(call: JsonObject) -> str:
    payload = call.get("input") or call.get("arguments") or ""
    return _brief(payload if isinstance(payload, str) else to_json(payload))


def _brief(text: str) -> str:
    return clipped(" ".join(text.split()), LONGEST_TEXT)
