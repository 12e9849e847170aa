"""The ledger's file, and how it keeps up with the store.

It is a file of its own, which no proxy writes. So recording costs nothing more, and a proxy of any release can go on
filling the store. Whoever opens the ledger first compares each session's mark with the store's, and derives again the
sessions that differ. A ledger that is damaged, or was made by other rules, is made anew. Where it cannot be written,
as on a full disk, it is made in memory.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Self

from threadtap.analysis.session import Session
from threadtap.errors import ThreadtapError
from threadtap.ledger import words
from threadtap.ledger.rows import RULES, TABLES, read_stored, remove_session, write_session
from threadtap.log import log
from threadtap.progress import tracked
from threadtap.store.database import IN_MEMORY, Store

FILE_NAME = "ledger.sqlite"
LOCK_WAIT_SECONDS = 60  # another reader may be writing a long session
MANY_SESSIONS = 50


class Ledger:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @classmethod
    def of(cls, sessions: Iterable[Session]) -> Self:
        """In memory, for sessions that are not in the store."""
        ledger = cls(_connect(":memory:"))
        with ledger._writing():
            for session in (session for session in sessions if session.calls or session.in_flight):
                write_session(ledger.db, session)
        return ledger

    @classmethod
    def open(cls, store: Store) -> Self:
        """Up to date with the store."""
        path = store.path.with_name(FILE_NAME)
        for _ in range(2 if store.path != IN_MEMORY and store.path.exists() else 0):
            try:
                return cls._updated(_connect(path), store)
            except (sqlite3.OperationalError, OSError):
                break
            except sqlite3.DatabaseError:
                _delete(path)
        return cls._updated(_connect(":memory:"), store)

    @classmethod
    def _updated(cls, db: sqlite3.Connection, store: Store) -> Self:
        try:
            (ledger := cls(db)).update(store)
        except BaseException:
            db.close()
            raise
        return ledger

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, sqlite3.DatabaseError) and (path := self.discard()):
            raise ThreadtapError(f"the ledger {path} could not be read ({error}); the next command makes it anew")
        self.db.close()

    def discard(self) -> str:
        """For one that turned out to be damaged. Returns its path, which is empty if it was in memory."""
        path = _path_of(self.db)
        self.db.close()
        if path:
            _delete(Path(path))
        return path

    def update(self, store: Store, read: Callable[[str], Session] | None = None) -> None:
        """A reader that stays up can give its own way to `read` a session, which has kept the earlier exchanges."""
        marks = store.marks()
        known = dict(self.db.execute("SELECT id, mark FROM sessions"))
        self._forget(known.keys() - marks.keys(), store)
        for id in tracked([id for id in marks if known.get(id) != marks[id]], "Counting", many=MANY_SESSIONS):
            try:
                session = read(id) if read else read_stored(store, id)
                if session.calls or session.in_flight:  # else it has just been pruned
                    with self._writing():
                        write_session(self.db, session, marks[id])
            except ThreadtapError as error:
                log.warning(f"session {id} is left out: {error}")

    def _forget(self, sessions: set[str], store: Store) -> None:
        if not sessions:
            return
        with self._writing():
            for id in sessions:
                remove_session(self.db, id)
            self.db.execute("DELETE FROM models WHERE key NOT IN (SELECT model FROM calls)")
        words.forget_pruned(store)
        self._scrub()

    def _scrub(self) -> None:
        """A deleted row's bytes can linger in the file and in its log."""
        self.db.execute("VACUUM")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield


def forget_pruned() -> None:
    """Removes from the disk all that was derived from sessions that the default store no longer has."""
    with Store.open() as store:
        words.forget_pruned(store)
        if not (path := store.path.with_name(FILE_NAME)).exists():
            return
        try:
            with closing(_connect(path)) as db:
                ledger = Ledger(db)
                pruned = {id for (id,) in db.execute("SELECT id FROM sessions")} - store.marks().keys()
                ledger._forget(pruned, store) if pruned else ledger._scrub()
        except (sqlite3.Error, OSError):
            _delete(path)


def _connect(path: Path | str) -> sqlite3.Connection:
    if isinstance(path, Path):
        path.touch(mode=0o600)
    db = sqlite3.connect(path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        db.execute("PRAGMA synchronous = NORMAL")
        if db.execute("PRAGMA user_version").fetchone() != (RULES,):
            _make_tables(db)
    except BaseException:
        db.close()
        raise
    return db


def _make_tables(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.OperationalError):  # another reader is making this switch, for which SQLite does not wait
        db.execute("PRAGMA journal_mode = WAL")
    db.execute("PRAGMA secure_delete = ON")
    db.execute("BEGIN IMMEDIATE")
    with db:
        if db.execute("PRAGMA user_version").fetchone() == (RULES,):
            return
        for (table,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            db.execute(f'DROP TABLE "{table}"')
        for statement in (*TABLES.split(";"), f"PRAGMA user_version = {RULES}"):
            db.execute(statement)


def _path_of(db: sqlite3.Connection) -> str:
    return str(db.execute("PRAGMA database_list").fetchone()[2])


def _delete(path: Path) -> None:
    with suppress(OSError):
        for ending in ("-wal", "-shm", ""):
            Path(f"{path}{ending}").unlink(missing_ok=True)
