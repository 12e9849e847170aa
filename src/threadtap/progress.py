"""Long loops say how far they are. Nothing shows unless the command line has asked for it, so the API stays quiet."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import TypeVar

Step = TypeVar("Step")
Advance = Callable[[], None]
Display = Callable[[str, int, bool], AbstractContextManager[Advance]]  # given a label, a total, and whether it is large
MANY_EXCHANGES = 500
# Other threads, such as the viewer's, start without one.
_display: ContextVar[Display | None] = ContextVar("display", default=None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    earlier = _display.get()
    _display.set(display)
    try:
        yield
    finally:
        _display.set(earlier)


def tracked(steps: Iterable[Step], label: str, total: int = 0, many: int = MANY_EXCHANGES) -> Iterator[Step]:
    """The steps as they are. `total` is for a generator. From `many` on, they are known to take a while.

    Of nested loops, only the outermost with several steps shows.
    """
    display, total = _display.get(), total or length_hint(steps)
    if display is None or total < 2:
        yield from steps
        return
    with shown_by(None), display(label, total, total >= many) as advance:
        for step in steps:
            yield step
            advance()
