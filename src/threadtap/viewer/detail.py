"""What the page shows of one exchange. Items and tools are given once, and pointed at."""

from dataclasses import replace
from typing import Any

from threadtap.analysis.classify import Classification
from threadtap.analysis.diff import Change, diff_sides
from threadtap.analysis.headlines import headline, outcome
from threadtap.analysis.item_text import item_text, item_title
from threadtap.analysis.tokens import Sighting, TokenFinder, item_tokens, masked, masked_text
from threadtap.formats.threadtap_json import SharedValues
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.events import failure, output_items, usage
from threadtap.wire.exchange import Exchange, Side
from threadtap.wire.items import input_items, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_text
from threadtap.wire.phrases import SETTING_OPENINGS
from threadtap.wire.placeholders import opens_with
from threadtap.wire.tools import TOOL_LIST_ITEMS, tool_lists

ECHOED = ("instructions", "tools")  # a reply's events repeat them
MOST_EVIDENCE, MOST_CHANGES, MOST_LINES = 6, 60, 200


class Details:
    def __init__(self) -> None:
        self._values = SharedValues()
        self._first_seen: list[str] = []

    def of(self, exchange: Exchange, found: Classification, previous: Exchange | None) -> JsonObject:
        """`previous` is the thread's request before this one."""
        server = exchange.server or exchange.client
        # A bridge step never reached the server, so it is compared on Codex's side.
        earlier = previous and (previous.client if exchange.local else previous.server or previous.client)
        changes = diff_sides(Side(earlier.request), Side(server.request)) if earlier else []
        detail = {
            **{name: getattr(exchange, name) for name in ("id", "local", "transport", "mode", "started_at")},
            **{name: getattr(exchange, name) for name in ("first_event_ms", "duration_ms")},
            "headline": headline(found),
            "outcome": outcome(exchange),
            "failure": masked_text(failure(exchange.client.reply)),
            "usage": dict(zip(("input", "cached", "output"), usage(server.reply), strict=True)),
            "client": self._side(exchange.client, found),
            "server": self._side(exchange.rewritten, found.server) if exchange.rewritten and found.server else None,
            "tokens": [_token(sighting) for _, sighting in TokenFinder().find(_without_history(exchange))],
            "previous": previous and previous.id,
            "changes": [_change(change) for change in changes[:MOST_CHANGES]],
            "more_changes": max(0, len(changes) - MOST_CHANGES),
        }
        self._first_seen += [exchange.id] * (len(self._values.distinct) - len(self._first_seen))
        return detail

    def values(self) -> list[JsonObject]:
        return [_value(*pair) for pair in zip(self._values.distinct, self._first_seen, strict=True)]

    def _side(self, side: Side, found: Classification) -> JsonObject:
        request, reply, body = side.request, side.reply, side.request.body or {}
        instructions = [{"type": "instructions", "content": body["instructions"]}] if body.get("instructions") else []
        apart = (*ECHOED, "input") if isinstance(body.get("input"), list) else ECHOED
        return {
            "request_line": f"{request.method} {request.url}",
            "headers": masked(dict(request.headers)),
            "parameters": masked({name: value for name, value in body.items() if name not in apart}),
            "request_text": masked_text(request.text),
            "items": self._values.slices([*instructions, *input_items(body)]),
            "tools": self._values.slices([tool for _, tools in tool_lists(body) for tool in tools]),
            "output": self._values.slices(output_items(reply.events)),
            "status": reply.status,
            "reply_headers": masked(dict(reply.headers)),
            "events": [masked(_without_echoes(event)) for event in reply.events],
            "reply_text": masked_text(reply.text),
            "verdicts": _verdicts(found),
        }


def _verdicts(found: Classification) -> list[tuple[str, str, list[str]]]:
    verdicts = {
        "surface": found.surface,
        "layout": found.layout or "unknown",
        "encrypted_markers": str(len(found.encrypted_markers)),
        "agent": found.agent,
        "spawn_calls": "; ".join(dict.fromkeys(map(str, found.spawn_calls))) or "none",
        "child_task": str(found.child_task or "none"),
    }
    rows = [
        (name.replace("_", " "), verdict, found.evidence[name][-MOST_EVIDENCE:]) for name, verdict in verdicts.items()
    ]
    return rows + [("warning", warning, []) for warning in found.warnings]


def _without_history(exchange: Exchange) -> Exchange:
    request = exchange.client.request
    request = replace(request, body={**(request.body or {}), "input": None, "tools": None})
    return replace(exchange, client=Side(request, exchange.client.reply), rewritten=None)


def _without_echoes(event: JsonObject) -> JsonObject:
    response = as_object(event.get("response"))
    echoes = {name: "(as in the request)" for name in ECHOED if response.get(name)}
    return event | {"response": response | echoes} if echoes else event


def _token(sighting: Sighting) -> JsonObject:
    return sighting.token.as_json() | {"position": sighting.position, "holder": sighting.holder}


def _change(change: Change) -> JsonObject:
    whole = as_object(change.after or change.before)
    is_whole_item = change.section == "item" and change.change != "changed"
    sign = "+" if change.change == "added" else "-"
    lines = [f"{sign} {line}" for line in item_text(whole).split("\n")] if is_whole_item else list(change.lines())
    lines[MOST_LINES:] = [f"  … {len(lines) - MOST_LINES:,} more lines"] * (len(lines) > MOST_LINES)
    return {"section": change.section, "change": change.change, "name": change.name, "lines": lines}


def _is_preamble(item: JsonObject) -> bool:
    is_setting = item.get("role") == "user" and opens_with(text_of(item), SETTING_OPENINGS)
    return is_setting or item.get("role") in ("developer", "system") or item.get("type") in (*TOOL_LIST_ITEMS, *ECHOED)


def _value(value: Any, exchange: str) -> JsonObject:
    return {
        "title": item_title(value),
        "text": item_text(value) if "description" not in value else "",
        "json": masked(value),
        "tokens": [_token(sighting) for sighting in item_tokens(value)],
        "bridge": as_text(value.get("call_id")).startswith(PROXY_CALL),
        "preamble": _is_preamble(value),
        "exchange": exchange,
    }
