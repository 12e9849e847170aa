"""Many rows in few statements."""

import sqlite3
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

Value = TypeVar("Value")
# A connection keeps each statement that it has seen, with its last values. So statements come in few lengths.
ROWS_IN_A_STATEMENT = 32


def batches(values: Sequence[Value], length: int) -> Iterator[Sequence[Value]]:
    return (values[start : start + length] for start in range(0, len(values), length))


def insert_rows(db: sqlite3.Connection, target: str, rows: Sequence[tuple[object, ...]]) -> None:
    for batch in batches(rows, ROWS_IN_A_STATEMENT):
        row = f"({', '.join('?' * len(batch[0]))})"
        if len(batch) == ROWS_IN_A_STATEMENT:
            db.execute(f"INSERT {target} VALUES {', '.join([row] * len(batch))}", list(chain.from_iterable(batch)))
        else:
            db.executemany(f"INSERT {target} VALUES {row}", batch)


def select_among(db: sqlite3.Connection, query: str, values: Sequence[object]) -> Iterator[Any]:
    """The rows of a query that ends in a column, where that column has one of the values."""
    for batch in batches(values, ROWS_IN_A_STATEMENT):
        yield from db.execute(f"{query} IN ({', '.join('?' * len(batch))})", batch)
