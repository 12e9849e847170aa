"""A WebSocket's saved messages as exchanges with whole requests."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from threadtap.formats.bodies import Saved
from threadtap.formats.partial_json import Warn
from threadtap.wire.deltas import CREATE, Chain, left_out
from threadtap.wire.events import is_finished, socket_status
from threadtap.wire.exchange import Headers, Reply, Request
from threadtap.wire.jsondata import JsonObject, embedded_object, encode_within_nesting


@dataclass(frozen=True, slots=True)
class Frame:
    from_client: bool
    data: bytes | str
    at: float | None


def read_socket(upgrade: Request, reply_headers: Headers, frames: Iterable[Frame], warn: Warn) -> list[Saved]:
    turns: list[list[tuple[JsonObject, float | None]]] = []  # a request, then its events
    for frame in frames:
        encode_within_nesting(message := embedded_object(frame.data), "a WebSocket message")
        if frame.from_client and message.get("type") == CREATE:
            turns.append([(message, frame.at)])
        elif turns and message and not frame.from_client:
            turns[-1].append((message, frame.at))
    chain, found = Chain(), []
    for (message, sent_at), *answers in turns:
        events = [event for event, _ in answers]
        if (body := chain.whole(message)) is None:
            warn("a WebSocket request continues a response that the file does not hold; only its new items are known")
            body = message
        if not is_finished(events):
            warn(f"a WebSocket reply is cut off after {len(events)} events")
        chain.record(body, events)
        waits = [(at - sent_at) * 1000 for _, at in answers if at and sent_at]
        found.append(
            Saved(
                replace(upgrade, body=body, delta_from=left_out(body, message)),
                Reply(socket_status(events), reply_headers, events),
                started_at=sent_at,
                first_event_ms=min(waits, default=None),
                duration_ms=max(waits, default=None),
                transport="websocket",
            )
        )
    return found
