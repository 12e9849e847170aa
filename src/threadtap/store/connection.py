"""Opening the SQLite file: owner-only, of a known format, and never created by a reader."""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import orjson

from threadtap.errors import ThreadtapError
from threadtap.folders import data_folder
from threadtap.store.schema import APPLICATION_ID, FORMAT_VERSION, PAGE_BYTES, TABLES
from threadtap.wire.compression import zstd

FILE_NAME = "captures.sqlite"
LOCK_WAIT_MS, BRIEF_WAIT_MS = 5_000, 20
WRITERS_TURN_SECONDS = 0.11  # a connection that waits for the lock tries again at least every 0.1 s
WRITER_SETTINGS = (
    "synchronous = NORMAL",
    "wal_autocheckpoint = 500",
    f"journal_size_limit = {1 << 20}",
    "secure_delete = ON",
)
CUT_OFF_MARK = b"threadtap prune is writing this store back from "  # starts the file until that is done
ADVICE = {
    sqlite3.SQLITE_BUSY: "another program holds its lock",
    sqlite3.SQLITE_FULL: "free some space, or see `threadtap prune`",
    sqlite3.SQLITE_IOERR: "if its disk is full, free some space, or see `threadtap prune`",
    sqlite3.SQLITE_READONLY: "make it writable, or set THREADTAP_HOME to another folder",
    sqlite3.SQLITE_NOTADB: "move it away, or set THREADTAP_HOME to another folder",
    sqlite3.SQLITE_CORRUPT: "move it away, or set THREADTAP_HOME to another folder",
}


def store_path() -> Path:
    return data_folder() / FILE_NAME


def error_code(error: BaseException | None) -> int:
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


def lacks_room(error: ThreadtapError) -> bool:
    """SQLite calls it an I/O error when it cannot make its index file, or a quota is reached."""
    cause = error.__cause__
    if isinstance(cause, OSError):
        return cause.errno in (errno.ENOSPC, errno.EDQUOT)
    return error_code(cause) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def is_locked(error: ThreadtapError) -> bool:
    return error_code(error.__cause__) == sqlite3.SQLITE_BUSY


def is_cut_off(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(CUT_OFF_MARK)) == CUT_OFF_MARK
    return False


def log_files(path: Path) -> tuple[Path, Path]:
    """SQLite's write-ahead log, and its index."""
    return Path(f"{path}-wal"), Path(f"{path}-shm")


def bytes_on_disk(path: Path) -> int:
    """With the log."""
    total = 0
    for each in (path, log_files(path)[0]):
        with suppress(OSError):
            total += each.stat().st_size
    return total


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        advice = ADVICE.get(error_code(error))
        if error_code(error) == sqlite3.SQLITE_NOTADB and is_cut_off(path):
            advice = "`threadtap prune` was cut off while it wrote the file: run it again"
        raise ThreadtapError(f"cannot use the store {path}: {error}" + (f"; {advice}" if advice else "")) from error
    except (zstd.ZstdError, orjson.JSONDecodeError) as error:
        raise ThreadtapError(f"cannot use the store {path}: it is damaged: {error}") from None


@contextmanager
def transaction(db: sqlite3.Connection, *, write: bool = False) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with db:
        yield


def fold_log(db: sqlite3.Connection, wait_ms: int = BRIEF_WAIT_MS) -> bool:
    """Moves the write-ahead log into the file and empties it. False if a reader is in the way."""
    usual = number_from(db, "PRAGMA busy_timeout")
    db.execute(f"PRAGMA busy_timeout = {wait_ms}")  # it keeps writers out while it waits
    try:
        return not number_from(db, "PRAGMA wal_checkpoint(TRUNCATE)")
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")


def apply_settings(db: sqlite3.Connection, *settings: str) -> None:
    for setting in settings:
        db.execute(f"PRAGMA {setting}")


def number_from(db: sqlite3.Connection, query: str) -> int:
    return int(db.execute(query).fetchone()[0])


def row_of(db: sqlite3.Connection, query: str, key: int) -> Any:
    """The row that another one points to."""
    if (row := db.execute(query, (key,)).fetchone()) is None:
        raise sqlite3.DatabaseError(f"it is damaged: row {key} is missing")
    return row


def connect_in_memory() -> sqlite3.Connection:
    db = _connect("file::memory:")
    _create_tables(db)
    return db


def connect_reader(path: Path) -> sqlite3.Connection | None:
    """None where nothing was stored yet."""
    if not path.exists():
        return None
    if log_files(path)[0].exists():
        access = "mode=ro"  # or closing would fold the log into a file whose format is not known yet
    elif os.access(path.parent, os.W_OK) and os.access(path, os.W_OK):
        access = "mode=rw"  # only such a connection removes the log files that reading makes
    else:
        access = "immutable=1"
    try:
        return _reader(path, access)
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_IOERR_SHMSIZE:
            raise
    # The disk has no room for the log's index. A connection that has the file to itself keeps that in memory.
    return _reader(path, "mode=rw", "locking_mode = EXCLUSIVE")


def _reader(path: Path, access: str, *settings: str) -> sqlite3.Connection | None:
    db = _connect(f"{path.absolute().as_uri()}?{access}")
    usable = False
    try:
        apply_settings(db, *settings)
        with transaction(db):
            usable = has_tables(db, path)
        db.execute("PRAGMA query_only = ON")
    finally:
        if not usable:
            db.close()
    return db if usable else None


def connect_writer(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(mode=0o600, exist_ok=False)  # SQLite gives the log files the same mode
    uri = f"{path.absolute().as_uri()}?mode=rw"
    if reader := connect_reader(path):
        reader.close()
    else:
        with closing(_connect(uri)) as db:
            _set_up(db, path)
    db = _connect(uri)
    try:
        apply_settings(db, *WRITER_SETTINGS)
    except sqlite3.Error:
        db.close()  # or its lock would stay for as long as anyone holds the error
        raise
    return db


def has_tables(db: sqlite3.Connection, path: Path) -> bool:
    """False for an empty database; an error for any but a store of a known format."""
    application, version, changes = db.execute(
        "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
    ).fetchone()
    if version > FORMAT_VERSION:
        raise ThreadtapError(
            f"the store {path} has format version {version}, newer than this threadtap's {FORMAT_VERSION}; "
            "upgrade threadtap, or set THREADTAP_HOME to another folder"
        )
    if changes and application != APPLICATION_ID:
        raise ThreadtapError(f"{path} is not a threadtap store; {ADVICE[sqlite3.SQLITE_NOTADB]}")
    return bool(changes)


def _connect(uri: str) -> sqlite3.Connection:
    return sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT_MS / 1000, isolation_level=None, check_same_thread=False)


def _set_up(db: sqlite3.Connection, path: Path) -> None:
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    # SQLite does not wait for the lock that this switch needs, and two proxies can start together.
    deadline = time.monotonic() + LOCK_WAIT_MS / 1000
    while True:
        try:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")  # lets a prune shrink the file without a rewrite
            db.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            if error_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
    with transaction(db, write=True):
        if not has_tables(db, path):
            _create_tables(db)


def _create_tables(db: sqlite3.Connection) -> None:
    for statement in TABLES:
        db.execute(statement)
