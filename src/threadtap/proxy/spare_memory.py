"""Gives freed memory back to the system after a burst of large requests.

glibc keeps what a process frees wherever something still in use lies beyond it. Unasked, a proxy that runs all day
would stay at the size of its busiest minute.
"""

import ctypes
import sys

from threadtap.wire.limits import MIB

BYTES_BETWEEN_RELEASES = 64 * MIB  # of exchanges; each release makes the next requests fetch their pages anew


class SpareMemory:
    def __init__(self) -> None:
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None
        self._released_at = 0

    def release(self, bytes_so_far: int) -> None:
        """For an idle moment."""
        if self._trim and bytes_so_far - self._released_at >= BYTES_BETWEEN_RELEASES:
            self._released_at = bytes_so_far
            self._trim(0)
