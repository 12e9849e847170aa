"""Tells a file's kind by its content, never by its name, and hands it to that kind's reader."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import replace
from io import BytesIO
from typing import BinaryIO

from threadtap.errors import ThreadtapError
from threadtap.formats.bodies import Saved, is_request_body, read_reply
from threadtap.formats.burp import read_burp_xml
from threadtap.formats.har import read_har
from threadtap.formats.partial_json import WHOLE_ITEMS, Warn, read_json
from threadtap.formats.raw_http import START, read_raw_http
from threadtap.formats.rollout import SESSION_META, read_rollout
from threadtap.formats.threadtap_json import from_envelope, is_envelope
from threadtap.wire.compression import decompress
from threadtap.wire.credentials import without_credentials
from threadtap.wire.exchange import Exchange, Request
from threadtap.wire.jsondata import JsonObject, as_object, embedded_object, encode_within_nesting, to_json
from threadtap.wire.limits import MAX_BODY_BYTES, MAX_NESTING, MIB, LimitError

MAX_FILE_BYTES = 1024 * MIB
OPENING_BYTES = 64 << 10
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"  # Codex compresses old rollouts
EXPECTED = (
    "raw HTTP, Burp XML, a Responses request in JSON, an SSE stream, HAR, a mitmproxy flow file, a Codex rollout "
    "or a threadtap JSON export, in UTF-8"
)
FLOW_FILE = re.compile(rb"\d{2,12}:\d")
EVENT_STREAM = re.compile(rb"(?:(?::|id:|retry:)[^\n]*\n\s*)*+(?:event|data):")
BURP_XML = re.compile(rb"<(?s:.*?)(?<=<)items\b")
HAR = re.compile(rb'\{\s*"log"\s*:')
SECOND_LINE = re.compile(rb"[ \t\r]*\n\s*\{")


class UnknownKindError(ThreadtapError):
    def __init__(self, found: str = "it is not a capture") -> None:
        super().__init__(f"{found}; expected {EXPECTED}")


def read_stream(stream: BinaryIO, saved_at: float, warn: Warn) -> list[Saved | Exchange]:
    """Exchanges from the kinds that bring their own ids; the rest may still lack a half."""
    opening = stream.read(OPENING_BYTES)
    if is_compressed := opening.startswith(ZSTD_MAGIC):
        opening = decompress(_whole(opening, stream), "zstd")
    opening = opening.removeprefix(codecs.BOM_UTF8).lstrip()
    if not opening:
        raise UnknownKindError("it is empty")
    signs = (START, FLOW_FILE, EVENT_STREAM, BURP_XML)
    if not opening.startswith(b"{") and not any(sign.match(opening) for sign in signs):
        raise UnknownKindError
    data = opening if is_compressed else _whole(opening, stream)
    if data.startswith(b"{"):
        return _read_json_file(data, saved_at, warn)
    if START.match(data):
        return [*read_raw_http(data, warn)]
    if FLOW_FILE.match(data):
        from threadtap.formats.mitm import read_flows

        return [*read_flows(data, warn)]
    if EVENT_STREAM.match(data):
        return [Saved(reply=read_reply(None, (), data, warn))]
    return [*read_burp_xml(data, warn)]


def _whole(opening: bytes, stream: BinaryIO) -> bytes:
    rest = stream.read(MAX_FILE_BYTES + 1 - len(opening))
    if len(opening) + len(rest) > MAX_FILE_BYTES:
        raise LimitError("it", MAX_FILE_BYTES)
    return opening + rest


def _read_json_file(data: bytes, saved_at: float, warn: Warn) -> list[Saved | Exchange]:
    end = data.find(b"\n")
    first = embedded_object(data[:end]) if end > 0 and SECOND_LINE.match(data, end) else {}
    if "payload" in first:
        return [*read_rollout(_lines(data, warn), saved_at)]
    if first:
        return [_read_body(body) for body in _lines(data, warn)]
    document = read_json(data, "it", warn, MAX_NESTING if HAR.match(data) else WHOLE_ITEMS)
    if is_envelope(document):
        # Whatever a file says of itself, replay must not trust the hosts in it.
        return [without_credentials(replace(exchange, origin="import")) for exchange in from_envelope(document)]
    if "entries" in as_object(document.get("log")):
        return [*read_har(document, warn)]
    if document.get("type") == SESSION_META:
        return []
    if len(data) > MAX_BODY_BYTES:
        raise LimitError("a body", MAX_BODY_BYTES)
    return [_read_body(document)]


def _read_body(body: JsonObject) -> Saved:
    if body.get("object") == "response" or body.keys() == {"error"}:
        return Saved(reply=read_reply(None, (), to_json(body).encode(), lambda _: None))
    if not is_request_body(body):
        raise UnknownKindError("it is JSON without an `input`")
    return Saved(Request(body=body))


def _lines(data: bytes, warn: Warn) -> Iterator[JsonObject]:
    """A killed Codex leaves half a line, and a resumed one writes on below it."""
    for number, line in enumerate(BytesIO(data), 1):
        if record := embedded_object(line):
            encode_within_nesting(record, f"line {number}")
            yield record
        elif line.strip():
            warn(f"line {number} is cut off or is not a JSON object, and is left out")
