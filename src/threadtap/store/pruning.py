"""Removing whole sessions, so that nothing of them stays in the file, its log or its index."""

import sqlite3
from collections.abc import Iterable

SESSION_KEYS = "(SELECT key FROM temp.doomed)"
ORPHANS = "(SELECT key FROM parts WHERE key NOT IN (SELECT part FROM sightings))"
LISTED_ROWS = (
    f"DELETE FROM records WHERE exchange IN (SELECT key FROM exchanges WHERE session IN {SESSION_KEYS})",
    *(
        f"DELETE FROM {table} WHERE session IN {SESSION_KEYS}"
        for table in ("exchanges", "threads", "links", "sightings")
    ),
    f"DELETE FROM sessions WHERE key IN {SESSION_KEYS}",
    "DROP TABLE temp.doomed",
)
UNSEEN_PARTS = (
    # An index without content deletes a row by its terms, so they are read back from the index itself.
    "CREATE VIRTUAL TABLE temp.postings USING fts5vocab (main, words, instance)",
    f"""CREATE TEMP TABLE forgotten AS
        SELECT doc, group_concat(term, ' ') AS terms FROM temp.postings WHERE +doc IN {ORPHANS} GROUP BY doc""",
    "INSERT INTO words (words, rowid, text) SELECT 'delete', doc, terms FROM temp.forgotten ORDER BY doc",
    "INSERT INTO words (words) VALUES ('optimize')",
    f"DELETE FROM parts WHERE key IN {ORPHANS}",
    *(f"DROP TABLE temp.{table}" for table in ("postings", "forgotten")),
)


def remove_sessions(db: sqlite3.Connection, sessions: Iterable[str]) -> None:
    unlist_sessions(db, sessions)
    for statement in UNSEEN_PARTS:
        db.execute(statement)


def unlist_sessions(db: sqlite3.Connection, sessions: Iterable[str]) -> None:
    """The quick half, which leaves the sessions' parts for whoever needs them next, or for the next removal."""
    db.execute("PRAGMA secure_delete = ON")
    db.execute("CREATE TEMP TABLE doomed (key INTEGER PRIMARY KEY)")
    db.executemany("INSERT INTO temp.doomed SELECT key FROM sessions WHERE id = ?", [(id_,) for id_ in sessions])
    for statement in LISTED_ROWS:
        db.execute(statement)


def fold_log(db: sqlite3.Connection) -> bool:
    """Moves the write-ahead log into the file and empties it. False if a reader is in the way."""
    return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]


def used_bytes(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])
