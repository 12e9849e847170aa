"""Many large threads at once, as when a team of agents is resumed."""

import asyncio
import contextlib
import itertools
import time

import aiohttp

from benchmarks.contenders import CLAUDE_TAP, DIRECT, THREADTAP, started
from benchmarks.report import figures, target
from benchmarks.traffic import Conversation, call, compressed, open_socket, post, socket_turn
from threadtap.store.database import Store

MB = 1e6
THREADS, SIZE, TURNS = 12, 10 * MB, 2
TICK_SECONDS = 0.01
IDLE_SECONDS = 3
LONGEST_WAIT_SECONDS = 200


async def listen(client, port, request, arrivals):
    """Another thread's reply, which a model writes at an even pace."""
    while True:
        async with client.post(**call(port, 2000, **{"x-pause": str(TICK_SECONDS)}), data=request) as reply:
            async for _ in reply.content.iter_any():
                arrivals.append(time.perf_counter())


async def watch_memory(process, samples):
    while True:
        samples.append(process.memory_info().rss / MB)
        await asyncio.sleep(0.05)


async def until_stored(home, sessions):
    give_up = time.perf_counter() + LONGEST_WAIT_SECONDS
    with Store.open(home) as store:
        while sum(each.exchanges for each in store.sessions() if each.id in sessions) < THREADS * TURNS:
            assert time.perf_counter() < give_up, "some exchanges were never stored"
            await asyncio.sleep(0.1)


async def over_http(client, port, turns):
    for data in turns:
        await post(client, port, data)


async def over_a_socket(client, port, turns):
    async with open_socket(client, port, 20, deflate=True) as socket:
        for text in turns:
            await socket_turn(socket, text, 20)


async def crowded(name, proxy, requests, talk):
    arrivals, memory = [], []
    async with aiohttp.ClientSession() as client:
        listening = asyncio.create_task(listen(client, proxy.port, Conversation(-1).next_request(), arrivals))
        watching = asyncio.create_task(watch_memory(proxy.process, memory))
        while not arrivals:
            await asyncio.sleep(TICK_SECONDS)
        start, cpu_before = time.perf_counter(), proxy.cpu_seconds()
        await asyncio.gather(*(talk(client, proxy.port, turns) for turns in requests.values()))
        answered = time.perf_counter()
        if name == THREADTAP:
            await until_stored(proxy.home, requests)
        stored = time.perf_counter()
        await asyncio.sleep(IDLE_SECONDS)
        listening.cancel()
        watching.cancel()
    result = {
        "s until all are answered": answered - start,
        "ms of the longest stall": 1000 * max(later - earlier for earlier, later in itertools.pairwise(arrivals)),
    }
    if name != DIRECT:
        result |= {
            "s of CPU": proxy.cpu_seconds() - cpu_before,
            "MB at the peak": max(memory),
            "MB once idle": memory[-1],
        }
    if name == THREADTAP:
        result["s until the store has them"] = stored - answered
    return result


async def compare(title, names, talk, turns_of):
    threads = (Conversation(100 + seed).grow_to(SIZE) for seed in range(THREADS))
    requests, results = {thread.session: turns_of(thread) for thread in threads}, {}
    with started(DIRECT) as upstream:
        for name in names:
            with contextlib.nullcontext(upstream) if name == DIRECT else started(name, upstream.port) as proxy:
                results[name] = await crowded(name, proxy, requests, talk)
    for unit in results[THREADTAP]:
        figures(title, unit, {name: result[unit] for name, result in results.items() if unit in result})
    for unit, most in (("MB once idle", 400), ("ms of the longest stall", 1000), ("s until the store has them", 10)):
        target(unit, results[THREADTAP][unit], most)


async def large_threads():
    def turns_of(thread):
        return [compressed(thread.next_request()) for _ in range(TURNS)]

    await compare("12 threads of 10 MB in zstd", (DIRECT, CLAUDE_TAP, THREADTAP), over_http, turns_of)


async def large_sockets():
    """Without claude-tap, which takes no message over 4 MiB."""

    def turns_of(thread):
        return [thread.whole_message(), *(thread.next_message() for _ in range(TURNS - 1))]

    await compare("12 threads of 10 MB on WebSockets", (DIRECT, THREADTAP), over_a_socket, turns_of)
