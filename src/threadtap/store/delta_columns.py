"""A reply's delta events, set apart as columns: they are most of a stream, and most readers skip them."""

from itertools import groupby
from typing import Any

from threadtap.wire.jsondata import JsonObject

Run = tuple[int, tuple[str, ...], list[Any]]  # position in the stream, field names, a column for each name


def split_deltas(events: list[JsonObject]) -> tuple[list[JsonObject], list[Run]]:
    others: list[JsonObject] = []
    runs: list[Run] = []
    position = 0
    for names, alike in groupby(events, key=tuple):
        group = list(alike)
        if "delta" in names:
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
