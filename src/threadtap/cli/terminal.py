"""Everything that commands print goes through here, so that captured text cannot steer the terminal."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import orjson

from threadtap.text import inert

if TYPE_CHECKING:
    from threadtap.sources import Batches, SourceReader

FEWEST_FILES_FOR_A_BAR = 10


def say(text: str = "", *, stderr: bool = False) -> None:
    print(inert(text), file=sys.stderr if stderr else sys.stdout, flush=True)


def warn(text: str) -> None:
    say(f"threadtap: {text}", stderr=True)


def say_json_lines(records: Iterable[object]) -> None:
    for record in records:
        say(orjson.dumps(record).decode())


def source_reader() -> "SourceReader":
    """One that shows its warnings and its progress on stderr."""
    from threadtap.sources import SourceReader

    return SourceReader(warn, _with_progress_bar)


def _with_progress_bar(batches: "Batches", total: int) -> "Batches":
    if total < FEWEST_FILES_FOR_A_BAR or not sys.stderr.isatty():
        return batches
    from rich.console import Console
    from rich.progress import track

    return track(batches, "Reading", total=total, console=Console(stderr=True), transient=True)
