"""A captured session as the replies that each of its agents got from the server."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from threadtap.errors import ThreadtapError
from threadtap.wire.events import COMPLETED
from threadtap.wire.exchange import Exchange, Reply
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, same_json


@dataclass(frozen=True, eq=False)
class Take:
    """One request and its reply."""

    exchange: str
    thread: str
    body: JsonObject
    reply: Reply
    began: float
    ended: float

    @property
    def completed(self) -> bool:
        return any(event.get("type") == COMPLETED for event in reversed(self.reply.events))


@dataclass(eq=False)
class Track:
    """One agent's takes, in order."""

    thread: str
    parent: str
    name: str
    takes: list[Take] = field(default_factory=list)


def read_tracks(exchanges: Sequence[Exchange]) -> list[Track]:
    if any(exchange.redacted for exchange in exchanges):
        raise ThreadtapError("a redacted capture has lost the model's words, so it cannot be played back")
    if any(exchange.routing for exchange in exchanges):
        raise ThreadtapError("a session with a call to a route's provider cannot be played back")
    tracks: dict[str, Track] = {}
    sessions = set()
    for exchange in sorted(exchanges, key=lambda exchange: exchange.started_at):
        if not (take := _take(exchange)):
            continue
        sessions.add(exchange.session)
        parent = exchange.turn.parent_thread_id
        name = f"child {sum(bool(track.parent) for track in tracks.values()) + 1}" if parent else "the root"
        takes = tracks.setdefault(take.thread, Track(take.thread, parent, name)).takes
        if takes and not takes[-1].completed and same_json(input_items(takes[-1].body), input_items(take.body)):
            takes.pop()  # a failure that Codex retried
        takes.append(take)
    if not tracks:
        raise ThreadtapError("the recording holds no reply from a model")
    if len(sessions) > 1:
        raise ThreadtapError(f"the recording holds {len(sessions)} sessions: import it, then name one of them")
    return list(tracks.values())


def _take(exchange: Exchange) -> Take | None:
    side = exchange.server
    if not side or not (body := side.request.body) or "input" not in body or body.get("generate") is False:
        return None
    if not (side.reply.events or side.reply.status or exchange.cut_short):
        return None
    ended = exchange.started_at + (exchange.duration_ms or 0) / 1000
    return Take(exchange.id, exchange.turn.thread_id, body, side.reply, exchange.started_at, ended)
