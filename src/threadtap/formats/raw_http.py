"""HTTP/1.1 messages: read as Burp, `curl -i` or an editor saved them, also in Burp's XML, and written for Burp."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from http import HTTPStatus
from urllib.parse import urlsplit
from xml.etree.ElementTree import Element, ParseError, fromstring

from threadtap.errors import ThreadtapError
from threadtap.formats.bodies import decoded, is_model_call, read_base64, read_reply, read_request
from threadtap.formats.saved_calls import SavedCall, read_entries
from threadtap.log import log
from threadtap.wire.addresses import looks_local
from threadtap.wire.exchange import Headers, Side, header
from threadtap.wire.jsondata import to_json
from threadtap.wire.sse import encode_event

FRAMING = re.compile(r"content-(length|encoding)|transfer-encoding|connection|upgrade|sec-websocket-.*|:.*", re.I)
MAX_HEAD_BYTES = 1 << 20
VERSION = rb"HTTP/\d(?:\.\d)?"
START = re.compile(
    rb"(?:(?P<method>[A-Z]{3,7}) +(?P<target>\S+) +%b[ \t]*|%b +(?P<status>\d{3})(?:[ \t][^\r\n]*)?)(?:\r?\n|\r?\Z)"
    % (VERSION, VERSION),
    re.I,
)
NEXT_START = re.compile(rb"\n(?=%b)" % START.pattern, re.I)
HEAD_END = re.compile(rb"(?<=\n)[ \t]*\r?\n")
HEADER = re.compile(r"^([\w!#$%&'*+.^`|~-]+):(.*(?:\n[ \t].*)*)", re.M | re.A)
CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,8})[ \t]*(?:;[^\r\n]*)?(?:\r?\n|\r?\Z)")
CHUNK_END = re.compile(rb"\r?\n|\r?\Z")
BURP_ITEM = re.compile(rb"<item\s*>(?:[^<]++|<!\[CDATA\[.*?(?:\]\]>|\Z)|<(?!/?item\s*>))*+(?:</item\s*>)?", re.S)
BURP_MESSAGE = re.compile(rb"<(request|response)\b[^<>]*>\s*<!\[CDATA\[")
REASONS = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True, slots=True)
class HttpMessage:
    start: re.Match[bytes]
    headers: Headers
    body: bytes


def read_raw_http(data: bytes) -> list[SavedCall]:
    """Requests and responses, each response going with the request before it."""
    return read_entries(_pairs(_messages(data)), lambda pair: _read_pair(*pair), "request")


def _pairs(messages: Iterator[HttpMessage]) -> Iterator[tuple[HttpMessage | None, HttpMessage | None]]:
    request = None
    for message in messages:
        if message.start["method"]:
            if request:
                yield request, None
            request = message
        elif int(message.start["status"]) >= 200:
            yield request, message
            request = None
    if request:
        yield request, None


def _read_pair(request: HttpMessage | None, response: HttpMessage | None) -> Iterator[SavedCall]:
    asked = reply = None
    if request:
        method, url = request.start["method"].decode(), _url(request)
        if not is_model_call(method, url):
            return
        asked = read_request(method, url, request.headers, _content(request))
    if response:
        reply = read_reply(int(response.start["status"]), response.headers, _content(response))
    yield SavedCall(asked, reply)


def _messages(data: bytes) -> Iterator[HttpMessage]:
    start = START.match(data)
    while start:
        blank = HEAD_END.search(data, start.end())
        head_end, body_start = blank.span() if blank else (len(data), len(data))
        if head_end - start.start() > MAX_HEAD_BYTES:
            raise ThreadtapError("no blank line ends the HTTP headers within the limit of 1 MiB")
        head = data[start.end() : head_end].decode(errors="replace")
        headers = tuple((name, " ".join(map(str.strip, value.split("\n")))) for name, value in HEADER.findall(head))
        # The Content-Length counts only where another message starts right behind it.
        length = header(headers, "content-length")
        following = START.match(data, body_start + int(length)) if re.fullmatch("[0-9]{1,12}", length) else None
        if not following and (line := NEXT_START.search(data, body_start - 1)):
            following = START.match(data, line.end())
        yield HttpMessage(start, headers, data[body_start : following.start() if following else None])
        start = following


def _url(message: HttpMessage) -> str:
    target, host = message.start["target"].decode(errors="replace"), header(message.headers, "host")
    if not host or not target.startswith("/"):
        return target
    return f"{'http' if looks_local(host) else 'https'}://{host}{target}"


def _content(message: HttpMessage) -> bytes:
    body = message.body
    # Burp keeps the header of a body that it has already joined.
    if "chunked" in header(message.headers, "transfer-encoding").lower() and CHUNK_SIZE.match(body):
        joined = _joined(body)
        if joined is None:
            joined = _joined(body.replace(b"\r\n", b"\n"))  # saved again with CRLF
        if joined is None:
            raise ThreadtapError("the chunk sizes do not fit the body; if it was edited, remove them")
        body = joined
    return decoded(body, message.headers)


def _joined(body: bytes) -> bytes | None:
    """None if the sizes do not fit. The last chunk may be cut off."""
    chunks, at = [], 0
    while (line := CHUNK_SIZE.match(body, at)) and (size := int(line[1], 16)):
        chunks.append(body[line.end() : line.end() + size])
        if not (end := CHUNK_END.match(body, line.end() + len(chunks[-1]))):
            return None
        at = end.end()
    return b"".join(chunks) if line or not body[at:].strip() else None


def read_burp_xml(data: bytes) -> list[SavedCall]:
    if b"<!ENTITY" in data[: data.find(b"<items")]:
        raise ThreadtapError("the XML declares entities, which Burp's export never does")
    if b"</items>" not in data[data.rfind(b"]]>") + 1 :]:
        log.warning("the XML is cut off")
        data = _closed_xml(data)
    return read_entries(BURP_ITEM.findall(data) or [data], _read_burp_item, "item")


def _closed_xml(data: bytes) -> bytes:
    """Keeps the last item as far as its last message goes."""
    messages = list(BURP_MESSAGE.finditer(data))
    if not messages:
        return b"<items/>"
    last = messages[-1]
    content = data[last.end() :].partition(b"]]>")[0].decode(errors="ignore").encode()
    return data[: last.end()] + content + b"]]></%b></item></items>" % last[1]


def _read_burp_item(xml: bytes) -> Iterator[SavedCall]:
    """Each is parsed on its own, since Burp writes a binary body as it is, which is no valid XML."""
    try:
        item = fromstring(xml)
    except (ParseError, LookupError) as error:
        raise ThreadtapError(f"it is not valid XML: {error}") from None
    for asked in read_raw_http(_burp_message(item, "request"))[:1]:
        replies = read_raw_http(_burp_message(item, "response"))
        request = asked.request and replace(asked.request, url=(item.findtext("url") or asked.request.url).strip())
        yield SavedCall(request, replies[-1].reply if replies else None)


def _burp_message(item: Element, name: str) -> bytes:
    element = item.find(name)
    if element is None or not element.text:
        return b""
    if element.get("base64", "").lower() != "true":
        return element.text.lstrip().encode()
    return read_base64(element.text)


def http_messages(side: Side) -> Iterator[tuple[list[str], str]]:
    """The request and the reply, where the capture has them: the lines of the head without a length, and the body.

    A body is written decoded and whole, and a WebSocket's message as a plain request.
    """
    request, reply = side.request, side.reply
    if request.body is not None or request.url:
        url = urlsplit(request.url or "/v1/responses")
        method, body, kind = request.method, request.text, ""
        if request.body is not None:
            method, body, kind = "POST", to_json(request.body), "application/json"
        start = f"{method} {url._replace(scheme='', netloc='').geturl() or '/'} HTTP/1.1"
        yield [start, *_header_lines(request.headers, {"host": url.netloc, "content-type": kind})], body
    if reply.status or reply.events or reply.text:
        status = max(reply.status or 0, 200)  # a socket's 101 would announce another response
        stream = b"".join(map(encode_event, reply.events)).decode()
        usual = {"content-type": "text/event-stream" if stream else ""}
        start = f"HTTP/1.1 {status} {REASONS.get(status, '')}"
        yield [start, *_header_lines(reply.headers, usual)], stream + reply.text


def _header_lines(headers: Headers, usual: dict[str, str]) -> list[str]:
    missing = [(name, value) for name, value in usual.items() if value and not header(headers, name)]
    return [f"{name}: {value}" for name, value in (*missing, *headers) if not FRAMING.fullmatch(name)]
