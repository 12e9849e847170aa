"""An exchange's record: a head with everything that is not a part or a history, then the replies' deltas.

Heads hardly change from one request to the next, so each is compressed against its base, the thread's previous one.

An exchange is also listed in the tables of sessions, threads and exchanges. Those have columns for summaries that only
release 0.1 reads. They are left blank, since the ledger has that job now.
"""

import sqlite3
from itertools import groupby
from typing import Any

import orjson
from cachetools import LRUCache

from threadtap.store.connection import row_of
from threadtap.store.history import HistoryReader, HistoryWriter
from threadtap.store.parts import DICTIONARY, JsonPath, Part, PartReader, PartWriter, without_parts
from threadtap.wire.compression import zstd
from threadtap.wire.exchange import Exchange
from threadtap.wire.exchange_json import SIDES, exchange_from_json, exchange_to_json
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.phrases import TITLE_PROMPT
from threadtap.wire.usage import LARGEST_COUNT, is_mere_delta

LONGEST_BASE_CHAIN = 32  # how many heads a reader may have to open to reach one
BASE_BYTES = 64 << 10  # how much of a head serves as a base; part of the format
MOST_CACHED_BASES = 64
Run = tuple[int, tuple[str, ...], list[Any]]  # of deltas: its position in the stream, field names, a column for each

ADD_SESSION = """
    INSERT INTO sessions (id, started_at, updated_at, mode, origin, redacted, model, title)
    VALUES (:session, :started_at, :started_at, :mode, :origin, 0, '', :title)
    ON CONFLICT (id) DO UPDATE SET updated_at = max(updated_at, :started_at), title = iif(title = '', :title, title)"""
ADD_THREAD = "INSERT INTO threads (session, id, parent) VALUES (?, ?, ?) ON CONFLICT (session, id) DO NOTHING"
# The columns are those of `schema.py`. Each exchange is a `landmark`, so that release 0.1 skips none in a tree.
ADD_EXCHANGE = """
    INSERT INTO exchanges VALUES (
        NULL, :id, :session_key, :thread_key, 1, :started_at, '', '', :transport, :local, 0, NULL, :duration_ms, '',
        0, 0, 0, 0
    )"""


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.parts = PartReader(db)
        self._histories = HistoryReader(db, self.parts)
        self._history_writer = HistoryWriter(db)
        self._bases: LRUCache[int, bytes] = LRUCache(MOST_CACHED_BASES)

    def add(self, exchange: Exchange) -> bool:
        """False if its id is already stored."""
        if self.has(exchange.id):
            return False
        turn, row = exchange.turn, _listed_fields(exchange)
        self._db.execute(ADD_SESSION, row)
        (session,) = self._db.execute("SELECT key FROM sessions WHERE id = ?", (exchange.session,)).fetchone()
        self._db.execute(ADD_THREAD, (session, turn.thread_id, turn.parent_thread_id))
        query = "SELECT key, latest, exchanges FROM threads WHERE session = ? AND id = ?"
        thread, latest, earlier = self._db.execute(query, (session, turn.thread_id)).fetchone()
        key = self._db.execute(ADD_EXCHANGE, row | {"session_key": session, "thread_key": thread}).lastrowid
        assert key is not None
        self._db.execute("UPDATE threads SET latest = ?, exchanges = exchanges + 1 WHERE key = ?", (key, thread))
        base = latest if earlier % LONGEST_BASE_CHAIN else None
        self._write(exchange, key, session, base, is_first=not earlier)
        return True

    def has(self, id: str) -> bool:
        return self._db.execute("SELECT 1 FROM exchanges WHERE id = ?", (id,)).fetchone() is not None

    def _write(self, exchange: Exchange, key: int, session: int, base: int | None, *, is_first: bool) -> None:
        parts, encoded = PartWriter(self._db, session, key), exchange_to_json(exchange)
        holes: list[tuple[JsonPath, Part]] = []
        links, deltas = {}, {}
        for name in filter(encoded.get, SIDES):
            request, reply = encoded[name]["request"], encoded[name]["reply"]
            items = (request["body"] or {}).get("input")
            if items and isinstance(items, list):
                links[name] = self._history_writer.add(parts, session, items, is_first=is_first)
                request["body"] = {**request["body"], "input": None}
            reply["events"], deltas[name] = split_deltas(reply["events"])
        skeleton = without_parts(encoded, [], holes)
        head = orjson.dumps([skeleton, parts.add_holes(holes), links])
        data = zstd.compress(head + orjson.dumps(deltas), zstd_dict=self._dictionary(base))
        self._db.execute("INSERT INTO records VALUES (?, ?, ?, ?)", (key, base, len(head), data))
        self._bases[key] = head[:BASE_BYTES]

    def exchange(self, key: int, *, deltas: bool) -> Exchange:
        head, tail = self._read(key, whole=deltas)
        skeleton, holes, links = orjson.loads(head)
        encoded = self.parts.fill(skeleton, holes)
        for name, link in links.items():
            encoded[name]["request"]["body"]["input"] = self._histories.items(link)
        for name, runs in orjson.loads(tail or b"{}").items():
            reply = encoded[name]["reply"]
            reply["events"] = join_deltas(reply["events"], runs)
        return exchange_from_json(encoded)

    def _read(self, key: int, *, whole: bool) -> tuple[bytes, bytes]:
        query = "SELECT base, head_bytes, data FROM records WHERE exchange = ?"
        base, size, data = row_of(self._db, query, key)
        record = zstd.ZstdDecompressor(self._dictionary(base)).decompress(data, -1 if whole else size)
        self._bases[key] = record[: min(size, BASE_BYTES)]
        return record[:size], record[size:]

    def _dictionary(self, base: int | None) -> Any:
        if base is None:
            return DICTIONARY
        head = self._bases.get(base) or self._read(base, whole=False)[0][:BASE_BYTES]
        return zstd.ZstdDict(head, is_raw=True).as_prefix


def _listed_fields(exchange: Exchange) -> JsonObject:
    copied = ("id", "session", "started_at", "mode", "origin", "transport", "local")
    duration = exchange.duration_ms
    return {
        **{name: getattr(exchange, name) for name in copied},
        "title": TITLE_PROMPT if exchange.makes_title else "",  # marks the hidden session that names another
        "duration_ms": round(duration) if duration and 0 < duration < LARGEST_COUNT else None,
    }


def split_deltas(events: list[JsonObject]) -> tuple[list[JsonObject], list[Run]]:
    """Deltas are most of a stream, and most readers skip them. As columns they also compress better."""
    others: list[JsonObject] = []
    runs: list[Run] = []
    position = 0
    for names, alike in groupby(events, key=tuple):
        group = list(alike)
        if is_mere_delta(names):
            runs.append((position, names, list(zip(*map(dict.values, group), strict=True))))
        else:
            others += group
        position += len(group)
    return others, runs


def join_deltas(others: list[JsonObject], runs: list[Run]) -> list[JsonObject]:
    events = list(others)
    for position, names, columns in runs:
        events[position:position] = [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    return events
