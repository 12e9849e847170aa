"""HTTP Archives, read and written.

The reader takes the WebSocket messages that Chrome and mitmproxy add. The writer gives an entry for each side of the
proxy that differs, and writes a socket's message as a whole request.
"""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from importlib.metadata import version

from threadtap.formats.bodies import (
    Saved,
    decoded,
    is_model_call,
    iso_seconds,
    read_base64,
    read_reply,
    read_request,
)
from threadtap.formats.partial_json import Warn
from threadtap.formats.raw_http import http_messages
from threadtap.formats.websocket import Frame, read_socket
from threadtap.wire.exchange import Exchange, Headers, Request, Side, header
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text

UNKNOWN_URL = "http://unknown.invalid/v1/responses"
SERVER_SIDE = "the server's side of a request that threadtap rewrote"  # as an entry it would count twice


def read_har(document: JsonObject, warn: Warn) -> list[Saved]:
    log = as_object(document.get("log"))
    by_mitmproxy = as_text(as_object(log.get("creator")).get("name")).startswith("mitmproxy")
    entries = (
        entry for entry in as_objects(log.get("entries")) if not as_text(entry.get("comment")).endswith(SERVER_SIDE)
    )
    return [saved for entry in entries for saved in _read_entry(entry, by_mitmproxy, warn)]


def _read_entry(entry: JsonObject, by_mitmproxy: bool, warn: Warn) -> list[Saved]:
    request, response = as_object(entry.get("request")), as_object(entry.get("response"))
    method, url = as_text(request.get("method")), as_text(request.get("url"))
    sent, received = _headers(request), _headers(response)
    if messages := as_objects(entry.get("_webSocketMessages")):
        frames = (
            Frame(each.get("type") == "send", as_text(each.get("data")), _number(each, "time")) for each in messages
        )
        return read_socket(Request(method, url, sent), received, frames, warn)
    if not is_model_call(method, url):
        return []
    asked = read_request(method, url, sent, decoded(_content(request.get("postData"), by_mitmproxy), sent), warn)
    answer = decoded(_content(response.get("content"), by_mitmproxy), received)
    status = int(_number(response, "status") or 0) or None  # browsers write 0 for a request that failed
    return [
        Saved(
            asked,
            read_reply(status, received, answer, warn) if status or answer else None,
            started_at=iso_seconds(as_text(entry.get("startedDateTime"))),
            first_event_ms=_number(as_object(entry.get("timings")), "wait"),
            duration_ms=_number(entry, "time"),
        )
    ]


def _headers(message: JsonObject) -> Headers:
    pairs = ((as_text(pair.get("name")), as_text(pair.get("value"))) for pair in as_objects(message.get("headers")))
    return tuple(pair for pair in pairs if not pair[0].startswith(":"))


def _content(holder: object, by_mitmproxy: bool) -> bytes:
    content = as_object(holder)
    text, kind = as_text(content.get("text")), as_text(content.get("mimeType")).lower()
    if content.get("encoding") == "base64":
        return read_base64(text)
    # mitmproxy reads an event stream, which names no charset, as Latin-1.
    is_misread = by_mitmproxy and "json" not in kind and "charset" not in kind and max(text, default="") <= "\xff"
    return text.encode("latin-1" if is_misread else "utf-8")


def _number(holder: JsonObject, name: str) -> float | None:
    value = holder.get(name)
    return value if isinstance(value, int | float) and 0 <= value < 1e11 else None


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
