"""Tells readers of the store which calls are in flight, on a thread of its own."""

import threading
import time

from threadtap.analysis.calls import folder_in
from threadtap.proxy.in_flight import Draft
from threadtap.store.running import RENEW_SECONDS, RunningCall, RunningList
from threadtap.wire.exchange import Exchange, Side, stated_session
from threadtap.wire.history import Item
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import as_objects

# Looking only this often keeps a flood of quick calls from costing a write each.
LOOK_SECONDS = 0.25
LARGEST_BODY_READ = 1 << 20  # past this, only the headers of a body that nothing else has parsed are read
OPENING_ITEMS = 16  # among which a thread's first request states its working directory


class Announcer:
    def __init__(self, running: RunningList, unnamed_session: str) -> None:
        self._running, self._unnamed_session = running, unnamed_session
        self._drafts: dict[str, Draft] = {}
        self._listed: dict[str, RunningCall] = {}
        self._listed_at = 0.0
        self._has_work, self._is_closed = threading.Event(), threading.Event()
        self._worker = threading.Thread(target=self._work, name="threadtap-announcer", daemon=True)
        self._worker.start()

    def begin(self, draft: Draft) -> None:
        self._drafts[draft.id] = draft
        self._has_work.set()

    def end(self, draft: Draft) -> None:
        self._drafts.pop(draft.id, None)

    def close(self) -> None:
        self._is_closed.set()
        self._has_work.set()
        self._worker.join()

    def _work(self) -> None:
        while not self._is_closed.wait(LOOK_SECONDS):
            self._has_work.clear()
            self._renew()
            if not self._listed and not self._is_closed.is_set():
                self._has_work.wait()
        self._running.write([])

    def _renew(self) -> None:
        drafts = {id: draft for id, draft in self._drafts.copy().items() if not draft.local}
        if drafts.keys() == self._listed.keys() and time.monotonic() - self._listed_at < RENEW_SECONDS:
            return
        self._listed = {id: self._listed.get(id) or self._describe(draft) for id, draft in drafts.items()}
        self._listed_at = time.monotonic()
        self._running.write(list(self._listed.values()))

    def _describe(self, draft: Draft) -> RunningCall:
        request = draft.read_request() if draft.size <= LARGEST_BODY_READ else draft.request
        session = stated_session(request) or self._unnamed_session
        exchange = Exchange(draft.id, session, draft.started_at, Side(request), transport=draft.transport)
        return RunningCall.of(exchange, folder_in(map(Item, as_objects(raw_input(request.body)[:OPENING_ITEMS]))))
