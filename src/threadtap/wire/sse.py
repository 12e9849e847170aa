"""Server-sent events framing: bytes in, whole events out."""

import re

import orjson

from threadtap.wire.jsondata import JsonObject, embedded_object
from threadtap.wire.limits import MAX_EVENT_BYTES, LimitError

BLANK_LINES = (b"\n\n", b"\n\r\n")
BLOCK_END = re.compile(rb"(?<=\n\n)|(?<=\n\r\n)")
DATA_LINE = re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)


class EventBuffer:
    """Holds back the unfinished event at the end of a chunk, and never rescans it."""

    def __init__(self) -> None:
        self._held = bytearray()

    def feed(self, chunk: bytes) -> bytes:
        """The bytes of every event that this chunk completes."""
        scan_from = max(0, len(self._held) - 2)
        self._held += chunk
        end = max(
            (at + len(blank) for blank in BLANK_LINES if (at := self._held.rfind(blank, scan_from)) >= 0), default=0
        )
        whole = bytes(self._held[:end])
        del self._held[:end]
        if len(self._held) > MAX_EVENT_BYTES:
            raise LimitError("an event", MAX_EVENT_BYTES)
        return whole

    def rest(self) -> bytes:
        return bytes(self._held)


def split_blocks(stream: bytes) -> list[bytes]:
    """Each event with its closing blank line. Joined, they are the stream again."""
    return [block for block in BLOCK_END.split(stream) if block]


def block_event(block: bytes) -> JsonObject:
    """The event in a block; empty for comments, `[DONE]` and data that is cut off or malformed."""
    return embedded_object(b"\n".join(DATA_LINE.findall(block)))


def parse_events(stream: bytes) -> list[JsonObject]:
    return [event for block in split_blocks(stream) if (event := block_event(block))]


def encode_event(event: JsonObject) -> bytes:
    name = " ".join(str(event.get("type", "message")).splitlines())
    return b"event: %s\ndata: %s\n\n" % (name.encode(), orjson.dumps(event))
