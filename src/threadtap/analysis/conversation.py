"""One agent's conversation as its model had it, from its task to its last answer, and which side to read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from threadtap.analysis.agents import Agent, AmbiguousNameError, agents_named, all_agents
from threadtap.analysis.calls import Call
from threadtap.analysis.endings import explain_endings
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tree import roots_of
from threadtap.errors import ThreadtapError
from threadtap.wire.agent_calls import read_agent_call
from threadtap.wire.exchange import Exchange, Side, SideName
from threadtap.wire.jsondata import JsonObject


@dataclass(frozen=True, slots=True)
class AgentStep:
    """One call of the agent."""

    exchange: Exchange
    side: Side
    heard: list[JsonObject]  # the items that it had not seen or written before
    said: list[JsonObject]
    failure: str  # why it did not complete; else empty


@dataclass(frozen=True, slots=True)
class Conversation:
    agent: Agent
    steps: list[AgentStep]


def read_conversation(exchanges: Iterable[Exchange], name: str, side: str | None = None) -> Conversation:
    """Of the agent with that path or name: without its instructions, its tools, or the history that a fork inherits."""
    if side not in (None, *SideName):
        raise ThreadtapError(f"side is 'client', 'server' or None, not {side!r}")
    return conversation_in([(session, roots_of(session)) for session in read_sessions(exchanges)], name, side)


def conversation_in(teams: Sequence[tuple[Session, list[Agent]]], name: str, side: str | None) -> Conversation:
    """`teams` are sessions with their roots."""
    by_id = {session.id: (session, roots) for session, roots in teams}
    named = agents_named([agent for _, roots in teams for agent in all_agents(roots)], name)
    agent = _only([each for each in named if not by_id[each.session][0].is_title] or named, name)
    session, roots = by_id[agent.session]
    thread, failures = session.thread_of(agent), explain_endings(session, roots)
    return Conversation(agent, list(_steps(thread.calls if thread else [], SideName(side) if side else None, failures)))


def usual_side(exchange: Exchange) -> SideName:
    """Whoever opens a rollout wants what the model read and wrote, and not the bridge that carried it out."""
    return SideName.server if exchange.transport == "rollout" and exchange.mode != "observe" else SideName.client


def may_have_been_plain(exchange: Exchange) -> bool:
    """A rollout does not say. A readable V2 task comes of that mode, or of a server that ignores the markers."""
    if exchange.transport != "rollout" or exchange.rewritten:
        return False
    calls = filter(None, map(read_agent_call, exchange.client.reply.output))
    return any(call.version != "v1" and call.message and not call.encrypted for call in calls)


def _only(agents: Sequence[Agent], name: str) -> Agent:
    if len(agents) > 1:
        names = ", ".join(
            agent.label if agent.origin == "replay" else agent.thread or agent.session for agent in agents[-3:]
        )
        raise AmbiguousNameError(f"{len(agents)} threads have {name!r}; name one of them: {names}")
    return agents[0]


def _steps(calls: Sequence[Call], side_name: SideName | None, failures: dict[str, str]) -> Iterator[AgentStep]:
    for call in calls:
        exchange = call.exchange
        side = side_name.of(exchange) if side_name else exchange.model_side
        heard, said = (call.gained, call.replied) if side_name is SideName.client else (call.heard, call.said)
        if side and exchange.kind != "prewarm":
            own = [item.json for item in heard if item.kind != "setup"]
            yield AgentStep(exchange, side, own, [item.json for item in said], failures.get(exchange.id, ""))
