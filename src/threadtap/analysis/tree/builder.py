"""The thread tree of a capture."""

from collections.abc import Iterable, Sequence

from threadtap.analysis.classify import Classifier, classify
from threadtap.analysis.tree.agents import Agent, all_agents, own_account
from threadtap.analysis.tree.links import LinkedThreads
from threadtap.analysis.tree.thread_log import ThreadLog
from threadtap.progress import tracked
from threadtap.store.database import Store
from threadtap.store.running import RunningCall
from threadtap.wire.exchange import Exchange

LIVE_TEXT_LIMIT = 4_000


class TreeBuilder:
    """Keeps no exchange: only totals, and the first `text_limit` characters of what agents tell each other.

    Without a limit it keeps every text, and also each thread's latest request, which makes a long thread quick to read.
    Threads may interleave in any way, but each thread's exchanges come in order.
    """

    def __init__(self, text_limit: int | None = LIVE_TEXT_LIMIT) -> None:
        self._text_limit = text_limit
        self._classify = Classifier() if text_limit is None else classify
        self._sessions: dict[str, dict[str, ThreadLog]] = {}

    def add(self, exchange: Exchange) -> None:
        if "input" not in (exchange.client.request.body or {}) and not exchange.client.reply.events:
            return  # such as the list of models
        turn, threads = exchange.turn, self._sessions.setdefault(exchange.session, {})
        if turn.thread_id not in threads:
            threads[turn.thread_id] = ThreadLog(exchange, turn, self._text_limit, self._classify)
        threads[turn.thread_id].add(exchange, turn)

    def roots(self, running: Sequence[RunningCall] = ()) -> list[Agent]:
        """The tree so far, which later exchanges leave as it is. `running` are the calls in flight."""
        roots = []
        running = [call for call in running if call.request_kind != "prewarm"]
        for session in dict.fromkeys([*self._sessions, *(call.session for call in running)]):
            logs = list(self._sessions.get(session, {}).values())
            roots += LinkedThreads(logs, [call for call in running if call.session == session]).roots
        for agent in all_agents(roots):
            agent.children.sort(key=lambda child: child.started_at)
        return sorted(roots, key=lambda root: root.started_at)


def build_tree(exchanges: Iterable[Exchange], running: Sequence[RunningCall] = ()) -> list[Agent]:
    """The root agents, each with its children and the whole text of what passed between them."""
    builder = TreeBuilder(text_limit=None)
    for exchange in tracked(exchanges, "Analysing"):
        builder.add(exchange)
    return builder.roots(running)


def stored_tree(store: Store, session: str) -> list[Agent]:
    """The same with the calls in flight, and without opening ordinary tool use, whose totals the store has kept."""
    running = store.running(session)  # first, so that a call that ends meanwhile is not missed by both
    roots = build_tree(store.landmarks(session), running)
    totals = {(session, thread.id): thread for thread in store.threads(session)}
    for agent in (agent for agent in all_agents(roots) if agent.model_calls):
        if total := own_account(agent, totals):
            agent.model_calls, agent.input_tokens = total.model_calls, total.input_tokens
            agent.cached_tokens, agent.output_tokens = total.cached_tokens, total.output_tokens
    return roots
