"""Full-text search: the index proposes parts, and their text decides."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass

from threadtap.errors import ThreadtapError
from threadtap.store.parts import PartReader
from threadtap.store.search_index import contains, index_query, searchable_text

INDEXED = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC"
EVERY_PART = "SELECT key FROM parts ORDER BY key DESC"
SIGHTINGS = """
    SELECT s.id, e.id, t.id, e.started_at FROM sightings g
    JOIN sessions s ON s.key = g.session JOIN exchanges e ON e.key = g.exchange JOIN threads t ON t.key = e.thread
    WHERE part = :part AND (:session IS NULL OR s.id = :session) ORDER BY g.session DESC"""


@dataclass(frozen=True, slots=True)
class Hit:
    """Where a session first held a text."""

    session: str
    exchange: str
    thread: str
    started_at: float
    text: str  # whole, with tokens masked


def find_hits(db: sqlite3.Connection, parts: PartReader, query: str, session: str | None, limit: int) -> list[Hit]:
    if not query.split():
        raise ThreadtapError("there is nothing to search for")
    hits: dict[tuple[str, str], Hit] = {}
    for hit in _hits(db, parts, query.encode(errors="replace").decode(), session):
        key = hit.session, hit.text
        if key not in hits and len(hits) >= limit:
            break
        hits[key] = hit  # a reply comes back as history: the earlier sighting wins
    return sorted(hits.values(), key=lambda hit: hit.started_at, reverse=True)


def _hits(db: sqlite3.Connection, parts: PartReader, query: str, session: str | None) -> Iterator[Hit]:
    terms = index_query(query)
    for (part,) in db.execute(INDEXED, (terms,)) if terms else db.execute(EVERY_PART):
        text = ""
        for session_id, exchange, thread, started_at in db.execute(SIGHTINGS, {"part": part, "session": session}):
            if not text and not contains(text := searchable_text(parts.skeleton(part)), query):
                break
            yield Hit(session_id, exchange, thread, started_at, text)
