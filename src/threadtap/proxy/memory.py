"""How a process that parses megabytes of JSON all day gets its memory back."""

import contextlib
import ctypes
import gc
import sys
from collections.abc import Iterator

from threadtap.wire.limits import MIB

BYTES_BETWEEN_RELEASES = 64 * MIB  # of exchanges; each release makes the next requests fetch their pages anew
OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """JSON has no cycles, yet by default one large body sets off dozens of searches for them, each a stall."""
    usual = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class SpareMemory:
    """glibc keeps what a process frees wherever something still in use lies beyond it. Unasked, the proxy would stay
    at the size of its busiest minute."""

    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
        self._released_at = 0

    def release(self, bytes_so_far: int) -> None:
        """For an idle moment."""
        if bytes_so_far - self._released_at < BYTES_BETWEEN_RELEASES:
            return
        self._released_at = bytes_so_far
        gc.collect()
        if self._trim:
            self._trim(0)
