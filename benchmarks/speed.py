"""What the proxy adds to a model call, and to a delegation."""

import contextlib
import itertools
from statistics import median

import aiohttp

from benchmarks.contenders import CLAUDE_TAP, DIRECT, MITMDUMP, THREADTAP, started
from benchmarks.report import figures, target
from benchmarks.traffic import Conversation, compressed, open_socket, post, socket_turn

WARM_UP = 2
FIRST, LAST = 0, 1  # which event is timed
PROXIES = (MITMDUMP, CLAUDE_TAP, THREADTAP)
SOCKETS = (("WebSocket with permessage-deflate", True), ("WebSocket without it", False))


@contextlib.contextmanager
def every_way():
    with contextlib.ExitStack() as stack:
        upstream = stack.enter_context(started(DIRECT))
        proxies = {name: stack.enter_context(started(name, upstream.port)) for name in PROXIES}
        yield {DIRECT: upstream, **proxies}


async def compare(title, ways, rounds, prepare, measure):
    """Prints the medians, and gives those of the times. The ways take turns, so that a busy moment hits all alike."""
    times, cpu = {name: [] for name in ways}, {name: [] for name in ways}
    for _ in range(WARM_UP + rounds):
        request = prepare()
        for name, way in ways.items():
            before = way.cpu_seconds()
            times[name].append(await measure(way.port, request))
            way.settle()
            cpu[name].append(way.cpu_seconds() - before)
    taken = {name: 1000 * median(times[name][WARM_UP:]) for name in ways}
    figures(title, "ms", taken)
    print("- CPU ms, storing included:", ", ".join(f"{name} {1000 * median(cpu[name]):.1f}" for name in PROXIES))
    return taken


def against(taken, peer, most=1):
    target(f"times {peer}'s", taken[THREADTAP] / taken[peer], most)


async def on_open_sockets(title, ways, rounds, conversation, events, deflate, which):
    """Codex keeps one socket for a thread, and sends the whole history only in its first message."""

    async def measure(port, text):
        return (await socket_turn(sockets[port], text, events))[which]

    async with aiohttp.ClientSession() as client, contextlib.AsyncExitStack() as stack:
        sockets = {}
        for way in ways.values():
            sockets[way.port] = await stack.enter_async_context(open_socket(client, way.port, events, deflate))
            await measure(way.port, conversation.whole_message())
        return await compare(title, ways, rounds, conversation.next_message, measure)


async def socket_events():
    with every_way() as ways:
        for label, deflate in SOCKETS:
            title = f"A reply of 2,000 events, {label}"
            against(await on_open_sockets(title, ways, 11, Conversation(), 2000, deflate, LAST), CLAUDE_TAP)


async def socket_first_event():
    async def on_a_new_socket(port, text):
        async with open_socket(client, port, 20, deflate) as socket:
            return (await socket_turn(socket, text, 20))[FIRST]

    async with aiohttp.ClientSession() as client:
        with every_way() as ways:
            for label, deflate in SOCKETS:
                for size, in_words in ((1e5, "100 KB"), (1e6, "1 MB")):
                    title, thread = f"First event, next turn of {in_words}, {label}", Conversation(size).grow_to(size)
                    against(await on_open_sockets(title, ways, 21, thread, 20, deflate, FIRST), CLAUDE_TAP)
                title = f"First event, a whole history of 1 MB, {label}"
                against(await compare(title, ways, 7, thread.whole_message, on_a_new_socket), CLAUDE_TAP)


async def over_http(title, ways, rounds, prepare, events=20, which=FIRST):
    async def measure(port, data):
        return (await post(client, port, data, events))[which]

    async with aiohttp.ClientSession() as client:
        return await compare(title, ways, rounds, prepare, measure)


async def zstd_first_event():
    thread, seeds = Conversation().grow_to(1e6), itertools.count(1)
    with every_way() as ways:
        title = "First event, 1 MB in zstd"
        against(await over_http(title, ways, 31, lambda: compressed(thread.next_request())), CLAUDE_TAP)
        title = "First event, 1 MB in zstd, of a thread not seen before"
        await over_http(title, ways, 7, lambda: compressed(Conversation(next(seeds)).grow_to(1e6).next_request()))


async def first_event():
    with every_way() as ways:
        for label, size, rounds, most in (("100 KB", 1e5, 15, 1.4), ("1 MB", 1e6, 31, 1.4), ("10 MB", 1e7, 11, 1.5)):
            thread = Conversation(size).grow_to(size)
            taken = await over_http(f"First event, {label} uncompressed", ways, rounds, thread.next_request)
            against(taken, MITMDUMP, most)
            against(taken, CLAUDE_TAP)


async def sse_events():
    with every_way() as ways:
        taken = await over_http("A reply of 2,000 events, SSE", ways, 15, Conversation().next_request, 2000, LAST)
    against(taken, MITMDUMP, 1.15)
    against(taken, CLAUDE_TAP)
