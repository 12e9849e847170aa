"""Answers the page's questions about a store."""

import threading

from threadtap.analysis.classify import classify_all
from threadtap.analysis.usage import Prices
from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.formats.live_rollouts import LiveRollouts
from threadtap.store.database import Store
from threadtap.viewer.accounts import Accounts
from threadtap.viewer.detail import Details
from threadtap.viewer.overview import Overview
from threadtap.viewer.search import search_store
from threadtap.viewer.sessions import stored_sessions
from threadtap.viewer.shared import Shared
from threadtap.wire.jsondata import JsonObject

MOST_OVERVIEWS_KEPT = 8
FIRST_HITS = 50


class Answers:
    def __init__(self, store: Store) -> None:
        self._store, self._prices = store, Prices.load()
        self._overviews: dict[str, Overview] = {}  # the one asked for last is last
        self._latest_shared: Shared | None = None
        self._lock = threading.Lock()

    def answer(self, route: str, query: dict[str, str]) -> object:
        match route:
            case "sessions":
                return stored_sessions(self._store, query.get("id", ""))
            case "overview":
                return self._overview(query.get("id", ""))
            case "exchange":
                return self._exchange(query.get("id", ""))
            case "search":
                return search_store(self._store, query.get("q", ""), max(1, int(query.get("limit", FIRST_HITS))))
        raise ThreadtapError("there is no such page")

    def _overview(self, session: str) -> JsonObject:
        """Reads only the exchanges that are new since it was last asked."""
        with self._lock:
            running = self._store.running(session)  # first: a call that ends meanwhile must not be missed
            overview = self._overviews.pop(session, None) or self._new_overview()
            stored = [summary.id for summary in self._store.summaries(session)]
            known = [call.id for call in overview.calls]
            if stored[: len(known)] != known:  # it was pruned, or imported anew
                overview, known = self._new_overview(), []
            for exchange in self._store.exchanges(session, after=known[-1] if known else None, deltas=False):
                overview.add(exchange)
            self._overviews[session] = overview
            if len(self._overviews) > MOST_OVERVIEWS_KEPT:
                del self._overviews[next(iter(self._overviews))]
            ended = {call.id for call in overview.calls}
            return overview.as_json([call for call in running if call.id not in ended])

    def _new_overview(self) -> Overview:
        return Overview(Accounts(self._prices, LiveRollouts(codex_home())))

    def _exchange(self, id: str) -> JsonObject:
        store, shared = self._store, Shared(self._latest_shared)
        exchange, details = store.exchange(id), Details(shared)
        thread_id = exchange.turn.thread_id
        thread = [each for each in store.summaries(exchange.session) if each.thread == thread_id]
        earlier = thread[: [each.id for each in thread].index(id)]
        if comparable := [each for each in earlier if exchange.local or not each.local]:
            details.recall(store.exchange(comparable[-1].id))
        # The thread's ends settle what this request leaves open.
        witnesses = [store.exchange(each.id) for each in (thread[0], thread[-1])]
        detail = details.of(exchange, classify_all([exchange, *witnesses])[0])
        self._latest_shared = shared
        return {"detail": detail, **shared.as_json()}
