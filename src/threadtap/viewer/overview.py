"""What the page needs to list the sessions, and to draw one without opening an exchange."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import methodcaller

from threadtap.analysis.activity import Activity, activity_of
from threadtap.analysis.agents import ROOT, SHORT_ID, Agent, Event, all_agents, events_in_order
from threadtap.analysis.endings import explain_endings
from threadtap.analysis.search import Hit
from threadtap.analysis.session import Session
from threadtap.analysis.usage import Totals, dollars
from threadtap.analysis.wording import surface_label, treatment
from threadtap.ledger.listing import ListedSession
from threadtap.ledger.selection import project_name
from threadtap.ledger.sums import AgentUsage, CacheMiss, Loss, in_all, usage_of
from threadtap.prices import Prices
from threadtap.viewer.exchanges import remarks_on
from threadtap.viewer.shared import digest_of
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.placeholders import TEXT_PLACEHOLDER, read_redacted_text

ROLLOUT = "From a rollout, which has no headers, tools or stream events, and only Codex's side."
REDACTED = "Redacted: what was withheld shows as a placeholder."
# The parts that an imported capture may lack, each with its test.
PARTS: dict[str, Callable[[Exchange], object]] = {
    "request bodies": lambda exchange: exchange.client.request.body,
    "headers": lambda exchange: exchange.client.request.headers or exchange.client.reply.headers,
    "replies": lambda exchange: exchange.ending != "unanswered",
    "token counts": lambda exchange: exchange.tokens,
    "timings": lambda exchange: exchange.duration_ms is not None,
}
OUTCOMES = {"completed": "ok", "failed": "failed", "cut_off": "cut", "unanswered": "cut", "running": "running"}
KINDS = {"turn": "model", "bridge_step": "step", "refusal": "refused"}


@dataclass(frozen=True, slots=True)
class Bar:
    """A call on the timeline."""

    id: str
    started_at: float
    kind: str  # model, step, refused, prewarm, compaction…
    outcome: str
    failure: str
    duration_ms: float | None
    agent: str | None  # its path


@dataclass(frozen=True, slots=True)
class Message:
    """An event, as a card and an arrow."""

    key: str
    kind: str
    at: float
    sender: str
    recipient: str
    owner: str  # the agent on whose page it stands
    is_instruction: bool  # to that agent
    call: str  # that it opens
    text: str
    digest: str
    encrypted: bool
    withheld: bool


def session_json(listed: ListedSession, in_flight: Sequence[Exchange] = ()) -> JsonObject:
    copied = ("id", "started_at", "updated_at", "mode", "status", "threads", "exchanges")
    return {name: getattr(listed, name) for name in copied} | {
        "title": shown_title(listed),
        "project": project_name(listed.project),
        "treatment": treatment(listed.origin, listed.transforms),
        "calls": listed.totals.model_calls,
        "cost": listed.totals.cost_text,
        "running": [exchange.id for exchange in in_flight if exchange.session == listed.id],
    }


def hit_json(hit: Hit, listed: ListedSession) -> JsonObject:
    where = {"session": hit.session, "session_title": shown_title(listed), "agent": hit.label, "exchange": hit.exchange}
    what = {"title": hit.title, "digest": digest_of(hit.text), "is_tool": "description" in hit.item}
    return where | what | {"at": hit.started_at}


def totals_json(totals: Totals) -> JsonObject:
    copied = ("model_calls", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "tokens", "seconds")
    return {name: getattr(totals, name) for name in copied} | {
        "cost": totals.cost_text,
        "caveats": " ".join(totals.caveats()),
        "is_priced": totals.cost is not None or totals.priced_cost > 0,
        "has_counts": totals.states_tokens,
    }


def loss_json(loss: Loss) -> JsonObject:
    detail = f"cache miss ({loss.cause}): {loss.detail}" if isinstance(loss, CacheMiss) else loss.detail
    return {"exchange": loss.exchange, "detail": detail, "tokens": loss.tokens, "cost": dollars(loss.cost)}


def shown_title(listed: ListedSession) -> str:
    """A placeholder says nothing that the session's id does not."""
    if listed.title_session:
        return "(Codex makes up a title)"
    is_readable = listed.title and not TEXT_PLACEHOLDER.match(listed.title)
    return listed.title if is_readable else f"Session {listed.id[:SHORT_ID]}"


def overview_json(session: Session, roots: Sequence[Agent], prices: Prices) -> JsonObject:
    usages, by_model = usage_of(session, prices)
    activities, failures = activity_of(session, roots), explain_endings(session, roots)
    _tell_replays_apart(roots)
    agents = all_agents(roots)
    by_exchange = session.agents_by_exchange(agents)
    exchanges = sorted(
        (call.exchange for call in (*session.calls, *session.in_flight)), key=lambda each: each.started_at
    )
    bars = [_bar(exchange, by_exchange.get(exchange.id), failures.get(exchange.id, "")) for exchange in exchanges]
    depths = [depth for root in roots for depth in _depths(root)]
    return {
        "agents": [_agent_json(*each) for each in zip(activities, usages, depths, strict=True)],
        "events": list(_events(agents, _Evidence(bars))),
        "calls": bars,
        "totals": totals_json(in_all(usages).totals),
        "models": [(row.models, totals_json(row.totals)) for row in by_model],
        "remarks": list(_remarks([call.exchange for call in session.calls])),
    }


def _tell_replays_apart(roots: Sequence[Agent]) -> None:
    """The page knows an agent by its path, and the alternatives of one replay all have the same."""
    for root in (root for root in roots[1:] if root.origin == "replay"):
        own = methodcaller("replace", ROOT, f"/replay_{root.key}", 1)
        for agent in root.walk():
            agent.path = own(agent.path)
            agent.events = [
                replace(each, sender=own(each.sender), recipient=own(each.recipient)) for each in agent.events
            ]


def _bar(exchange: Exchange, agent: Agent | None, failure: str) -> Bar:
    kind, outcome = KINDS.get(exchange.kind, exchange.kind), OUTCOMES[exchange.ending]
    path = agent.path if agent else None
    return Bar(exchange.id, exchange.started_at, kind, outcome, failure, exchange.duration_ms, path)


def _depths(agent: Agent, depth: int = 0) -> Iterator[int]:
    """In the order of the tree."""
    yield depth
    for child in agent.children:
        yield from _depths(child, depth + 1)


def _agent_json(activity: Activity, usage: AgentUsage, depth: int) -> JsonObject:
    agent = activity.agent
    facts = (agent.model_label, agent.role, agent.nickname, surface_label(agent))
    return {name: getattr(agent, name) for name in ("path", "label", "status", "model", "provider")} | {
        "depth": depth,
        "facts": " · ".join(filter(None, (*facts, treatment(agent.origin, agent.transforms)))),
        "totals": totals_json(usage.totals),
        "misses": list(map(loss_json, usage.cache_misses)),
        "waste": list(map(loss_json, usage.waste)),
        "actions": [action.as_json() for action in activity.actions],
    }


def _remarks(exchanges: Sequence[Exchange]) -> Iterator[str]:
    """What was done to a capture, and what it lacks, so that the page does not show that as empty or as zero."""
    if any(exchange.transport == "rollout" for exchange in exchanges):
        yield ROLLOUT
    if any(exchange.redacted for exchange in exchanges):
        yield REDACTED
    yield from dict.fromkeys(remark for exchange in exchanges for remark in remarks_on(exchange))
    lacking = [name for name, has_it in PARTS.items() if not any(map(has_it, exchanges))]
    if lacking and any(each.origin == "import" and each.transport != "rollout" for each in exchanges):
        yield f"This capture has no {', no '.join(lacking)}."


class _Evidence:
    """Finds the call that a message's card opens. That is never a bridge step."""

    def __init__(self, calls: Sequence[Bar]) -> None:
        self._by_id = {call.id: call for call in calls}
        self._shown: defaultdict[str | None, list[Bar]] = defaultdict(list)  # by agent, in order
        for call in (call for call in calls if call.kind != "step"):
            self._shown[call.agent].append(call)

    def call_for(self, event: Event) -> str:
        if event.kind == "error" and (last := self._latest(event.sender, event.at)) and last.outcome != "ok":
            return last.id
        ends = (event.exchange, event.received_in)
        places = [self._by_id[id] for id in (ends if event.kind == "answer" else ends[::-1]) if id in self._by_id]
        if shown := [call for call in places if call.kind != "step"]:
            return shown[0].id
        # A step acts for a script, which the agent's model wrote in an earlier call.
        step = self._by_id[event.exchange]
        return (self._latest(step.agent, step.started_at) or step).id

    def _latest(self, agent: str | None, at: float) -> Bar | None:
        calls = self._shown[agent]
        index = bisect_right(calls, at, key=lambda call: call.started_at)
        return calls[index - 1] if index else None


def _events(agents: Sequence[Agent], evidence: _Evidence) -> Iterator[Message]:
    owners = {id(event): agent for agent in agents for event in agent.events}
    ranks: Counter[str] = Counter()
    for event in events_in_order(agents):
        # A key stays the same while the session grows, which a position in the list would not.
        ranks[name := f"{event.kind}-{event.exchange}"] += 1
        yield Message(
            key=f"{name}-{ranks[name]}",
            kind=event.kind,
            at=event.at,
            sender=event.sender,
            recipient=event.recipient,
            owner=owners[id(event)].path,
            is_instruction=owners[id(event)].is_instruction(event),
            call=evidence.call_for(event),
            text=event.token.summary() if event.token else event.text,
            digest=digest_of(event.text),
            encrypted=event.token is not None,
            withheld=read_redacted_text(event.text) is not None,
        )
