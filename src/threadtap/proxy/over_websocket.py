"""The Responses requests on one WebSocket.

Each end sends deltas against the conversation as it knows it. The two differ, since the server never sees the bridge.
"""

import re
from collections.abc import Callable
from dataclasses import replace

import orjson
from mitmproxy import http
from mitmproxy.websocket import WebSocketMessage

from threadtap.proxy.control import hang_up, send_to_client
from threadtap.proxy.draft import Draft, Pieces, headers_of, request_of
from threadtap.proxy.pipeline import Pipeline
from threadtap.translate.reply import MAY_CHANGE, Rewriter
from threadtap.translate.translator import Local
from threadtap.wire.deltas import CREATE, LOST_CHAIN, PREVIOUS, Chain, left_out
from threadtap.wire.events import COMPLETED, FINAL_EVENTS, error_body
from threadtap.wire.jsondata import JsonObject, embedded_object, encode_within_nesting, parse_object
from threadtap.wire.limits import MAX_SOCKET_HISTORY_BYTES

MATTERS = re.compile(MAY_CHANGE.pattern + b"|" + b"|".join(re.escape(f'"{kind}"'.encode()) for kind in FINAL_EVENTS))


class SocketCalls:
    def __init__(self, flow: http.HTTPFlow, pipeline: Pipeline, record: Callable[[Draft], None]) -> None:
        self._flow, self._pipeline, self._record = flow, pipeline, record
        self._upgrade = request_of(flow)
        self._reply_headers = headers_of(flow.response) if flow.response else ()
        self._client, self._server = Chain(), Chain()
        self._history_bytes = 0
        self._draft: Draft | None = None
        self._rewriter: Rewriter | None = None
        self._delivered = Pieces()
        self._events: list[tuple[JsonObject, JsonObject]] = []  # those that matter, as received and as delivered

    def from_client(self, message: WebSocketMessage) -> None:
        sent = embedded_object(message.content)
        if sent.get("type") != CREATE and (sent or not self._pipeline.may_rewrite):
            return
        self.end("Codex sent its next request")
        if not sent.get(PREVIOUS) or self._history_bytes > MAX_SOCKET_HISTORY_BYTES:
            # Codex may start afresh after a bridge step, which is nothing to the server.
            is_bridging = not sent.get(PREVIOUS) and self._client.response_id != self._server.response_id
            self._client, self._server, self._history_bytes = Chain(), self._server if is_bridging else Chain(), 0
        self._history_bytes += len(message.content)
        body = self._client.whole(sent)
        request = replace(self._upgrade, body=body or sent, delta_from=left_out(body or sent, sent))
        draft = Draft(self._pipeline.mode, "websocket", request, len(message.content), headers=self._reply_headers)
        self._draft, self._rewriter, self._delivered, self._events = draft, None, Pieces(), []
        if not self._pipeline.may_rewrite:
            return
        if body is None:
            self._answer(message, [_refusal(error_body("threadtap no longer holds that response", LOST_CHAIN))])
            return
        try:
            self._rewrite(draft, message, sent or parse_object(message.content, "the message"), body)
        except Exception as error:
            self._answer(message, [_refusal(self._pipeline.failure("request", error))])

    def from_server(self, message: WebSocketMessage) -> None:
        if (draft := self._draft) is None:
            return
        draft.receive(message.content)
        event = delivered = embedded_object(message.content) if MATTERS.search(message.content) else {}
        if event and self._rewriter:
            try:
                if (delivered := self._rewriter.event(event)) is not event:
                    message.content, draft.delivered = encode_within_nesting(delivered, "an event"), self._delivered
            except Exception as error:
                delivered, draft.ending = _refusal(self._pipeline.failure("reply", error)), str(error)
                message.content, draft.delivered = orjson.dumps(delivered), self._delivered
                hang_up(self._flow)
        self._delivered.add(message.content)
        if event:
            self._note(draft, event, delivered)

    def end(self, reason: str = "") -> None:
        draft, self._draft = self._draft, None
        if draft:
            draft.end(reason)
            self._record(draft)

    def _rewrite(self, draft: Draft, message: WebSocketMessage, sent: JsonObject, body: JsonObject) -> None:
        outcome = self._pipeline.request(body, "")  # the upgrade's headers go stale
        if isinstance(outcome, Local):
            self._answer(message, outcome.events)
            return
        self._rewriter = outcome.rewriter
        whole = {"type": CREATE} | outcome.body
        # Unless this request completes, the server may no longer hold what it continues.
        delta, self._server = self._server.shortest(whole), Chain()
        if delta != sent:
            message.content = encode_within_nesting(delta, "the message")
        if delta != sent or outcome.body is not body:
            draft.forwarded = replace(self._upgrade, body=whole, delta_from=left_out(whole, delta))

    def _answer(self, message: WebSocketMessage, events: list[JsonObject]) -> None:
        """Safe to inject, since the server is idle until it gets a request."""
        message.drop()
        if draft := self._draft:
            draft.local = True
            for event in events:
                draft.receive(data := orjson.dumps(event))
                send_to_client(self._flow, data)
                self._note(draft, event, event)

    def _note(self, draft: Draft, received: JsonObject, delivered: JsonObject) -> None:
        self._events.append((received, delivered))
        if delivered.get("type") not in FINAL_EVENTS:
            return
        if delivered["type"] == COMPLETED and PREVIOUS not in (body := draft.request.body or {}):
            self._history_bytes += draft.received.size
            self._client.record(body, [event for _, event in self._events])
            if not draft.local:
                self._server.record((draft.forwarded or draft.request).body or {}, [event for event, _ in self._events])
        self.end()


def _refusal(error: JsonObject) -> JsonObject:
    return {"type": "error", "status": 400, **error}
