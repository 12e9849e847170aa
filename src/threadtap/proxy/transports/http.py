"""One Responses request over HTTP, and its reply on the way to Codex.

mitmproxy hands a reply to a callback chunk by chunk, and passes b"" at its end. It takes an empty chunk from the
callback for the end too, so each callback here returns a list of full ones.
"""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from mitmproxy import http

from threadtap.brake.verdicts import Refusal
from threadtap.errors import ThreadtapError
from threadtap.proxy.braking import Braking
from threadtap.proxy.failsafe import json_response
from threadtap.proxy.in_flight import STOPPED_BY_USER, Draft, Pieces, headers_of, request_of
from threadtap.proxy.internals import end_stream_with, hang_up
from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.routing import Routed
from threadtap.proxy.transports.bodies import BodyParser, LargeBodies, encode
from threadtap.translate.reply import MAY_CHANGE, Rewriter
from threadtap.translate.translator import Local
from threadtap.wire.addresses import COMPACT, endpoint_of
from threadtap.wire.compression import Decompressor, decompress
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.metadata import TURN_METADATA
from threadtap.wire.sse import EventBuffer, block_event, encode_event, split_blocks

ENCODING, LENGTH, CHUNKED = "content-encoding", "content-length", "transfer-encoding"


class HttpCall:
    def __init__(
        self,
        flow: http.HTTPFlow,
        pipeline: Pipeline,
        braking: Braking,
        parser: BodyParser,
        large: LargeBodies,
        record: Callable[[Draft], None],
    ) -> None:
        self._flow, self._pipeline, self._parser, self._large, self._record = flow, pipeline, parser, large, record
        self._braking, self._released = braking, asyncio.Event()
        self._rewriter: Rewriter | None = None
        self._leave_route: Callable[[], None] | None = None  # set while a route's provider answers
        self._raw, self._encoding = flow.request.raw_content or b"", flow.request.headers.get(ENCODING, "")
        self.draft = Draft(pipeline.mode, "http", request_of(flow), len(self._raw), unread=(self._raw, self._encoding))

    async def request(self) -> None:
        try:
            data = await self._large.run(len(self._raw), lambda: decompress(self._raw, self._encoding))
            async with self._large.one_at_a_time(len(data)):
                await self._rewrite(data)
        except Exception as error:
            if self._pipeline.may_rewrite or not isinstance(error, ThreadtapError):
                self._flow.response = json_response(400, self._pipeline.failure("request", error))
            else:  # a body that cannot be read passes as it is, and is a call all the same
                self._refuse(self._braking.see(self.draft))
        if not self._flow.response:
            self._refuse(self._braking.admit(self.draft, self))
        if self.draft.is_held:  # Codex's idle timeout starts only with the reply's headers
            await self._released.wait()

    def keep_waiting(self) -> bool:
        if not self._flow.client_conn.connected and not self._released.is_set():
            self._flow.kill()
            self._released.set()
        return not self._released.is_set()

    def release(self, refusal: Refusal | None) -> None:
        self._refuse(refusal)
        self._released.set()

    def cut(self, refusal: Refusal) -> None:
        if self._streams and self.draft.outline().ending == "completed":
            return  # Codex has it all, and only the stream's end is to come
        end_stream_with(self._flow, encode_event(refusal.event) if self._streams else b"")
        self.draft.last_words = refusal.event
        self.end(STOPPED_BY_USER)
        if self._flow.response:
            self._flow.response.stream = lambda chunk: []  # one may arrive before the last words are out

    def response_headers(self, response: http.Response) -> None:
        draft = self.draft
        if self._leave_route and response.raw_content is None:
            draft.delivered_head, response.stream = (response.status_code, headers_of(response)), True
            return
        draft.status, draft.headers = response.status_code, headers_of(response)
        draft.received.encoding = response.headers.get(ENCODING, "")
        if response.raw_content is not None:  # whole already, so it is not the server's
            draft.local = True
            draft.receive(response.raw_content)
            return
        if self._rewriter is None or response.status_code != 200:
            response.stream = self._pass_on
            return
        response.stream = Rewriting(draft, self._rewriter, self._abandon)
        response.headers.pop(ENCODING, None)
        if response.headers.pop(LENGTH, None) not in (None, "0") and response.is_http11:
            response.headers[CHUNKED] = "chunked"

    def end(self, reason: str = "") -> None:
        if self._leave_route:
            self._leave_route()
        if self._flow.response and callable(self._flow.response.stream):
            self._flow.response.stream = True  # frees the draft, since a flow can outlive its call
        self.draft.end(reason)
        self._record(self.draft)

    async def _rewrite(self, data: bytes) -> None:
        request, draft = self._flow.request, self.draft
        body = await self._large.run(len(data), lambda: self._parser.parse(data))
        draft.request, draft.unread, draft.size = replace(draft.request, body=body), None, len(data)
        self._refuse(self._braking.see(draft))
        if self._flow.response or not self._pipeline.may_rewrite:
            return
        outcome = self._pipeline.request(body, request.headers.get(TURN_METADATA, ""))
        if isinstance(outcome, Local):
            self._answer(outcome.events)
            return
        draft.mode, draft.transforms = outcome.mode or draft.mode, outcome.transforms
        if isinstance(outcome, Routed) and (router := self._pipeline.router):
            self._leave_route = router.send(self._flow, outcome, draft)
            return
        self._rewriter = outcome.rewriter
        if outcome.body is body:
            return
        as_zstd = self._encoding.strip().lower() == "zstd"
        encoded = await self._large.run(len(data), lambda: encode(outcome.body, as_zstd=as_zstd))
        if not as_zstd:
            request.headers.pop(ENCODING, None)
        request.headers.pop(CHUNKED, None)
        request.raw_content, request.headers[LENGTH] = encoded, str(len(encoded))
        draft.forwarded = replace(request_of(self._flow), body=outcome.body)

    @property
    def _streams(self) -> bool:
        return endpoint_of(self.draft.request.url) != COMPACT

    def _answer(self, events: list[JsonObject]) -> None:
        stream = b"".join(map(encode_event, events))
        self._flow.response = http.Response.make(200, stream, {"content-type": "text/event-stream"})

    def _refuse(self, refusal: Refusal | None) -> None:
        if not refusal:
            return
        self.draft.forwarded = self.draft.delivered = None
        if self._streams:
            self._answer([refusal.event])
        else:
            self._flow.response = json_response(400, {"error": refusal.event["response"]["error"]})

    def _pass_on(self, chunk: bytes) -> list[bytes]:
        if not chunk:
            return []
        self.draft.receive(chunk)
        return [chunk]

    def _abandon(self, error: Exception) -> JsonObject:
        self.draft.ending = f"the reply could not be translated: {error}"
        hang_up(self._flow)
        return self._pipeline.failure("reply", error)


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
