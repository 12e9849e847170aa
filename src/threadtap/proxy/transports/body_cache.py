"""Decompresses, parses, encodes and compresses only what a request has gained since an earlier one.

The result means the same as that of doing all of it. A body is taken as a start, which runs up to the end of its last
item and only ever grows, and an ending, which holds the fields after `input`.
"""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from threadtap.proxy.transports.growing_zstd import (
    BLOCK_BYTES,
    FASTEST,
    LONGEST_ENDING,
    GrowingFrame,
    HeadStart,
    head_start,
)
from threadtap.wire.compression import decompress, zstd
from threadtap.wire.jsondata import JsonObject, encode_within_nesting, parse_object, same_json
from threadtap.wire.recent import MOST_BYTES, Recent

WHAT = "its body"
STAND_IN = b'{"input":[{}'  # for all that is known already


@dataclass(frozen=True, slots=True)
class Parsed:
    head: JsonObject  # the fields before `input`
    items: list[JsonObject]
    start: memoryview


class GrowingText:
    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def extend(self, data: bytes) -> None:
        self._pieces.append(data)

    def ended_with(self, ending: bytes) -> bytes:
        return b"".join([*self._pieces, ending])


@dataclass(frozen=True, slots=True)
class Encoded:
    head: JsonObject
    items: list[JsonObject]
    start: GrowingText | GrowingFrame
    size: int  # of the start, uncompressed

    def leads_to(self, head: JsonObject, items: list[JsonObject]) -> bool:
        return same_json(self.items, items[: len(self.items)]) and same_json(self.head, head)


class BodyCache:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._parsed: Recent[Parsed] = Recent()
        self._encoded: Recent[Encoded] = Recent()
        self._head_starts: Recent[HeadStart] = Recent()
        self._worker = ThreadPoolExecutor(1, "threadtap-head-start")

    def decompress(self, raw: bytes, encoding: str) -> bytes:
        ready = self._head_starts.take(lambda ready: ready.fits(raw)) if is_zstd(encoding) else None
        return ready.finish(raw) if ready else decompress(raw, encoding)

    def expect_more(self, raw: bytes, data: bytes) -> None:
        """For a body in zstd. Uses the time until its thread's next request to read the start of that one."""
        if 4 * BLOCK_BYTES < len(data) <= MOST_BYTES:
            self._worker.submit(lambda: self._head_starts.keep(head_start(raw, data), len(data)))

    def parse(self, data: bytes) -> JsonObject:
        if known := self._parsed.take(lambda known: data.startswith(known.start)):
            gained = parse_object(STAND_IN + data[len(known.start) :], WHAT)
            body = known.head | gained | {"input": known.items + gained["input"][1:]}
        else:
            body = parse_object(data, WHAT)
        head, items, ending = _split(body)
        # Only a body that is spelled as compactly as Codex spells it tells where its items end.
        if items and data.endswith(b"}" + ending):
            self._parsed.keep(Parsed(head, items, memoryview(data)[: -len(ending)]), len(data))
        return body

    def encode(self, body: JsonObject, as_zstd: bool = False) -> bytes:
        head, items, ending = _split(body)
        if as_zstd and items and len(ending) <= LONGEST_ENDING:
            return self._grown(GrowingFrame, head, items, ending)
        data = self._grown(GrowingText, head, items, ending) if items else encode_within_nesting(body, WHAT)
        return zstd.compress(data, FASTEST) if as_zstd else data

    def _grown(
        self, form: type[GrowingText | GrowingFrame], head: JsonObject, items: list[JsonObject], ending: bytes
    ) -> bytes:
        if known := self._encoded.take(lambda known: isinstance(known.start, form) and known.leads_to(head, items)):
            start, size = known.start, known.size
            gained = _start_of({}, [{}, *items[len(known.items) :]])[len(STAND_IN) :]
        else:
            start, size, gained = form(), 0, _start_of(head, items)
        start.extend(gained)
        size += len(gained)
        whole = start.ended_with(ending)  # before another thread can take it
        self._encoded.keep(Encoded(head, items, start, size), size)
        return whole


def is_zstd(encoding: str) -> bool:
    return encoding.strip().lower() == "zstd"


def _split(body: JsonObject) -> tuple[JsonObject, list[JsonObject], bytes]:
    """The fields before `input`, its items, and the ending."""
    if not isinstance(items := body.get("input"), list):
        return body, [], b""
    fields, at = list(body.items()), list(body).index("input")
    ending = encode_within_nesting({"input": [{}], **dict(fields[at + 1 :])}, WHAT)[len(STAND_IN) :]
    return dict(fields[:at]), items, ending


def _start_of(head: JsonObject, items: list[JsonObject]) -> bytes:
    return encode_within_nesting(head | {"input": items}, WHAT).removesuffix(b"]}")
