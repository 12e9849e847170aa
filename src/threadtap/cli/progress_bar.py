"""The bar that long reads and exports show on a terminal. It leaves no trace."""

import math
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadtap.progress import Advance

PATIENCE_SECONDS = 1.0


@contextmanager
def progress_bar(label: str, total: int, is_large: bool) -> Iterator[Advance]:
    """Small jobs get one only once they prove slow, so a quick command neither flickers nor loads Rich."""
    is_watched = sys.stderr is not None and sys.stderr.isatty()
    due = time.monotonic() + (0 if is_large else PATIENCE_SECONDS) if is_watched else math.inf
    done = 0
    advance_bar: Advance | None = None

    def advance() -> None:
        nonlocal done, advance_bar
        done += 1
        if advance_bar:
            advance_bar()
        elif time.monotonic() >= due:
            advance_bar = stack.enter_context(_drawn(label, total, done))

    with ExitStack() as stack:
        yield advance


@contextmanager
def _drawn(label: str, total: int, done: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=total, completed=done)
        yield lambda: bar.advance(task)
