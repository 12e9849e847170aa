"""The CPU that a recording proxy takes for a call, beside that of release 0.1, which had no ledger and no brake."""

import contextlib
import itertools
from statistics import median

import aiohttp

from benchmarks.contenders import DIRECT, RELEASED, THREADTAP, started
from benchmarks.report import figures, target
from benchmarks.traffic import Conversation, open_socket, post, socket_turn

ROUNDS, WARM_UP = 101, 3
CALLS = (("100 KB", 1e5, 20), ("1 MB", 1e6, 20), ("100 KB with 2,000 events", 1e5, 2000))


async def recording():
    """With no log, as the service runs. A log line costs the release more, which would flatter the comparison."""
    with contextlib.ExitStack() as stack:
        port = stack.enter_context(started(DIRECT)).port
        proxies = {name: stack.enter_context(started(name, port, ["--quiet"])) for name in (RELEASED, THREADTAP)}
        seeds = itertools.count()
        async with aiohttp.ClientSession() as client:
            for label, size, events in CALLS:
                for measure in (over_http, over_sockets):
                    await measure(label, proxies, client, Conversation(next(seeds)).grow_to(size), events)


async def over_http(label, proxies, client, thread, events):
    await compare(f"{label}, HTTP", proxies, thread.next_request, lambda port, data: post(client, port, data, events))


async def over_sockets(label, proxies, client, thread, events):
    async def send(port, text):
        await socket_turn(sockets[port], text, events)

    async with contextlib.AsyncExitStack() as stack:
        sockets = {}
        for proxy in proxies.values():
            sockets[proxy.port] = await stack.enter_async_context(open_socket(client, proxy.port, events, deflate=True))
            await send(proxy.port, thread.whole_message())
        await compare(f"{label}, WebSocket", proxies, thread.next_message, send)


async def compare(title, proxies, prepare, send):
    """Each call is charged until its proxy is idle again, and so with all of its storing."""
    seconds = {name: [] for name in proxies}
    for _ in range(WARM_UP + ROUNDS):
        request = prepare()
        for name, proxy in proxies.items():
            before = proxy.cpu_seconds()
            await send(proxy.port, request)
            proxy.settle()
            seconds[name].append(proxy.cpu_seconds() - before)
    taken = {name: 1000 * median(each[WARM_UP:]) for name, each in seconds.items()}
    figures(f"CPU for a call of {title}", "ms", taken)
    target("times the release's", taken[THREADTAP] / taken[RELEASED], 1.1)
