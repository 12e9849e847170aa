"""An exchange's record: a head with everything that is not a part or a history, then the replies' deltas.

Heads hardly change from one request to the next, so each is compressed against its base, the thread's previous one.
"""

import sqlite3
from typing import Any

import orjson

from threadtap.store.connection import row_of
from threadtap.store.delta_columns import join_deltas, split_deltas
from threadtap.store.history import HistoryReader, HistoryWriter
from threadtap.store.parts import DICTIONARY, JsonPath, Part, PartReader, PartWriter, hollow
from threadtap.wire.compression import zstd
from threadtap.wire.exchange import Exchange
from threadtap.wire.exchange_json import SIDES, exchange_from_json, exchange_to_json

LONGEST_BASE_CHAIN = 32  # how many heads a reader may have to open to reach one
BASE_BYTES = 64 << 10  # how much of a head serves as a base; part of the format
MOST_CACHED_BASES = 64


class Records:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self.parts = PartReader(db)
        self._histories = HistoryReader(db, self.parts)
        self._history_writer = HistoryWriter(db)
        self._bases: dict[int, bytes] = {}

    def add(self, exchange: Exchange, key: int, session: int, base: int | None, *, is_first: bool) -> list[Any]:
        """Returns the items that the client's history had gained."""
        parts, encoded = PartWriter(self._db, session, key), exchange_to_json(exchange)
        holes: list[tuple[JsonPath, Part]] = []
        links, deltas, gained = {}, {}, {}
        for name in filter(encoded.get, SIDES):
            request, reply = encoded[name]["request"], encoded[name]["reply"]
            items = (request["body"] or {}).get("input")
            if items and isinstance(items, list):
                links[name], known = self._history_writer.add(parts, session, items, is_first=is_first)
                request["body"], gained[name] = {**request["body"], "input": None}, items[known:]
            elif items and isinstance(items, str):  # a prompt is searchable however short
                holes.append(([name, "request", "body", "input"], Part(items)))
                request["body"] = {**request["body"], "input": None}
            reply["events"], deltas[name] = split_deltas(reply["events"])
            if reply["text"]:  # an error's text is searchable however short
                holes.append(([name, "reply", "text"], Part(reply["text"])))
                reply["text"] = None
        head = orjson.dumps([hollow(encoded, [], holes), parts.add_holes(holes), links])
        data = zstd.compress(head + orjson.dumps(deltas), zstd_dict=self._dictionary(base))
        self._db.execute("INSERT INTO records VALUES (?, ?, ?, ?)", (key, base, len(head), data))
        self._remember(key, head)
        return gained.get("client", [])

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
        self._remember(key, head := record[:size])
        return head, record[size:]

    def _dictionary(self, base: int | None) -> Any:
        if base is None:
            return DICTIONARY
        head = self._bases.get(base) or self._read(base, whole=False)[0][:BASE_BYTES]
        return zstd.ZstdDict(head, is_raw=True).as_prefix

    def _remember(self, key: int, head: bytes) -> None:
        self._bases[key] = head[:BASE_BYTES]
        if len(self._bases) > MOST_CACHED_BASES:
            del self._bases[next(iter(self._bases))]
