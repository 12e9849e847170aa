"""Histories as a chain of links, so that a request costs only its new items.

A link is its parent's history plus a few items. It is found by the digest of that whole history.
"""

import hashlib
import sqlite3
from typing import Any

import orjson

from threadtap.store.connection import row_of
from threadtap.store.parts import DIGEST_BYTES, PartReader, PartWriter

MOST_ITEMS_IN_A_LINK = 32  # what a history that changes near its end has to repeat
MOST_CACHED_HISTORIES = 256


def add_history(db: sqlite3.Connection, parts: PartWriter, session: int, items: list[Any]) -> tuple[int | None, int]:
    """The link that stands for `items`, and how many of them the session's chain already had."""
    lines = [orjson.dumps(item, option=orjson.OPT_APPEND_NEWLINE) for item in items]
    for first in dict.fromkeys((max(0, len(items) - MOST_ITEMS_IN_A_LINK), 0)):
        digests = _prefix_digests(session, lines, first)
        link, known = _longest_stored(db, digests)
        if link:
            break
    new_keys = parts.add_items(items[known:])
    for start in range(0, len(new_keys), MOST_ITEMS_IN_A_LINK):
        keys = new_keys[start : start + MOST_ITEMS_IN_A_LINK]
        link = db.execute(
            "INSERT INTO links (digest, session, parent, items) VALUES (?, ?, ?, ?)",
            (digests[known + start + len(keys)], session, link, orjson.dumps(keys).decode()),
        ).lastrowid
    return link, known


def _prefix_digests(session: int, lines: list[bytes], first: int) -> dict[int, bytes]:
    """By length, for each prefix longer than `first`. The bulk is hashed in one call, off the interpreter lock."""
    state = hashlib.sha256(b"".join([b"%d\n" % session, *lines[:first]]))
    digests = {}
    for length, line in enumerate(lines[first:], first + 1):
        state.update(line)
        digests[length] = state.digest()[:DIGEST_BYTES]
    return digests


def _longest_stored(db: sqlite3.Connection, digests: dict[int, bytes]) -> tuple[int | None, int]:
    for end in range(max(digests, default=0), min(digests, default=1) - 1, -MOST_ITEMS_IN_A_LINK):
        lengths = {digests[n]: n for n in range(end - MOST_ITEMS_IN_A_LINK + 1, end + 1) if n in digests}
        query = f"SELECT key, digest FROM links WHERE digest IN ({', '.join('?' * len(lengths))})"
        if found := [(lengths[digest], link) for link, digest in db.execute(query, list(lengths))]:
            length, link = max(found)
            return link, length
    return None, 0


class HistoryReader:
    def __init__(self, db: sqlite3.Connection, parts: PartReader) -> None:
        self._db, self._parts = db, parts
        self._recent: dict[int, list[Any]] = {}

    def items(self, link: int) -> list[Any]:
        runs, at = [], link
        while at and at not in self._recent:
            at, keys = row_of(self._db, "SELECT parent, items FROM links WHERE key = ?", at)
            runs.append(orjson.loads(keys))
        items = self._recent.get(at, []) + [self._parts.value(key) for run in reversed(runs) for key in run]
        self._recent[link] = items
        if len(self._recent) > MOST_CACHED_HISTORIES:
            del self._recent[next(iter(self._recent))]
        return items
