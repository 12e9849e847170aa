"""A saved body as a request or a reply."""

import base64
import re
from codecs import BOM_UTF8
from datetime import datetime
from typing import Any
from urllib.parse import urlsplit

from threadtap.errors import ThreadtapError
from threadtap.formats.decoding import read_json
from threadtap.log import log
from threadtap.wire.addresses import endpoint_of
from threadtap.wire.compression import decompress
from threadtap.wire.credentials import WITHHELD
from threadtap.wire.events import is_finished
from threadtap.wire.exchange import Headers, Reply, Request, header
from threadtap.wire.exchange_json import is_time
from threadtap.wire.jsondata import JsonObject, embedded_object, encode_within_nesting
from threadtap.wire.limits import MAX_BODY_BYTES, MAX_EVENT_BYTES, LimitError
from threadtap.wire.sse import block_event, data_lines, split_blocks

OBJECT_START = re.compile(rb"\s*\{")
NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\ufffd]")
ODD_LINE_END = re.compile(rb"\r(?!\n)|\n[ \t]+\r?(?=\n)")  # a lone CR, or a blank line with spaces in it
STRAY_HEADER = re.compile(r"^(authorization|cookie|\w+-[\w-]+):.*", re.I | re.M)
STREAM_END = b"[DONE]"


def is_model_call(method: str, url: str) -> bool:
    """A capture also holds other traffic, logins included, and none of that may be kept."""
    return method.upper() == "POST" and bool(endpoint_of(urlsplit(url).path))


def decoded(body: bytes, headers: Headers) -> bytes:
    """Browsers and Burp keep the Content-Encoding of a body that they have decoded. Compressed data is never text."""
    if len(body) > MAX_BODY_BYTES:
        raise LimitError("a body", MAX_BODY_BYTES)
    if not NOT_TEXT.search(body[:64].decode(errors="replace")[:16]):
        return body
    shortest = max(len(body.rstrip(b"\r\n")), len(body) - len(b"\r\n\r\n"))
    while True:
        try:
            return decompress(body, header(headers, "content-encoding"))
        except ThreadtapError as error:
            if isinstance(error, LimitError) or len(body) == shortest:
                raise
            body = body[:-1]  # a line end that an editor has added, or that stands before the next message


def read_request(method: str, url: str, headers: Headers, body: bytes) -> Request:
    if OBJECT_START.match(body):
        return Request(method.upper(), url, headers, read_json(body, "the request's body"))
    # Not kept as text: after a stray blank line, the "body" is the rest of the headers, key and all.
    log.warning(
        "the request's body is not JSON and is left out" if body.strip() else "the request is cut off before its body"
    )
    return Request(method.upper(), url, headers)


def read_reply(status: int | None, headers: Headers, body: bytes) -> Reply:
    """Goes by the content, since ChatGPT's stream has no Content-Type."""
    body = ODD_LINE_END.sub(b"\n", body.removeprefix(BOM_UTF8))
    if OBJECT_START.match(body) or not data_lines(body):
        response = embedded_object(body)
        if response.get("object") == "response":  # not streamed: the final event carries the same object
            encode_within_nesting(response, "the reply")
            return Reply(status, headers, [{"type": f"response.{response.get('status')}", "response": response}])
        if status == 200 and not response:
            log.warning("the reply is cut off, or is not a Responses stream")
        return Reply(status, headers, text=_text(body).strip())
    events, torn = [], []
    for block in split_blocks(body):
        if len(block) > MAX_EVENT_BYTES:
            raise LimitError("an event", MAX_EVENT_BYTES)
        if event := block_event(block):
            events.append(event)
        elif any(data.strip() != STREAM_END for data in data_lines(block)):
            torn.append(block)
    encode_within_nesting(events, "an event")
    if not is_finished(events):
        log.warning(f"the reply is cut off after {len(events)} events")
    elif torn:
        log.warning(f"{len(torn)} of the reply's events are not valid JSON")
    return Reply(status, headers, events, _text(b"".join(torn)))


def _text(body: bytes) -> str:
    """In an edited file, headers can end up in a body, where nothing else would look for their credentials."""
    return STRAY_HEADER.sub(rf"\1: {WITHHELD}", body.decode(errors="replace"))


def stated_number(holder: JsonObject, name: str) -> float | None:
    """A time, a duration or a status. Tools write -1 for one that they do not know."""
    value = holder.get(name)
    return value if is_time(value) else None


def stated_status(response: JsonObject) -> int | None:
    """Browsers write 0 for a request that failed."""
    return int(stated_number(response, "status") or 0) or None


def iso_seconds(text: Any) -> float | None:
    try:
        seconds = datetime.fromisoformat(text).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None
    return seconds if is_time(seconds) else None


def read_base64(text: str) -> bytes:
    """Also of a text that is cut off within a group of four."""
    digits = re.sub("[^A-Za-z0-9+/]", "", text)
    if len(digits) % 4 == 1:  # less than a byte
        digits = digits[:-1]
    return base64.b64decode(digits + "==")
