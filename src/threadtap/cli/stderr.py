"""A standard error for commands that stay up. Nobody may be reading it, and that must not hold them."""

import io
import os
import queue
import select
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any

from threadtap.text import counted

MOST_WAITING_WRITES = 2_000
LAST_WORDS_SECONDS = 2.0


@contextmanager
def never_blocking() -> Iterator[None]:
    """Within it, whatever any thread prints on stderr returns at once and cannot fail."""
    real = sys.stderr  # None after `2>&-`
    writer = _BackgroundWriter(real.fileno() if real else os.open(os.devnull, os.O_WRONLY))
    text = io.TextIOWrapper(writer, real.encoding if real else "utf-8", "backslashreplace", line_buffering=True)
    try:
        with redirect_stderr(text):
            yield
    finally:
        text.flush()
        writer.finish()


class _BackgroundWriter(io.BytesIO):
    """Writes to the descriptor itself: a thread stuck in `sys.stderr` holds a lock that Python needs to exit."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._waiting: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._dropped_lines = 0
        self._thread = threading.Thread(target=self._work, name="threadtap-stderr", daemon=True)
        self._thread.start()

    def write(self, data: Any) -> int:
        if self._waiting.qsize() >= MOST_WAITING_WRITES:
            self._dropped_lines += data.count(b"\n")
        else:
            self._report_dropped()
            self._waiting.put(data)
        return len(data)

    def finish(self) -> None:
        self._report_dropped()
        self._waiting.put(None)
        self._thread.join(LAST_WORDS_SECONDS)

    def _report_dropped(self) -> None:
        if dropped := self._dropped_lines:
            self._dropped_lines = 0
            self._waiting.put(f"threadtap: left out {counted(dropped, 'line')} while nobody read this\n".encode())

    def _work(self) -> None:
        for data in iter(self._waiting.get, None):
            with suppress(OSError):  # a closed pipe or terminal, or a log on a full disk
                self._write_whole(data)

    def _write_whole(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # a program that shares the descriptor has made it non-blocking
                select.select([], [self._descriptor], [])
