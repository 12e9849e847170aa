"""Keeps finished exchanges, on a thread of its own. A capture that fails only warns."""

import asyncio
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from threadtap.codex.config import codex_home
from threadtap.codex.secret_files import SecretFiles
from threadtap.errors import cause_of, with_traceback
from threadtap.folders import data_folder
from threadtap.formats.live_rollouts import LiveRollouts
from threadtap.log import QUIET_SECONDS, log
from threadtap.proxy.announcer import Announcer
from threadtap.proxy.in_flight import Draft
from threadtap.proxy.memory import SpareMemory
from threadtap.store.live import LiveStore, LossNote
from threadtap.store.running import RunningList
from threadtap.text import counted
from threadtap.translate.advice import mode_advice
from threadtap.wire.credentials import SecretsNote
from threadtap.wire.exchange import Exchange, Sink, new_exchange_id, stated_session
from threadtap.wire.limits import MAX_BACKLOG_BYTES
from threadtap.wire.withholding import CaptureCleaner

# A short backlog keeps memory flat, and a killed proxy loses no more than it.
BUSY_BACKLOG = 16
LONGEST_PAUSE_SECONDS, PAUSE_STEP_SECONDS = 0.25, 0.002
MOST_WARNINGS = 5  # within QUIET_SECONDS: a disk that is nearly full fails for every other exchange


@dataclass(frozen=True)
class StoreSink:
    """A sink that ends in the store, beside which the recorder also lists its calls in flight and its losses."""

    sink: Sink
    store: LiveStore
    running: RunningList | None

    def __call__(self, exchange: Exchange) -> None:
        self.sink(exchange)


class LossCount:
    """Warns as each spell of losses begins, again for as long as it lasts, and at the end."""

    def __init__(self, note: LossNote | None) -> None:
        self._note = note
        self._count = self._noted = 0
        self._is_in_spell = False
        self._warned_at = deque([-math.inf] * MOST_WARNINGS, MOST_WARNINGS)
        self._lock = threading.Lock()

    def add(self, cause: str) -> None:
        with self._lock:
            self._count += 1
            self._write_note()
            is_due = time.monotonic() - self._warned_at[-1 if self._is_in_spell else 0] >= QUIET_SECONDS
            self._is_in_spell = True
            if is_due:
                self._warned_at.append(time.monotonic())
                # The count also keeps the log from dropping this as a repeat.
                lost = f"{self._count:,} so far"
                log.warning(f"some exchanges are not being kept ({lost}), but Codex is not affected: {cause}")

    def end_spell(self) -> None:
        with self._lock:
            self._is_in_spell = False
            self._write_note()

    def close(self) -> None:
        self.end_spell()
        if self._count:
            log.warning(f"in all, {counted(self._count, 'exchange')} could not be stored")

    def _write_note(self) -> None:
        """A folder that could not be written may be writable later."""
        if self._note and self._noted != self._count and self._note.write(self._count):
            self._noted = self._count


class Recorder:
    def __init__(self, sink: Sink, secrets: SecretFiles | None = None) -> None:
        self._sink = sink
        self._secrets, self._cleaner = secrets or SecretFiles(), CaptureCleaner()
        self._backlog: queue.SimpleQueue[Draft | None] = queue.SimpleQueue()
        self._bytes_in = self._bytes_out = 0  # each is written by one thread only
        self._rollouts = LiveRollouts(codex_home())
        self._unnamed_session = new_exchange_id()
        self._store = sink.store if isinstance(sink, StoreSink) else None
        running = sink.running if isinstance(sink, StoreSink) else None
        self._announcer = Announcer(running, self._unnamed_session) if running else None
        self._losses = LossCount(LossNote() if self._store else None)
        self._worker = threading.Thread(target=self._work, name="threadtap-recorder", daemon=True)
        self._worker.start()

    async def make_room(self) -> None:
        """Slows a flood of requests to the pace of the store, but never holds one for long."""
        if self._store and self._store.is_locked_out:
            return
        give_up = time.monotonic() + LONGEST_PAUSE_SECONDS
        while self._backlog.qsize() > BUSY_BACKLOG and time.monotonic() < give_up:
            await asyncio.sleep(PAUSE_STEP_SECONDS)

    def begin(self, draft: Draft | None) -> None:
        """The call counts as in flight from now until it is stored."""
        self._secrets.all()  # Codex may have renewed this login by the time that the call is stored
        if self._announcer and draft and draft.is_at_server:
            self._announcer.begin(draft)

    def add(self, draft: Draft) -> None:
        if self._bytes_in - self._bytes_out > MAX_BACKLOG_BYTES:
            self._losses.add("the store cannot keep up")
            self._retract(draft)
            return
        self._bytes_in += draft.size
        self._backlog.put(draft)

    def close(self) -> None:
        self._backlog.put(None)
        if self._store:
            self._store.hurry()
        self._worker.join()
        if self._announcer:
            self._announcer.close()
        self._losses.close()

    def _work(self) -> None:
        spare = SpareMemory()
        while self._record_next():
            if self._backlog.empty():
                spare.release(self._bytes_out)

    def _record_next(self) -> bool:
        """A function of its own, so that no exchange stays alive while the thread waits."""
        if (draft := self._backlog.get()) is None:
            return False
        try:
            self._record(self._rollouts.with_actions(draft.exchange()))
            self._losses.end_spell()
        except Exception as error:
            self._losses.add(with_traceback(cause_of(error), error))
        self._bytes_out += draft.size
        self._retract(draft)
        return True

    def _record(self, exchange: Exchange) -> None:
        request = exchange.client.request
        if exchange.mode == "observe" and (advice := mode_advice(request.body)):
            log.warning(advice)
        named = replace(exchange, session=stated_session(request) or self._unnamed_session)
        cleaned = self._cleaner.clean(named, self._secrets.all())
        self._warn_of_sent_keys(cleaned)
        self._sink(cleaned)

    def _warn_of_sent_keys(self, exchange: Exchange) -> None:
        sent = SecretsNote.of(exchange).sent
        if sent and (keys := sorted(set(sent) & set(self._secrets.route_keys().values()))):
            log.warning(f"an agent has read {', '.join(keys)}, and in the mode {exchange.mode} the server got that")

    def _retract(self, draft: Draft) -> None:
        if self._announcer:
            self._announcer.end(draft)


@contextmanager
def keeping(keep: str, watch: Sink = lambda exchange: None) -> Iterator[Sink]:
    """The proxy's sink. `watch` sees every exchange, unredacted, even while the store fails."""
    if keep == "nothing":
        yield watch
        return
    redact: Callable[[Exchange], Exchange] | None = None
    if keep == "redacted":
        from threadtap.redaction import redact_for_the_store

        redact = redact_for_the_store

    def sink(exchange: Exchange) -> None:
        try:
            store.add(redact(exchange) if redact else exchange)
        finally:
            watch(exchange)

    with closing(LiveStore()) as store:
        # The list of calls in flight holds real ids and names.
        yield StoreSink(sink, store, None if redact else RunningList(data_folder()))
