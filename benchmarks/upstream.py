"""A server that answers at once. A request's `x-events` header says with how many events.

With `x-pause`, it waits that many seconds after each, as a model that is writing does.
"""

import asyncio
import sys

from aiohttp import web

from threadtap.wire.events import response_events
from threadtap.wire.items import message
from threadtap.wire.jsondata import to_json
from threadtap.wire.sse import encode_event

RESPONSE_ID = "resp_1"


def reply_of(count):
    first, *last = response_events(RESPONSE_ID, [message("assistant", "word " * count)])
    delta = {"type": "response.output_text.delta", "item_id": "msg_1", "output_index": 0, "delta": "word "}
    events = [first, *(delta | {"sequence_number": number} for number in range(count - 3)), *last]
    return [encode_event(event) for event in events], [to_json(event) for event in events]


REPLIES = {str(count): reply_of(count) for count in (20, 2000)}


async def handle(request):
    blocks, messages = REPLIES[request.headers["x-events"]]
    if request.method == "GET":
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(request)
        async for _ in socket:
            for text in messages:
                await socket.send_str(text)
        return socket
    await request.read()
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    pause = float(request.headers.get("x-pause", 0))
    for block in blocks:
        await response.write(block)
        if pause:
            await asyncio.sleep(pause)
    return response


if __name__ == "__main__":
    app = web.Application(client_max_size=1 << 30)
    app.router.add_route("*", "/{path:.*}", handle)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
