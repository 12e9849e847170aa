"""The mitmproxy addon.

It picks out the Responses traffic and hands each HTTP request, or each WebSocket, to an adapter. Both adapters ask
one pipeline what to do with a whole request: forward it, perhaps rewritten, or answer it locally. Then they ask the
brake whether it may leave. They collect what passes in a draft, which a recorder turns into an exchange on another
thread. All other traffic passes untouched.

The embedded proxy and the scripts in `addons/` use this same class.
"""

from collections.abc import Callable

from mitmproxy import http
from mitmproxy.proxy.mode_specs import ReverseMode

from threadtap.brake.checking import Brake
from threadtap.proxy.braking import Braking
from threadtap.proxy.failsafe import STOPPED, fail_closed
from threadtap.proxy.gate import refusal_of_web_page
from threadtap.proxy.in_flight import Draft
from threadtap.proxy.internals import NewConnection, Shortcut, keeps_flows, socket_to_server, take_shortcut
from threadtap.proxy.keepalive import keep_alive
from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.recorder import Recorder
from threadtap.proxy.transports.bodies import BodyParser, LargeBodies
from threadtap.proxy.transports.http import HttpCall
from threadtap.proxy.transports.websocket import MATTERS, SocketCalls
from threadtap.wire.addresses import endpoint_of


class Relay:
    name = "threadtap"

    def __init__(self, pipeline: Pipeline, recorder: Recorder | None, brake: Brake, *, is_guest: bool = False) -> None:
        """A guest runs in a stock mitmproxy, whose other addons must see every WebSocket message too."""
        self.pipeline, self.recorder = pipeline, recorder
        self.is_watched: Callable[[http.Request], bool] = lambda request: True
        self._braking, self._is_guest = Braking(brake), is_guest
        self._parser, self._large_bodies = BodyParser(), LargeBodies()
        self._calls: dict[str, HttpCall] = {}
        self._sockets: dict[str, SocketCalls] = {}
        fail_closed(self)

    def server_connected(self, new: NewConnection) -> None:
        """Also a connection to the user's own proxy, or one that is only tunnelled."""
        if sock := socket_to_server(new):
            keep_alive(sock)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if isinstance(flow.client_conn.proxy_mode, ReverseMode):
            flow.response = flow.response or refusal_of_web_page(flow.request)
        if (router := self.pipeline.router) and "upgrade" in flow.request.headers and self._is_responses(flow.request):
            flow.response = flow.response or router.refusal_of_upgrade(flow.request)

    async def request(self, flow: http.HTTPFlow) -> None:
        if flow.response or flow.request.method != "POST" or not self._is_responses(flow.request):
            return
        if self.recorder:
            await self.recorder.make_room()

        def record(draft: Draft) -> None:
            self._calls.pop(flow.id, None)  # the brake can end a call before mitmproxy does
            self._record(draft)

        call = self._calls[flow.id] = HttpCall(
            flow, self.pipeline, self._braking, self._parser, self._large_bodies, record
        )
        await call.request()
        if self.recorder:
            self.recorder.begin(call.draft)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.response and (call := self._calls.get(flow.id)):
            call.response_headers(flow.response)

    def response(self, flow: http.HTTPFlow) -> None:
        if call := self._calls.pop(flow.id, None):
            call.end()

    def error(self, flow: http.HTTPFlow) -> None:
        if flow.error and (call := self._calls.pop(flow.id, None)):
            call.end(flow.error.msg)

    def websocket_start(self, flow: http.HTTPFlow) -> None:
        if not self._is_responses(flow.request):
            return
        socket = self._sockets[flow.id] = SocketCalls(flow, self.pipeline, self._braking, self._record)

        def passes(messages: list[bytes]) -> bool:
            return STOPPED not in flow.metadata and socket.passes(messages)

        if not self._is_guest:
            take_shortcut(flow, Shortcut(self.websocket_message, MATTERS.search, passes))

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket is None:
            return
        message = flow.websocket.messages[-1]
        if not (self._is_guest and keeps_flows()):
            del flow.websocket.messages[:-1]  # the addons after this one read the last
        if (socket := self._sockets.get(flow.id)) and not message.injected:
            (socket.from_client if message.from_client else socket.from_server)(message)
        if socket and self.recorder and message.from_client:  # an injected one was held in a pause
            self.recorder.begin(socket.draft)

    async def threadtap_step(self, step: Callable[[], None]) -> None:
        await self._large_bodies.take_turn(step)

    def websocket_end(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and (socket := self._sockets.pop(flow.id, None)):
            closer = "Codex" if flow.websocket.closed_by_client else "the server"
            socket.end(f"{closer} closed the socket with code {flow.websocket.close_code}")

    def done(self) -> None:
        self.end_calls()
        self._braking.close()
        if self.recorder:
            self.recorder.close()

    def end_calls(self) -> None:
        for unfinished in (self._calls, self._sockets):
            while unfinished:
                unfinished.popitem()[1].end("the proxy stopped")

    def _is_responses(self, request: http.Request) -> bool:
        return bool(endpoint_of(request.path)) and self.is_watched(request)

    def _record(self, draft: Draft) -> None:
        """The brake comes first: once the recorder's thread is at work, each system call waits for the interpreter."""
        try:
            self._braking.settle(draft)
        finally:
            if self.recorder and not draft.is_held:  # one that ends in a pause never left, and Codex sends it again
                self.recorder.add(draft)
