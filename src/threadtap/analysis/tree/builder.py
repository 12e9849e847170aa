"""The thread tree of a capture."""

from collections.abc import Iterable

from threadtap.analysis.tree.agents import Agent, all_agents
from threadtap.analysis.tree.links import LinkedThreads
from threadtap.analysis.tree.thread_log import ThreadLog
from threadtap.store.database import Store
from threadtap.wire.exchange import Exchange

LIVE_TEXT_LIMIT = 4_000


class TreeBuilder:
    """Keeps no exchange: only totals, and the first `text_limit` characters of what agents tell each other.

    Threads may interleave in any way, but each thread's exchanges come in order.
    """

    def __init__(self, text_limit: int | None = LIVE_TEXT_LIMIT) -> None:
        self._text_limit = text_limit
        self._sessions: dict[str, dict[str, ThreadLog]] = {}

    def add(self, exchange: Exchange) -> None:
        if "input" not in (exchange.client.request.body or {}) and not exchange.client.reply.events:
            return  # such as the list of models
        turn, threads = exchange.turn, self._sessions.setdefault(exchange.session, {})
        if turn.thread_id not in threads:
            threads[turn.thread_id] = ThreadLog(exchange, turn, self._text_limit)
        threads[turn.thread_id].add(exchange, turn)

    def roots(self) -> list[Agent]:
        """The tree so far, which later exchanges leave as it is."""
        roots = [root for threads in self._sessions.values() for root in LinkedThreads(list(threads.values())).roots]
        for agent in all_agents(roots):
            agent.children.sort(key=lambda child: child.started_at)
        return sorted(roots, key=lambda root: root.started_at)


def build_tree(exchanges: Iterable[Exchange]) -> list[Agent]:
    """The root agents, each with its children and the whole text of what passed between them."""
    builder = TreeBuilder(text_limit=None)
    for exchange in exchanges:
        builder.add(exchange)
    return builder.roots()


def stored_tree(store: Store, session: str) -> list[Agent]:
    """The same without opening ordinary turns, whose totals the store has kept."""
    roots, totals = build_tree(store.landmarks(session)), {thread.id: thread for thread in store.threads(session)}
    for agent in (agent for agent in all_agents(roots) if agent.model_calls):
        total = totals.get(agent.thread) or totals[""]  # a root that states no id learns it from its children
        agent.model_calls, agent.input_tokens = total.model_calls, total.input_tokens
        agent.cached_tokens, agent.output_tokens = total.cached_tokens, total.output_tokens
    return roots
