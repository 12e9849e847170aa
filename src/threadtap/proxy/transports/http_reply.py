"""An HTTP reply on its way to Codex, chunk by chunk."""

from collections.abc import Callable

from threadtap.proxy.in_flight import Draft, Pieces
from threadtap.translate.reply import MAY_CHANGE, Rewriter
from threadtap.wire.compression import Decompressor
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.sse import EventBuffer, block_event, encode_event, split_blocks

# mitmproxy passes b"" at the end of a stream, and takes an empty chunk for the end: it needs a list of full ones.
Stream = Callable[[bytes], list[bytes]]


def unchanged(draft: Draft) -> Stream:
    def stream(chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        draft.receive(chunk)
        return [chunk]

    return stream


class Rewriting:
    """Passes each event on as soon as it is whole, and parses only the few that may change."""

    def __init__(self, draft: Draft, rewriter: Rewriter, abandon: Callable[[Exception], JsonObject]) -> None:
        self._draft, self._rewriter, self._abandon = draft, rewriter, abandon
        self._encoding, draft.received.encoding = draft.received.encoding, ""
        self._decompressor: Decompressor | None = None
        self._buffer, self._delivered = EventBuffer(), Pieces()
        self._has_failed = False

    def __call__(self, chunk: bytes) -> list[bytes]:
        if self._has_failed:
            return []
        try:
            output = self._rewritten(self._whole_events(chunk) if chunk else self._buffer.rest())
        except Exception as error:
            self._has_failed, self._draft.delivered = True, self._delivered
            output = encode_event({"type": "response.failed", "response": {"status": "failed", **self._abandon(error)}})
        self._delivered.add(output)
        return [output] if output else []

    def _whole_events(self, chunk: bytes) -> bytes:
        self._decompressor = self._decompressor or Decompressor(self._encoding)
        data = self._decompressor.feed(chunk) if self._encoding else chunk
        self._draft.receive(data)
        return self._buffer.feed(data)

    def _rewritten(self, events: bytes) -> bytes:
        if not MAY_CHANGE.search(events):
            return events
        return b"".join(self._block(block) if MAY_CHANGE.search(block) else block for block in split_blocks(events))

    def _block(self, block: bytes) -> bytes:
        event = block_event(block)
        if (changed := self._rewriter.event(event)) is event:
            return block
        self._draft.delivered = self._delivered
        return encode_event(changed)
