"""Exchanges as a HAR."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version

from threadtap.formats.har.own_entries import own_fields
from threadtap.formats.json_pieces import json_pieces
from threadtap.formats.raw_http import http_messages
from threadtap.progress import tracked
from threadtap.wire.exchange import Exchange, Side, header
from threadtap.wire.jsondata import JsonObject

UNKNOWN_URL = "http://unknown.invalid/v1/responses"


def har_pieces(exchanges: Iterable[Exchange], comment: str) -> Iterator[str]:
    """An entry at a time. Each repeats its thread's history, so the whole can be far larger than the memory."""
    creator = {"name": "threadtap", "version": version("threadtap")}
    entries = (entry for exchange in tracked(exchanges, "Writing") for entry in _entries(exchange))
    return json_pieces({"log": {"version": "1.2", "creator": creator, "comment": comment, "entries": entries}})


def _entries(exchange: Exchange) -> Iterator[JsonObject]:
    yield _entry(exchange, exchange.client) | own_fields(exchange, is_server_side=False)
    if exchange.rewritten:
        yield _entry(exchange, exchange.rewritten) | own_fields(exchange, is_server_side=True)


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
