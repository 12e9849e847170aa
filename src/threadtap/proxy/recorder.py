"""Keeps finished exchanges, on a thread of its own. A capture that fails only warns."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from threadtap.errors import cause_of, with_traceback
from threadtap.proxy.announcer import Announcer
from threadtap.proxy.in_flight import Draft
from threadtap.store.connection import default_home
from threadtap.store.database import Store
from threadtap.store.running import RunningList
from threadtap.translate.advice import mode_advice
from threadtap.wire.credentials import without_credentials
from threadtap.wire.exchange import Exchange, Sink, new_exchange_id, stated_session
from threadtap.wire.limits import MAX_BACKLOG_BYTES

# A short backlog keeps memory flat, and a killed proxy loses no more than it.
BUSY_BACKLOG = 16
LONGEST_PAUSE_SECONDS, PAUSE_STEP_SECONDS = 0.25, 0.002


@dataclass(frozen=True)
class AnnouncedSink:
    """A sink whose readers also want to know of the calls in flight."""

    sink: Sink
    running: RunningList

    def __call__(self, exchange: Exchange) -> None:
        self.sink(exchange)


class Recorder:
    def __init__(self, sink: Sink, notify: Callable[[str], None]) -> None:
        self._sink, self._notify = sink, notify
        self._backlog: queue.SimpleQueue[Draft | None] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only
        self._has_failed = False
        self._unnamed_session = new_exchange_id()
        self._announcer = Announcer(sink.running, self._unnamed_session) if isinstance(sink, AnnouncedSink) else None
        self._worker = threading.Thread(target=self._work, name="threadtap-recorder", daemon=True)
        self._worker.start()

    async def make_room(self) -> None:
        """Slows a flood of requests to the pace of the store, but never holds one for long."""
        give_up = time.monotonic() + LONGEST_PAUSE_SECONDS
        while self._backlog.qsize() > BUSY_BACKLOG and time.monotonic() < give_up:
            await asyncio.sleep(PAUSE_STEP_SECONDS)

    def begin(self, draft: Draft | None) -> None:
        """The call counts as in flight from now until it is stored."""
        if self._announcer and draft and draft.is_at_server:
            self._announcer.begin(draft)

    def add(self, draft: Draft) -> None:
        if self._bytes_in - self._bytes_out > MAX_BACKLOG_BYTES:
            self._warn("the store cannot keep up")
            self._retract(draft)
            return
        self._bytes_in += draft.size
        self._backlog.put(draft)

    def close(self) -> None:
        self._backlog.put(None)
        self._worker.join()
        if self._announcer:
            self._announcer.close()

    def _work(self) -> None:
        while self._record_next():
            pass

    def _record_next(self) -> bool:
        """A function of its own, so that no exchange stays alive while the thread waits."""
        if (draft := self._backlog.get()) is None:
            return False
        try:
            exchange = draft.exchange()
            if exchange.mode == "observe" and (advice := mode_advice(exchange.client.request.body)):
                self._notify(advice)
            session = stated_session(exchange.client.request) or self._unnamed_session
            self._sink(without_credentials(replace(exchange, session=session)))
        except Exception as error:
            self._warn(with_traceback(cause_of(error), error))
        self._bytes_out += draft.size
        self._retract(draft)
        return True

    def _retract(self, draft: Draft) -> None:
        if self._announcer:
            self._announcer.end(draft)

    def _warn(self, cause: str) -> None:
        if not self._has_failed:
            self._has_failed = True
            self._notify(f"some exchanges are not being kept, but Codex is not affected: {cause}")


@contextmanager
def keeping(keep: str, watch: Sink = lambda exchange: None) -> Iterator[Sink]:
    """The proxy's sink. `watch` sees every exchange, unredacted, even while the store fails."""
    redact: Callable[[Exchange], Exchange] | None = None
    if keep == "redacted":
        from threadtap.redaction import Redactor

        redact = Redactor().exchange
    store: Store | None = None

    def sink(exchange: Exchange) -> None:
        nonlocal store
        try:
            if keep != "nothing":
                # Opened here, so that a store that cannot be written warns instead of stopping Codex.
                store = store or stack.enter_context(Store.open(write=True))
                store.add(redact(exchange) if redact else exchange)
        finally:
            watch(exchange)

    with ExitStack() as stack:
        # The list of calls in flight holds real ids and names.
        yield AnnouncedSink(sink, RunningList(default_home())) if keep == "everything" else sink
