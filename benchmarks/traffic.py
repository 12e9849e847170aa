"""Requests that open as the real Codex's do, and a client that times them."""

import base64
import functools
import random
import string
import time
import uuid
from pathlib import Path

import aiohttp
import orjson
from codex_cli_bin import bundled_codex_path

from threadtap.lab.demo import rehearse
from threadtap.lab.offline import KEY, V2_MODEL

CODEX = Path(bundled_codex_path())
WORDS = ["".join(random.Random(n).choices(string.ascii_lowercase, k=3 + n % 6)) for n in range(3000)]


@functools.cache
def opening():
    return rehearse(CODEX, V2_MODEL, "observe", print).exchanges[0].client.request.body


class Conversation:
    """Each turn adds 3 KB: sealed reasoning, which does not compress, a script and its output."""

    def __init__(self, seed=0):
        self._random = random.Random(seed)
        session = str(uuid.UUID(int=self._random.getrandbits(128)))
        turn = {"session_id": session, "thread_id": session, "turn_id": session, "request_kind": "turn"}
        metadata = {"x-codex-turn-metadata": orjson.dumps(turn).decode()}
        self.body = opening() | {"input": list(opening()["input"]), "client_metadata": metadata}
        self._size = len(orjson.dumps(self.body))

    def grow_to(self, size):
        while self._size < size:
            self._add_turn()
        return self

    def next_request(self):
        self._add_turn()
        return orjson.dumps(self.body)

    def _add_turn(self):
        name = self._random.randbytes(12).hex()
        sealed = "gAAAAAB" + base64.urlsafe_b64encode(self._random.randbytes(600)).decode()
        script, output = (" ".join(self._random.choices(WORDS, k=count)) for count in (30, 280))
        items = [
            {"type": "reasoning", "id": f"rs_{name}", "summary": [], "encrypted_content": sealed},
            {"type": "custom_tool_call", "id": f"ctc_{name}", "call_id": name, "name": "exec", "input": script},
            {"type": "custom_tool_call_output", "call_id": name, "output": output},
        ]
        self.body["input"] += items
        self._size += len(orjson.dumps(items))


def _call(port, events):
    headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json", "x-events": str(events)}
    return {"url": f"http://127.0.0.1:{port}/v1/responses", "headers": headers}


async def post(client, port, data, events=20):
    """Seconds to the first event, and to the last."""
    start = time.perf_counter()
    async with client.post(**_call(port, events), data=aiohttp.BytesPayload(data)) as reply:
        received = await reply.content.readany()
        first = time.perf_counter()
        received += await reply.content.read()
        last = time.perf_counter()
    assert received.count(b"data:") == events, received[:300]
    return first - start, last - start


async def over_socket(client, port, body, events):
    """Seconds to the last event."""
    text = orjson.dumps(body | {"type": "response.create"}).decode()
    async with client.ws_connect(**_call(port, events)) as socket:
        start = time.perf_counter()
        await socket.send_str(text)
        for _ in range(events):
            last = await socket.receive_str()
        assert "response.completed" in last
        return time.perf_counter() - start
