"""A loopback server inside the proxy, from which mitmproxy fetches the reply to a routed request.

mitmproxy can stream only what a server sends it, and has nothing but a bare 502 for a server that is down. So a routed
flow is pointed here, and the provider is called by a client of our own, which none of Codex's headers can reach.
The server does nothing for a request without a ticket, and a ticket is good once.
"""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable

from aiohttp import web
from mitmproxy import connection, http

from threadtap.wire.addresses import LOOPBACK

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class Gateway:
    def __init__(self) -> None:
        self._port = 0
        self._waiting: dict[str, Handler] = {}  # by ticket

    @contextlib.asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        # When Codex hangs up, so does mitmproxy. That cancels the handler, which lets go of the provider.
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        listener = await asyncio.get_running_loop().create_server(server, LOOPBACK, 0)
        self._port = listener.sockets[0].getsockname()[1]
        try:
            yield
        finally:
            listener.close()

    def divert(self, flow: http.HTTPFlow, handler: Handler) -> str:
        """Returns the ticket."""
        ticket = f"/{secrets.token_urlsafe()}"
        self._waiting[ticket] = handler
        url = f"http://{LOOPBACK}:{self._port}{ticket}"
        flow.request = http.Request.make("POST", url, headers=http.Headers(host=LOOPBACK))
        # A connection of its own, so that it does not go by way of the upstream's proxy.
        flow.server_conn = connection.Server(address=(LOOPBACK, self._port))
        return ticket

    def withdraw(self, ticket: str) -> None:
        self._waiting.pop(ticket, None)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        handler = self._waiting.pop(request.path, None)
        return await handler(request) if handler else web.Response(status=404)
