"""What the page needs to draw a session, without opening an exchange."""

from dataclasses import asdict

from threadtap.analysis.tree import stored_tree
from threadtap.analysis.tree.agents import Agent, Event, all_agents, events_in_order
from threadtap.store.database import Store
from threadtap.text import clipped
from threadtap.wire.jsondata import JsonObject

LONGEST_TEXT = 4_000  # the exchange has all of it
CALL_FIELDS = ("id", "thread", "started_at", "duration_ms", "request_kind", "local", "status", "cut_short")
MOST_SESSIONS = 200


def session_list(store: Store, first: str = "", limit: int | None = MOST_SESSIONS) -> list[JsonObject]:
    """The latest, and `first` however old it is."""
    sessions = store.sessions(limit)
    if first and all(session.id != first for session in sessions):
        sessions += [session for session in store.sessions() if session.id == first]
    return [asdict(session) for session in sessions]


def overview(store: Store, session: str) -> JsonObject:
    roots = stored_tree(store, session)
    events = events_in_order(all_agents(roots))
    calls = sorted(store.summaries(session), key=lambda summary: summary.started_at)
    return {
        "agents": [agent for root in roots for agent in _agents(root, depth=0)],
        "events": [_event(event) for event in events],
        "calls": [{name: getattr(call, name) for name in CALL_FIELDS} for call in calls],
    }


def _agents(agent: Agent, depth: int) -> list[JsonObject]:
    own = agent.as_json() | {"label": agent.label, "depth": depth, "events": None}
    return [own, *(each for child in agent.children for each in _agents(child, depth + 1))]


def _event(event: Event) -> JsonObject:
    return event.as_json() | {"text": event.token.summary() if event.token else clipped(event.text, LONGEST_TEXT)}
