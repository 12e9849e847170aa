"""Parts: the items, tool lists and long strings, each stored once however often it is sent.

A part, like an exchange's head, is the JSON `[skeleton, holes]`. Each hole `[path, key]` names the part that belongs
where the skeleton has a null. So a reply's text is the same part in every event that repeats it, and in the history.
"""

import hashlib
import sqlite3
from typing import Any

import orjson

from threadtap.store.connection import row_of
from threadtap.store.schema import PRIMER
from threadtap.store.search_index import index_text, is_sealed, searchable_text
from threadtap.wire.compression import zstd
from threadtap.wire.events import ITEM_DONE

JsonPath = list[str | int]
Holes = list[tuple[JsonPath, int]]

DIGEST_BYTES = 12
LONG_STRING = 160
WHOLE_KEYS = ("tools", "error")  # resent unchanged, or worth finding however short
INLINE_KEYS = ("headers", "client_metadata", "stated")  # a little different each time, which compression handles best
MAX_CACHED_BYTES = 256 << 20
DICTIONARY = zstd.ZstdDict(PRIMER, is_raw=True)


class PartWriter:
    """Stores the parts of one exchange, and notes them as seen in its session."""

    def __init__(self, db: sqlite3.Connection, session: int, exchange: int) -> None:
        self._db, self._session, self._exchange = db, session, exchange
        self._keys: dict[bytes, int] = {}

    def add_item(self, item: object) -> int:
        holes: Holes = []
        return self._add(self.hollow(item, [], holes), holes, searchable=True)

    def add_whole(self, value: object, *, searchable: bool = True) -> int:
        return self._add(value, [], searchable=searchable)

    def hollow(self, value: object, path: JsonPath, holes: Holes) -> object:
        """A copy of `value` without its parts, whose places are appended to `holes`."""
        name = path[-1] if path else None
        if (isinstance(value, str) and len(value) >= LONG_STRING) or (name in WHOLE_KEYS and value):
            holes.append((path, self.add_whole(value, searchable=not is_sealed(name, value))))
            return None
        if isinstance(value, list):
            return [self.hollow(member, [*path, index], holes) for index, member in enumerate(value)]
        if not isinstance(value, dict) or name in INLINE_KEYS:
            return value
        if value.get("type") == ITEM_DONE and value.get("item"):
            holes.append(([*path, "item"], self.add_item(value["item"])))
            return {**value, "item": None}
        return {key: self.hollow(member, [*path, key], holes) if member else member for key, member in value.items()}

    def _add(self, skeleton: object, holes: Holes, *, searchable: bool) -> int:
        encoded = orjson.dumps([skeleton, holes])
        if encoded not in self._keys:
            digest = hashlib.sha256(encoded).digest()[:DIGEST_BYTES]
            found = self._db.execute("SELECT key FROM parts WHERE digest = ?", (digest,)).fetchone()
            key = found[0] if found else self._insert(digest, encoded, searchable_text(skeleton) if searchable else "")
            self._db.execute("INSERT OR IGNORE INTO sightings VALUES (?, ?, ?)", (key, self._session, self._exchange))
            self._keys[encoded] = key
        return self._keys[encoded]

    def _insert(self, digest: bytes, encoded: bytes, text: str) -> int:
        data = zstd.compress(encoded, zstd_dict=DICTIONARY)
        key = self._db.execute("INSERT INTO parts (digest, data) VALUES (?, ?)", (digest, data)).lastrowid or 0
        if text:
            self._db.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", (key, index_text(text)))
        return key


class PartReader:
    """Gives the same object each time that a part is asked for."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._values: dict[int, Any] = {}
        self._cached_bytes = 0

    @property
    def is_full(self) -> bool:
        return self._cached_bytes > MAX_CACHED_BYTES

    def value(self, key: int) -> Any:
        if key not in self._values:
            encoded = self._encoded(key)
            self._values[key] = self.fill(*orjson.loads(encoded))
            self._cached_bytes += len(encoded)
        return self._values[key]

    def skeleton(self, key: int) -> Any:
        return orjson.loads(self._encoded(key))[0]

    def fill(self, skeleton: Any, holes: Holes) -> Any:
        root = [skeleton]
        for path, key in holes:
            holder: Any = root
            *steps, last = 0, *path
            for step in steps:
                holder = holder[step]
            holder[last] = self.value(key)
        return root[0]

    def _encoded(self, key: int) -> bytes:
        (data,) = row_of(self._db, "SELECT data FROM parts WHERE key = ?", key)
        return zstd.ZstdDecompressor(DICTIONARY).decompress(data)
