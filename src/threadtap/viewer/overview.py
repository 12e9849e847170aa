"""What the page needs to draw a session, without opening an exchange."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from threadtap.analysis.tree import TreeBuilder
from threadtap.analysis.tree.agents import Agent, Event, all_agents, events_in_order
from threadtap.store.running import RunningCall
from threadtap.viewer.accounts import Accounts
from threadtap.viewer.gaps import Gaps
from threadtap.viewer.outcome import outcome_of
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.placeholders import read_redacted_text


@dataclass(frozen=True, slots=True)
class DrawnCall:
    id: str
    thread: str
    started_at: float
    kind: str  # model, step, prewarm, compaction…
    outcome: str  # ok, failed, cut or running
    failure: str = ""
    duration_ms: float | None = None
    agent: str | None = None  # its path

    @property
    def is_hidden_step(self) -> bool:
        return self.kind == "step" and self.outcome != "failed"


class Overview:
    """Grows with its session, and keeps little more than each thread's latest request."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._tree = TreeBuilder(text_limit=None)
        self._gaps = Gaps()
        self.calls: list[DrawnCall] = []

    def add(self, exchange: Exchange) -> None:
        self._tree.add(exchange)
        self._accounts.add(exchange)
        self._gaps.add(exchange)
        turn, outcome = exchange.turn, outcome_of(exchange)
        is_step = exchange.local and turn.request_kind != "prewarm"
        kind = "step" if is_step else _kind(turn.request_kind)
        self.calls.append(
            DrawnCall(
                exchange.id,
                turn.thread_id,
                exchange.started_at,
                kind,
                outcome.kind,
                outcome.reason,
                exchange.duration_ms,
            )
        )

    def as_json(self, running: Sequence[RunningCall] = ()) -> JsonObject:
        roots = self._tree.roots(running)
        agents = all_agents(roots)
        # A root that states no id learns it from its children.
        paths = {"": roots[0].path if roots else None} | {agent.thread: agent.path for agent in agents if agent.thread}
        in_flight = [
            DrawnCall(each.id, each.thread, each.started_at, _kind(each.request_kind), "running") for each in running
        ]
        calls = [replace(call, agent=paths.get(call.thread)) for call in [*self.calls, *in_flight]]
        calls.sort(key=lambda call: call.started_at)
        return {
            "agents": [agent for root in roots for agent in _agents(root, depth=0)],
            "events": list(_events(events_in_order(agents), _Evidence(calls))),
            "calls": calls,
            "accounts": self._accounts.as_json(roots),
            "gaps": self._gaps.sentences(),
        }


class _Evidence:
    """Finds the call that a message's card opens. That is never a bridge step, unless the step itself failed."""

    def __init__(self, calls: Sequence[DrawnCall]) -> None:
        self._by_id = {call.id: call for call in calls}
        self._shown: defaultdict[str | None, list[DrawnCall]] = defaultdict(list)  # by agent, in order
        for call in (call for call in calls if not call.is_hidden_step):
            self._shown[call.agent].append(call)

    def call_for(self, event: Event) -> str:
        if event.kind == "error" and (last := self._latest(event.sender, event.at)) and last.outcome != "ok":
            return last.id
        ends = (event.exchange, event.received_in)
        places = [self._by_id[id] for id in (ends if event.kind == "answer" else ends[::-1]) if id in self._by_id]
        for call in (call for call in places if not call.is_hidden_step):
            return call.id
        # A step acts for a script, which the agent's model wrote in an earlier call.
        step = self._by_id[event.exchange]
        return (self._latest(step.agent, step.started_at) or step).id

    def _latest(self, agent: str | None, at: float) -> DrawnCall | None:
        calls = self._shown[agent]
        index = bisect_right(calls, at, key=lambda call: call.started_at)
        return calls[index - 1] if index else None


def _kind(request_kind: str) -> str:
    return "model" if request_kind in ("", "turn") else request_kind


def _agents(agent: Agent, depth: int) -> list[JsonObject]:
    own = replace(agent, events=[]).as_json() | {"label": agent.label, "model_label": agent.model_label, "depth": depth}
    return [own, *(each for child in agent.children for each in _agents(child, depth + 1))]


def _events(events: Sequence[Event], evidence: _Evidence) -> Iterator[JsonObject]:
    ranks: Counter[str] = Counter()
    for event in events:
        # A key stays the same while the session grows, which a position in the list would not.
        ranks[name := f"{event.kind}-{event.exchange}"] += 1
        yield {
            **{field: getattr(event, field) for field in ("kind", "at", "sender", "recipient")},
            "key": f"{name}-{ranks[name]}",
            "call": evidence.call_for(event),
            "text": event.token.summary() if event.token else event.text,
            "encrypted": event.token is not None,
            "withheld": read_redacted_text(event.text) is not None,
        }
