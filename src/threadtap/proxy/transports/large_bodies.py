"""Keeps the work on a large body from holding up the replies that are streaming meanwhile."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TypeVar

from threadtap.wire.limits import MIB

Result = TypeVar("Result")
LARGE_BYTES = 2 * MIB  # below this, a step takes less than about 20 ms


class LargeBodies:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    def one_at_a_time(self, size: int) -> AbstractAsyncContextManager[None]:
        """Parsing holds the interpreter even on another thread, so a dozen at once would add up to one long stall."""
        return self._lock if size > LARGE_BYTES else nullcontext()

    async def take_turn(self, step: Callable[[], None]) -> None:
        async with self._lock:
            await asyncio.to_thread(step)

    async def run(self, size: int, step: Callable[[], Result]) -> Result:
        return await asyncio.to_thread(step) if size > LARGE_BYTES else step()
