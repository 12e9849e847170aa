"""The page's list of sessions."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from threadtap.store.database import Store
from threadtap.store.listing import SessionSummary
from threadtap.wire.exchange import Exchange
from threadtap.wire.placeholders import TEXT_PLACEHOLDER

MOST_SESSIONS = 200
TITLE_WITHIN = 5  # exchanges of the root; storing them all would go through the whole history for each


@dataclass(slots=True)
class ListedSession:
    id: str
    started_at: float
    updated_at: float
    title: str = ""
    mode: str = ""
    threads: int = 0
    exchanges: int = 0
    model_calls: int = 0
    running: list[str] = field(default_factory=list)  # the ids of its calls in flight


def stored_sessions(store: Store, wanted: str = "") -> list[ListedSession]:
    """The latest, and `wanted` however old it is. Those in which Codex makes up a title are left out."""
    # First, so that a call that ends meanwhile is seen twice and not missed.
    running = [call for call in store.running() if not call.makes_title]
    sessions = store.sessions(MOST_SESSIONS, hidden=False)
    if needed := {wanted, *(call.session for call in running)} - {"", *(session.id for session in sessions)}:
        sessions += [session for session in store.sessions() if session.id in needed]
    listed = {session.id: _listed(session) for session in sessions}
    for call in running:
        session = listed.setdefault(call.session, ListedSession(call.session, call.started_at, call.started_at))
        session.updated_at = max(session.updated_at, call.started_at)
        session.running.append(call.id)
    return list(listed.values())


def exported_session(exchanges: Sequence[Exchange]) -> ListedSession:
    """Of one session's exchanges."""
    roots = [exchange for exchange in exchanges if not exchange.turn.parent_thread_id]
    with Store.in_memory(roots[:TITLE_WITHIN] or exchanges[:1]) as store:
        [opening] = store.sessions()
    latest = max(exchanges, key=lambda exchange: exchange.started_at)
    calls = [
        each for each in exchanges if each.server and (each.client.request.body or {}).get("generate") is not False
    ]
    return ListedSession(
        id=opening.id,
        started_at=min(exchange.started_at for exchange in exchanges),
        updated_at=latest.started_at,
        title=shown_title(opening.title),
        mode=latest.mode,
        threads=len({exchange.turn.thread_id for exchange in exchanges}),
        exchanges=len(exchanges),
        model_calls=len(calls),
    )


def shown_title(title: str) -> str:
    """A placeholder says nothing that the session's id does not."""
    return "" if TEXT_PLACEHOLDER.match(title) else title


def _listed(session: SessionSummary) -> ListedSession:
    counts = session.threads, session.exchanges, session.model_calls
    return ListedSession(
        session.id, session.started_at, session.updated_at, shown_title(session.title), session.mode, *counts
    )
