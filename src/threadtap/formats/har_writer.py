"""An HTTP Archive, with an entry for each side of the proxy that differs. A socket's message is a whole request."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from threadtap.formats.har import SERVER_SIDE
from threadtap.formats.raw_http_writer import http_messages
from threadtap.wire.exchange import Exchange, Request, Side, header
from threadtap.wire.jsondata import JsonObject

UNKNOWN_URL = "http://unknown.invalid/v1/responses"


def to_har(exchanges: Sequence[Exchange], comment: str) -> JsonObject:
    entries = [entry for exchange in exchanges for entry in _entries(exchange)]
    creator = {"name": "threadtap", "version": version("threadtap")}
    return {"log": {"version": "1.2", "creator": creator, "comment": comment, "entries": entries}}


def _entries(exchange: Exchange) -> Iterator[JsonObject]:
    answered = "answered by threadtap" if exchange.local else "Codex's side"
    yield _entry(exchange, exchange.client) | {"comment": f"{exchange.id}: {answered}"}
    if exchange.rewritten:
        yield _entry(exchange, exchange.rewritten) | {"comment": f"{exchange.id}: {SERVER_SIDE}"}


def _entry(exchange: Exchange, side: Side) -> JsonObject:
    request, reply = side.request, side.reply
    is_whole = request.url.startswith(("http://", "https://", "ws://", "wss://"))
    url = request.url.replace("ws", "http", request.url.startswith("ws")) if is_whole else UNKNOWN_URL
    asked, *answered = http_messages(
        Side(Request(request.method, url, request.headers, request.body, request.text), reply)
    )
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
            "postData": _content(request_head, request_body),
        },
        "response": {
            **_message(reply_head, reply_body),
            "status": int(status),
            "statusText": reason,
            "redirectURL": "",
            "content": {"size": len(reply_body.encode()), **_content(reply_head, reply_body)},
        },
        "cache": {},
        "timings": {"send": 0, "wait": wait, "receive": total - wait},
    }


def _headers(head: list[str]) -> tuple[tuple[str, str], ...]:
    return tuple((name, value) for name, _, value in (line.partition(": ") for line in head[1:]))


def _message(head: list[str], body: str) -> JsonObject:
    headers = [{"name": name, "value": value} for name, value in _headers(head)]
    return {
        "httpVersion": "HTTP/1.1",
        "cookies": [],
        "headers": headers,
        "headersSize": -1,
        "bodySize": len(body.encode()),
    }


def _content(head: list[str], body: str) -> JsonObject:
    return {"mimeType": header(_headers(head), "content-type"), "text": body}
