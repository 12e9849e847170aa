"""Exchanges as a HAR."""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

import orjson

from threadtap.formats.har.histories import EncodedHistory
from threadtap.formats.har.own_entries import own_fields
from threadtap.formats.raw_http import http_messages
from threadtap.progress import tracked
from threadtap.text import inert
from threadtap.wire.exchange import Exchange, Side, header
from threadtap.wire.items import HISTORY_FIELDS
from threadtap.wire.jsondata import JsonObject, to_json

UNKNOWN_URL = "http://unknown.invalid/v1/responses"
GAP = secrets.token_hex(16)  # no capture can hold it


def har_pieces(exchanges: Iterable[Exchange], comment: str) -> Iterator[str]:
    """An entry at a time, harmless to a terminal. Each repeats its history, so the whole can outgrow the memory."""
    creator = {"name": "threadtap", "version": version("threadtap")}
    log = {"version": "1.2", "creator": creator, "comment": comment, "entries": [orjson.Fragment(GAP)]}
    opening, closing = _around_gap({"log": log})
    histories: defaultdict[tuple[str, str, bool], EncodedHistory] = defaultdict(EncodedHistory)
    yield opening
    separator = ""
    for exchange in tracked(exchanges, "Writing"):
        for is_server_side, side in ((False, exchange.client), (True, exchange.rewritten)):
            if side:
                yield separator
                history = histories[exchange.session, exchange.turn.thread_id, is_server_side]
                yield from _entry_pieces(exchange, side, own_fields(exchange, is_server_side=is_server_side), history)
                separator = ","
    yield closing


def _entry_pieces(exchange: Exchange, side: Side, own: JsonObject, history: EncodedHistory) -> Iterable[str]:
    """The entry is encoded with a gap for its history, which is most of it."""
    body = side.request.body or {}
    name = next((name for name in HISTORY_FIELDS if isinstance(body.get(name), list)), None)
    if name is None:
        return [inert(to_json(_entry(exchange, side) | own))]
    history.move_to(body[name])
    hollow = replace(side.request, body=body | {name: [orjson.Fragment(GAP)]})
    entry = _entry(exchange, Side(hollow, side.reply)) | own
    entry["request"]["bodySize"] += history.size - len(GAP)
    before, after = _around_gap(entry)
    return before, history.text, after


def _around_gap(value: JsonObject) -> list[str]:
    return inert(to_json(value)).split(GAP)


def _entry(exchange: Exchange, side: Side) -> JsonObject:
    request, reply = side.request, side.reply
    is_whole = request.url.startswith(("http://", "https://", "ws://", "wss://"))
    url = request.url.replace("ws", "http", request.url.startswith("ws")) if is_whole else UNKNOWN_URL
    asked, *answered = http_messages(Side(replace(request, url=url), reply))
    (request_head, request_body), (reply_head, reply_body) = asked, answered[0] if answered else (["HTTP/1.1 0 "], "")
    _, status, reason = reply_head[0].split(" ", 2)
    total = exchange.duration_ms or 0
    wait = min(exchange.first_event_ms or 0, total)
    return {
        "startedDateTime": datetime.fromtimestamp(exchange.started_at, UTC).isoformat(),
        "time": total,
        "request": {
            **_message(request_head, request_body),
            "method": request_head[0].split(" ")[0],
            "url": url,
            "queryString": [],
            "postData": _written_content(request_head, request_body),
        },
        "response": {
            **_message(reply_head, reply_body),
            "status": int(status),
            "statusText": reason,
            "redirectURL": "",
            "content": {"size": len(reply_body.encode()), **_written_content(reply_head, reply_body)},
        },
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": total - wait},
    }


def _head_pairs(head: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, _, value in (line.partition(": ") for line in head[1:]))


def _message(head: list[str], body: str) -> JsonObject:
    headers = [{"name": name, "value": value} for name, value in _head_pairs(head)]
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": headers,
        "headersSize": -1,
        "bodySize": len(body.encode()),
    }


def _written_content(head: list[str], body: str) -> JsonObject:
    return {"mimeType": header(_head_pairs(head), "content-type"), "text": body}
