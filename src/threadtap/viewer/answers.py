"""Answers the page's questions about a store."""

import sqlite3
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from cachetools import LRUCache

from threadtap.analysis.activity import catch_up
from threadtap.analysis.classify import classify_all
from threadtap.analysis.search import Query
from threadtap.analysis.session import Session
from threadtap.brake.limits import users_prices
from threadtap.brake.now import running_now
from threadtap.codex.config import codex_home
from threadtap.errors import ThreadtapError
from threadtap.formats.at_work import CodexNow
from threadtap.formats.live_rollouts import LiveRollouts
from threadtap.ledger.database import Ledger
from threadtap.ledger.listing import ListedSession, list_sessions, projects
from threadtap.ledger.rows import read_on
from threadtap.ledger.selection import Moment, Selection, project_name
from threadtap.prices import Prices
from threadtap.sources import EVERYTHING, Source
from threadtap.store.database import ListedExchange, Store
from threadtap.viewer.exchanges import Details
from threadtap.viewer.now import now_json
from threadtap.viewer.overview import hit_json, overview_json, session_json
from threadtap.viewer.shared import Shared
from threadtap.viewer.spending import first_day_of, spending_json, waste_json, window_json
from threadtap.wire.jsondata import JsonObject

MOST_SESSIONS_KEPT = 8
Asked = dict[str, str]


class KeptSession(NamedTuple):
    session: Session
    rollouts: LiveRollouts
    listed: list[ListedExchange]  # as the store had it then


class Answers:
    def __init__(self, store: Store) -> None:
        self._store, self._prices = store, users_prices(Prices.load())
        self._ledger: Ledger | None = None
        self._sessions: LRUCache[str, KeptSession] = LRUCache(MOST_SESSIONS_KEPT)
        self._latest_shared: Shared | None = None
        self._lock = threading.Lock()  # over the ledger and the sessions

    def answer(self, route: str, asked: Asked) -> object:
        try:
            return self._answer(route, asked)
        except sqlite3.DatabaseError:  # of the ledger, which is made anew: the store has errors of its own kind
            with self._lock:
                damaged, self._ledger = self._ledger, None
                if damaged:
                    damaged.discard()
            return self._answer(route, asked)

    def _answer(self, route: str, asked: Asked) -> object:
        match route:
            case "exchange":
                return self._exchange(asked.get("id", ""))
            case "search":
                return self._search(asked.get("q", ""), int(asked["limit"]))
            case "now":
                return self._now()
        with self._lock:
            prices = self._prices.now()
            match route:
                case "sessions":
                    return self._listing(asked)
                case "overview":
                    return self._overview(asked.get("id", ""))
                case "spending":
                    return self._spending(asked)
                case "waste":
                    return waste_json(self._updated(), _selected(asked, asked["since"], asked["until"]), prices)
                case "window":
                    selection = _selected(asked, float(asked["since"]), float(asked["until"]))
                    return window_json(self._updated(), selection, int(asked["minutes"]), prices)
        raise ThreadtapError("there is no such page")

    def _now(self) -> JsonObject:
        stored = {}
        with suppress(ThreadtapError, sqlite3.Error):  # the buttons must be there also if the store is broken
            stored = self._store.marks()
        return now_json(running_now(), stored)

    def _listing(self, asked: Asked) -> JsonObject:
        """The latest sessions, and the open one however old. When a stamp changes, the page loads its data again."""
        in_flight = self._store.in_flight()  # first, so that a call that ends meanwhile is seen twice and not missed
        marks = hash(tuple(self._store.marks().items()))
        ledger, limit = self._updated(), int(asked.get("limit", 1))
        selection, wanted = _selected(asked, asked.get("since"), asked.get("until")), asked.get("id", "")
        sessions = list(self._list(ledger, selection, limit + 1).values())
        opened = next((each for each in sessions if each.id == wanted), None)
        opened = opened or self._list(ledger, Selection(sessions=(wanted,))).get(wanted)
        return {
            "sessions": [session_json(session, in_flight) for session in sessions[:limit]],
            "has_more": len(sessions) > limit,
            "opened": opened and session_json(opened, in_flight),
            "projects": [(project, project_name(project)) for project in projects(ledger)],
            "store_stamp": str(marks),
            "prices_stamp": str(self._prices.stamp),
            "problem": self._prices.mistake,
        }

    def _spending(self, asked: Asked) -> JsonObject:
        since, until = asked.get("since"), asked.get("until")
        if not (since or until):
            since = first_day_of(asked.get("period", ""))
        found = spending_json(self._updated(), _selected(asked, since, until), self._prices.now())
        last = until or max([str(date.today()), since or "", *found["days"]])
        return found | {"since": since or min([last, *found["days"]]), "until": last}

    def _updated(self) -> Ledger:
        self._ledger = self._ledger or Ledger.open(self._store)
        self._ledger.update(self._store, self._session)
        return self._ledger

    def _list(self, ledger: Ledger, selection: Selection, limit: int = -1) -> dict[str, ListedSession]:
        is_named, state_of = selection.sessions is not None, CodexNow(codex_home()).state_of
        listed = list_sessions(ledger, selection, self._prices.now(), state_of, limit=limit, titles=is_named)
        return {session.id: session for session in listed}

    def _session(self, id: str) -> Session:
        """Reads only the exchanges that are new since it was last asked."""
        listed, kept = self._store.listed(id), self._sessions.pop(id, None)
        if kept is None or kept.listed != listed[: len(kept.listed)]:  # it was pruned, or imported anew
            kept = KeptSession(Session(id), LiveRollouts(codex_home()), listed)
        read_on(self._store, kept.session)
        self._sessions[id] = kept._replace(listed=listed)
        return kept.session

    def _overview(self, id: str) -> JsonObject:
        session = self._session(id)
        catch_up(session, self._sessions[id].rollouts)
        return overview_json(session, Source(EVERYTHING).roots(session), self._prices.now())

    def _search(self, text: str, limit: int) -> JsonObject:
        hits = Source(EVERYTHING, self._store).search(Query(text), limit + 1)
        with self._lock:  # only now, since the first search of a large store is slow
            sessions = self._list(self._updated(), Selection(sessions=tuple({hit.session for hit in hits})))
        listed = (hit for hit in hits[:limit] if hit.session in sessions)
        shown = [hit_json(hit, sessions[hit.session]) | {"text": hit.text} for hit in listed]
        return {"hits": shown, "has_more": len(hits) > limit}

    def _exchange(self, id: str) -> JsonObject:
        store, shared = self._store, Shared(self._latest_shared)
        exchange, details = store.exchange(id), Details(shared)
        thread = [
            each for each in store.listed(exchange.session) if each.thread == exchange.thread_key or each.id == id
        ]
        earlier = thread[: [each.id for each in thread].index(id)]
        if comparable := [each for each in earlier if exchange.local or not each.local]:
            details.recall(store.exchange(comparable[-1].id))
        # The thread's first and last requests can decide what this one leaves unknown.
        witnesses = [store.exchange(each.id) for each in (thread[0], thread[-1])]
        detail = details.of(exchange, classify_all([exchange, *witnesses])[0])
        self._latest_shared = shared
        return {"detail": detail, **shared.as_json()}


def _selected(asked: Asked, since: Moment, until: Moment) -> Selection:
    """The project is one that the ledger has named, so it is no path to look up."""
    project = asked.get("project")
    return replace(Selection.parse(since, until), folders=(project,) if project else ())
