"""What the proxy adds to a model call, and to a delegation."""

import contextlib
import tempfile
import time
from pathlib import Path
from statistics import median

import aiohttp

from benchmarks.contenders import CLAUDE_TAP, DIRECT, MITMDUMP, THREADTAP, started
from benchmarks.report import figures, target
from benchmarks.traffic import CODEX, Conversation, over_socket, post
from threadtap.lab.offline import OfflineCodex
from threadtap.lab.player import Player
from threadtap.lab.script import Scenario, run, say
from threadtap.lab.server import scripted_server

WARM_UP = 2
ROUND = """const { agent_id } = await tools.multi_agent_v1__spawn_agent({ message: "nap" });
text(await tools.multi_agent_v1__wait_agent({ targets: [agent_id], timeout_ms: 30000 }));"""


@contextlib.contextmanager
def every_way():
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(started(DIRECT))
        proxies = {
            name: stack.enter_context(started(name, upstream.port)) for name in (MITMDUMP, CLAUDE_TAP, THREADTAP)
        }
        yield {DIRECT: upstream, **proxies}


async def medians(ways, rounds, prepare, measure):
    """In milliseconds. The ways take turns, so that a busy moment of the machine hits all alike."""
    times = {name: [] for name in ways}
    for _ in range(WARM_UP + rounds):
        request = prepare()
        for name, way in ways.items():
            times[name].append(await measure(way.port, request))
            way.settle()
    return {name: 1000 * median(taken[WARM_UP:]) for name, taken in times.items()}


async def first_event():
    async def measure(port, data):
        return (await post(client, port, data))[0]

    async with aiohttp.ClientSession() as client:
        with every_way() as ways:
            for label, size, rounds, most in (
                ("100 KB", 1e5, 15, 1.4),
                ("1 MB", 1e6, 31, 1.4),
                ("10 MB", 1e7, 11, 1.5),
            ):
                taken = await medians(ways, rounds, Conversation(size).grow_to(size).next_request, measure)
                figures(f"Time to first event, {label}", "ms", taken)
                target("times mitmdump's", taken[THREADTAP] / taken[MITMDUMP], most)
                if size < 1e7:
                    target("times claude-tap's", taken[THREADTAP] / taken[CLAUDE_TAP], 1)


async def long_reply():
    async def over_sse(port, data):
        return (await post(client, port, data, 2000))[1]

    async def over_websocket(port, data):
        return await over_socket(client, port, conversation.body, 2000)

    async with aiohttp.ClientSession() as client:
        with every_way() as ways:
            for label, measure in (("SSE", over_sse), ("WebSocket", over_websocket)):
                taken = await medians(ways, 15, (conversation := Conversation()).next_request, measure)
                figures(f"A reply of 2,000 events, {label}", "ms", taken)
                target("times mitmdump's", taken[THREADTAP] / taken[MITMDUMP], 1.15)
                target("times claude-tap's (a stretch goal)", taken[THREADTAP] / taken[CLAUDE_TAP], 1)


def five_rounds(native, websocket):
    """Seconds, and model calls."""
    scenario = Scenario([*[run(ROUND)] * 5, say("done")], {"nap": [say("up", delay=1)]})
    with tempfile.TemporaryDirectory() as folder, scripted_server(Player(scenario)) as server:
        port = int(server.base_url.removesuffix("/v1").rpartition(":")[2])
        with contextlib.nullcontext() if native else started(THREADTAP, port) as proxy:
            codex = OfflineCodex(CODEX, Path(folder))
            codex.point_at(f"http://127.0.0.1:{proxy.port if proxy else port}/v1", websocket)
            command = codex.command(settings=[codex.v1_catalog()] * native)
            start = time.perf_counter()
            assert codex.run(command).said == ["done"]
            taken = time.perf_counter() - start
    return taken, sum(each.client.request.body.get("generate") is not False for each in server.exchanges)


async def delegation():
    for label, websocket in (("HTTP", False), ("WebSocket", True)):
        runs = [[five_rounds(native, websocket) for native in (True, False)] for _ in range(3)]
        (native, calls), (ours, our_calls) = (sorted(each)[1] for each in zip(*runs, strict=True))
        figures(
            f"Five spawn-and-wait rounds in Codex, {label}", "ms", {"native V1": native * 1e3, THREADTAP: ours * 1e3}
        )
        target("times native V1's", ours / native, 1.15)
        target("extra model calls", our_calls - calls, 0)
