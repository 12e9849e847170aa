"""Waiting for events, not for time."""

import asyncio
import threading
import time


def eventually(look, seconds=60):
    """What `look` gives, as soon as that is true."""
    give_up = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
    return found


class Gate(threading.Event):
    """As a step's `gate`, holds the reply until it is set."""

    async def __call__(self):
        await asyncio.to_thread(self.wait, 120)
