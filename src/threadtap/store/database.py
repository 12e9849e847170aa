"""The store of captures: one SQLite file that several proxies and readers can share."""

import heapq
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from threadtap.errors import ThreadtapError
from threadtap.progress import tracked
from threadtap.store import connection
from threadtap.store.pruning import unlist_sessions
from threadtap.store.records import Records
from threadtap.store.running import read_running
from threadtap.wire.exchange import Exchange
from threadtap.wire.phrases import TITLE_PROMPT

MOST_CANDIDATES_SHOWN = 5
IN_MEMORY = Path(":memory:")
IN_SESSION = "FROM sessions s JOIN exchanges e ON e.session = s.key WHERE s.id = :session"
AFTER = f"""
    SELECT e.key {IN_SESSION} AND e.key > coalesce((SELECT key FROM exchanges WHERE id = :after), 0)
    ORDER BY 1 LIMIT :limit"""
LISTED = (
    f"SELECT e.id, (SELECT id FROM threads WHERE key = e.thread), transport, local, e.key {IN_SESSION} ORDER BY e.key"
)
IS_TITLE = "instr(s.title, :title) = 1"
BY_PREFIX = f"""
    SELECT {IS_TITLE}, id, NULL FROM sessions s WHERE id BETWEEN :prefix AND :prefix || char(0x10FFFF)
    UNION ALL SELECT {IS_TITLE}, s.id, e.id FROM exchanges e JOIN sessions s ON s.key = e.session
    WHERE e.id BETWEEN :prefix AND :prefix || char(0x10FFFF) ORDER BY 1 LIMIT {MOST_CANDIDATES_SHOWN + 1}"""
SESSIONS = f"""
    SELECT s.id, updated_at, origin, {IS_TITLE}, (SELECT sum(exchanges) FROM threads WHERE session = s.key)
    FROM sessions s ORDER BY updated_at DESC, key DESC LIMIT :limit"""
WITH_THREAD = "SELECT id FROM sessions WHERE key IN (SELECT session FROM threads WHERE id = :thread)"
# An exchange's key is never used again in one store, and its id tells two stores apart.
MARKS = """
    SELECT s.id, e.key || ' ' || e.id FROM sessions s
    JOIN exchanges e ON e.key = (SELECT max(key) FROM exchanges WHERE session = s.key) ORDER BY s.key"""


class StoredSession(NamedTuple):
    id: str
    updated_at: float  # when its latest exchange began
    origin: str
    is_title: bool
    exchanges: int


class ListedExchange(NamedTuple):
    id: str
    thread: str
    transport: str
    local: bool
    key: int  # another one once its session has been written again


class Resolved(NamedTuple):
    session: str
    exchange: str | None  # None: the prefix named the session


class Store:
    """Any thread may call it. Every fault, such as a full disk or a lock, is a ThreadtapError."""

    def __init__(self, path: Path, db: sqlite3.Connection | None, *, write: bool) -> None:
        self.path = path
        self._awaits_file = db is None
        self._db = db or connection.connect_in_memory()
        self._records = Records(self._db)
        self._write = write
        self._lock = threading.RLock()

    @classmethod
    def open(cls, home: Path | None = None, write: bool = False) -> Self:
        """A reader creates nothing: it sees an empty store until a writer has made one."""
        path = home / connection.FILE_NAME if home else connection.store_path()
        with connection.explained(path):
            return cls(path, connection.connect_writer(path) if write else connection.connect_reader(path), write=write)

    @classmethod
    def in_memory(cls, exchanges: Iterable[Exchange] = ()) -> Self:
        """Holds a file's exchanges for a reader that wants a store."""
        store = cls(IN_MEMORY, connection.connect_in_memory(), write=True)
        store.add_all(exchanges)
        return store

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            if self._write:
                with suppress(sqlite3.Error):  # the log is folded in by the next writer otherwise
                    connection.fold_log(self._db)
            self._db.close()

    def add(self, exchange: Exchange) -> bool:
        """False if its id is already stored. The caller has removed the credentials."""
        return self.add_all([exchange]) == 1

    def add_all(self, exchanges: Iterable[Exchange]) -> int:
        """All or none; returns how many were new."""
        with self._writing():
            return self._add(exchanges)

    def insert(self, session: str, exchanges: Iterable[Exchange], instead_of: Collection[str] = ()) -> int:
        """Puts them among a session's own by their time, and returns how many exchanges it has gained.

        Records are compressed against earlier ones, so the whole session is written again. It is also read under the
        write lock, since a proxy may be adding to it.
        """
        with self._writing():
            stored = self._open_records(AFTER, {"session": session, "after": None, "limit": -1}, deltas=True)
            kept = [exchange for exchange in stored if exchange.id not in instead_of]
            unlist_sessions(self._db, [session])
            self._records = Records(self._db)
            return self._add(heapq.merge(kept, exchanges, key=lambda exchange: exchange.started_at)) - len(stored)

    def _add(self, exchanges: Iterable[Exchange]) -> int:
        try:
            return sum(map(self._records.add, tracked(exchanges, "Indexing")))
        except (orjson.JSONEncodeError, RecursionError, UnicodeError) as error:
            raise ThreadtapError(f"an exchange cannot be stored: {error}") from None

    def sessions(self, limit: int = -1) -> list[StoredSession]:
        """The latest first."""
        with self._reading():
            return list(map(StoredSession._make, self._db.execute(SESSIONS, {"limit": limit, "title": TITLE_PROMPT})))

    def sessions_with(self, thread: str) -> set[str]:
        """No index serves this, so it looks at every thread."""
        with self._reading():
            return {id for (id,) in self._db.execute(WITH_THREAD, {"thread": thread})}

    def marks(self) -> dict[str, str]:
        """For each session, a text that changes whenever its exchanges or its calls in flight do."""
        in_flight = self.in_flight()
        with self._reading():
            marks = dict(self._db.execute(MARKS))
        for exchange in in_flight:
            marks[exchange.session] = f"{marks.get(exchange.session, '')} {exchange.id}"
        return marks

    def listed(self, session: str) -> list[ListedExchange]:
        """Its exchanges in order, without opening one."""
        with self._reading():
            return list(map(ListedExchange._make, self._db.execute(LISTED, {"session": session})))

    def in_flight(self, session: str | None = None) -> list[Exchange]:
        """The calls that a proxy is still waiting for, the oldest first. Their session may not be stored yet."""
        calls = [] if self.path == IN_MEMORY else read_running(self.path.parent)
        with self._reading():
            calls = [call for call in calls if not self._records.has(call.id)]
        return [call.exchange() for call in calls if session in (None, call.session)]

    def exchanges(
        self, session: str, after: str | None = None, *, deltas: bool = True, limit: int = -1
    ) -> list[Exchange]:
        """In the order they were stored, past the one whose id is `after`. Equal items are one object."""
        return self._load(AFTER, {"session": session, "after": after, "limit": limit}, deltas=deltas)

    def exchange(self, id: str, *, deltas: bool = True) -> Exchange:
        found = self._load("SELECT key FROM exchanges WHERE id = :id", {"id": id}, deltas=deltas)
        if not found:
            raise ThreadtapError(f"no exchange {id} is stored")
        return found[0]

    def resolve(self, prefix: str) -> Resolved | None:
        """The session or exchange whose id starts so. Several are an error.

        The hidden session that names another begins at the same moment, and so with the same digits. It counts only
        where nothing else fits, or by its whole id.
        """
        prefix = prefix.encode(errors="replace").decode()
        with self._reading():
            for spelling in (prefix, prefix.lower()):
                if rows := self._db.execute(BY_PREFIX, {"prefix": spelling, "title": TITLE_PROMPT}).fetchall():
                    break
        rows = rows or [(False, each.session, None) for each in self.in_flight() if each.session.startswith(prefix)]
        found = {
            exchange or session: Resolved(session, exchange)
            for is_title, session, exchange in rows
            if is_title == rows[0][0] or (exchange or session) == prefix
        }
        if prefix in found:
            return found[prefix]
        if len(found) < 2:
            return next(iter(found.values()), None)
        more = " and more" if len(found) > MOST_CANDIDATES_SHOWN else ""
        raise ThreadtapError(f"{prefix!r} starts several ids: {', '.join(list(found)[:MOST_CANDIDATES_SHOWN])}{more}")

    def _load(self, query: str, parameters: dict[str, object], *, deltas: bool) -> list[Exchange]:
        with self._reading():
            return self._open_records(query, parameters, deltas=deltas)

    def _open_records(self, query: str, parameters: dict[str, object], *, deltas: bool) -> list[Exchange]:
        """Within a transaction of either kind."""
        if self._records.parts.is_full:
            self._records = Records(self._db)
        keys = self._db.execute(query, parameters).fetchall()
        return [self._records.exchange(key, deltas=deltas) for (key,) in tracked(keys, "Reading")]

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with self._lock, connection.explained(self.path):
            if self._awaits_file and (db := connection.connect_reader(self.path)):
                self._db.close()
                self._db, self._records, self._awaits_file = db, Records(db), False
            with connection.transaction(self._db):
                yield

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self._write:
            raise ThreadtapError(f"the store {self.path} was opened for reading")
        with self._lock, connection.explained(self.path):
            try:
                with connection.transaction(self._db, write=True):
                    connection.has_tables(self._db, self.path)  # a newer threadtap may have upgraded it meanwhile
                    yield
            except BaseException:
                self._records = Records(self._db)  # its keys were rolled back
                raise
