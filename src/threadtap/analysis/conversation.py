"""One agent's conversation as its model had it, from its task to its last answer."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from threadtap.analysis.histories import NewItems, own_start
from threadtap.analysis.item_text import item_gist
from threadtap.analysis.tree import build_tree
from threadtap.analysis.tree.agents import Agent, all_agents
from threadtap.analysis.tree.names import AmbiguousNameError, agents_named
from threadtap.errors import ThreadtapError
from threadtap.wire.events import output_items
from threadtap.wire.exchange import Exchange, Side, SideName
from threadtap.wire.items import text_of
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.phrases import SETTING_OPENINGS
from threadtap.wire.placeholders import opens_with


@dataclass(frozen=True, slots=True)
class AgentStep:
    """One call of the agent."""

    exchange: Exchange
    side: Side
    heard: list[JsonObject]  # the items that it had not seen or written before
    said: list[JsonObject]


@dataclass(frozen=True, slots=True)
class Conversation:
    agent: Agent
    steps: list[AgentStep]


def read_conversation(exchanges: Iterable[Exchange], name: str, side: str | None = None) -> Conversation:
    """Of the agent with that path or name: without its instructions, its tools, or the history that a fork inherits."""
    if side not in (None, *SideName):
        raise ThreadtapError(f"side is 'client', 'server' or None, not {side!r}")
    exchanges = list(exchanges)
    agent = _only(agents_named(all_agents(build_tree(exchanges)), name), name)
    return Conversation(agent, list(_steps(exchanges_of(agent, exchanges), SideName(side) if side else None)))


def exchanges_of(agent: Agent, exchanges: Iterable[Exchange]) -> list[Exchange]:
    return [each for each in exchanges if (each.session, each.turn.thread_id) == (agent.session, agent.stated_thread)]


def _only(agents: Sequence[Agent], name: str) -> Agent:
    if len(agents) > 1:
        threads = ", ".join(agent.thread or agent.session for agent in agents[-3:])
        raise AmbiguousNameError(f"{len(agents)} sessions have {name!r}; name one agent by its thread: {threads}")
    return agents[0]


def _steps(exchanges: Sequence[Exchange], side_name: SideName | None) -> Iterator[AgentStep]:
    new_items, met = NewItems(), set[tuple[str, str]]()
    unechoed: list[tuple[str, str]] = []  # the reply before, which the next request repeats
    for exchange in exchanges:
        side = side_name.of(exchange) if side_name else _models_side(exchange)
        if not side or (side.request.body or {}).get("generate") is False:
            continue
        items = new_items.of(side.request.body)
        heard = []
        for item in items[0 if met else own_start(items, exchange.turn) :]:
            gist = item_gist(item)
            if gist in unechoed:
                unechoed.remove(gist)
            elif not _is_setup(item) and not (new_items.was_rewritten and gist in met):  # a compaction keeps prompts
                heard.append(item)
            met.add(gist)
        said = output_items(side.reply.events)
        unechoed = list(map(item_gist, said))
        yield AgentStep(exchange, side, heard, said)


def _models_side(exchange: Exchange) -> Side | None:
    """The server's, which is free of the bridge. A route's provider may have got the same in another protocol."""
    return exchange.client if exchange.routing and not exchange.local else exchange.server


def _is_setup(item: JsonObject) -> bool:
    is_setting = item.get("role") == "user" and opens_with(text_of(item), SETTING_OPENINGS)
    return is_setting or item.get("role") in ("developer", "system")
