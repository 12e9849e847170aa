"""One side of an exchange as HTTP/1.1 messages, such as Burp's repeater takes."""

import re
from collections.abc import Iterator
from http.client import responses
from urllib.parse import urlsplit

from threadtap.wire.exchange import Headers, Side, header
from threadtap.wire.jsondata import to_json
from threadtap.wire.sse import encode_event

# The bodies are written decoded and whole, and a WebSocket's messages as a plain request.
FRAMING = re.compile(r"content-(length|encoding)|transfer-encoding|connection|upgrade|sec-websocket-.*|:.*", re.I)


def http_messages(side: Side) -> Iterator[tuple[list[str], str]]:
    """The request and the reply, where the capture has them: the lines of the head without a length, and the body."""
    request, reply = side.request, side.reply
    if request.body is not None or request.url:
        url = urlsplit(request.url or "/v1/responses")
        method, body = (request.method, request.text) if request.body is None else ("POST", to_json(request.body))
        start = f"{method} {url._replace(scheme='', netloc='').geturl() or '/'} HTTP/1.1"
        usual = {"host": url.netloc, "content-type": "" if request.body is None else "application/json"}
        yield [start, *_header_lines(request.headers, usual)], body
    if reply.status or reply.events or reply.text:
        status = reply.status if (reply.status or 0) >= 200 else 200
        stream = b"".join(map(encode_event, reply.events)).decode()
        usual = {"content-type": "text/event-stream" if stream else ""}
        start = f"HTTP/1.1 {status} {responses.get(status or 0, '')}"
        yield [start, *_header_lines(reply.headers, usual)], stream + reply.text


def _header_lines(headers: Headers, usual: dict[str, str]) -> list[str]:
    missing = [(name, value) for name, value in usual.items() if value and not header(headers, name)]
    return [f"{name}: {value}" for name, value in (*missing, *headers) if not FRAMING.fullmatch(name)]
