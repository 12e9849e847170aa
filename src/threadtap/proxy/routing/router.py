"""Decides which requests leave for a provider, and keeps the rest of a routed thread from the upstream.

Routed calls travel over HTTP. A WebSocket reaches the upstream with the thread's ids before it names any model, so the
upgrade of a thread that may be routed is refused with 426, on which Codex uses HTTP for that thread alone.
"""

import functools
from collections import deque
from collections.abc import Callable
from dataclasses import replace

from mitmproxy import http

from threadtap.codex.secret_files import SecretFiles
from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.providers.call import RoutedCall
from threadtap.providers.catalog import offer_text, with_offer
from threadtap.providers.failures import Code
from threadtap.providers.lowering import TRIGGER, Lowerer, RoutedRequest
from threadtap.providers.routes import Routes
from threadtap.proxy.failsafe import json_response
from threadtap.proxy.gate import FORBIDDEN_CODE
from threadtap.proxy.in_flight import Draft
from threadtap.proxy.peers import is_own_user
from threadtap.proxy.routing import Routed
from threadtap.proxy.routing.client import ProviderClient
from threadtap.proxy.routing.delivery import Delivery
from threadtap.proxy.routing.gateway import Gateway, Handler
from threadtap.translate.translator import Forward, Local
from threadtap.wire.addresses import COMPACT, endpoint_of
from threadtap.wire.events import error_body, socket_error
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.known_secrets import KnownSecrets
from threadtap.wire.metadata import TURN_METADATA, Turn, read_turn
from threadtap.wire.phrases import SPAWNED_KINDS
from threadtap.wire.tools import agent_surface, tool_lists
from threadtap.wire.withholding import Withholder

RECONNECT = "websocket_connection_limit_reached"  # the error on which Codex opens a new socket, and tries again
MOST_ROUTED_ROOTS = 1000
NOT_OWN_USER = "the system does not show its sender to be the user who runs threadtap"


class Router:
    def __init__(self, routes: Routes, client: ProviderClient, secrets: SecretFiles) -> None:
        self.routes, self.gateway = routes, Gateway()
        self._client, self._secrets = client, secrets
        self._lowerer = Lowerer()
        self._offer = offer_text(routes)
        self._routed_roots: deque[str] = deque(maxlen=MOST_ROUTED_ROOTS)
        self._keys = KnownSecrets(routes.credentials)
        self._withholder = Withholder("a route's provider", and_logins=True)

    def refusal_of_upgrade(self, request: http.Request) -> http.Response | None:
        turn = read_turn(None, request.headers.get(TURN_METADATA, ""))
        is_spawned = (turn.subagent_kind or request.headers.get("x-openai-subagent")) in SPAWNED_KINDS
        if is_spawned or (turn.thread_id or request.headers.get("thread-id")) in self._routed_roots:
            return json_response(426, error_body("threadtap routes this thread over HTTP", "upgrade_required"))
        return None

    def off_the_socket(self, turn: Turn) -> Local:
        """For a thread that was not spawned, such as a root whose user has chosen a route's model."""
        self._routed_roots.append(turn.thread_id)
        return Local([socket_error(error_body("threadtap routes this model over HTTP", RECONNECT))])

    def with_routes_on_offer(self, outcome: Forward, turn: Turn) -> Forward:
        """To an agent that can spawn. A V1 root may have its agent tools where no request shows them."""
        body, items = outcome.body, input_items(outcome.body)
        tools = [tool for _, tools in tool_lists(body) for tool in tools]
        is_root = not (turn.parent_thread_id or turn.subagent_kind)
        can_spawn = any(map(agent_surface, tools)) or (tools and is_root)
        offered = with_offer(items, self._offer) if can_spawn else items
        return outcome if offered is items else replace(outcome, body=body | {"input": offered})

    def send(self, flow: http.HTTPFlow, routed: Routed, draft: Draft) -> Callable[[], None]:
        """Has the flow answered by the provider, or refused. Returns what to call when the flow has ended."""
        route = routed.route
        if not is_own_user(flow.client_conn):
            return _refuse(flow, 403, f"refused a request for the route {route.name}: {NOT_OWN_USER}", FORBIDDEN_CODE)
        draft.routing = replace(route.routing, file=str(self.routes.path or ""))
        try:
            handler = self._handler(flow.request, routed, draft)
        except ThreadtapError as error:
            return _refuse(flow, 400, f"did not send a request on the route {route.name}: {error}", Code.REFUSED)
        return functools.partial(self.gateway.withdraw, self.gateway.divert(flow, handler))

    def _handler(self, request: http.Request, routed: Routed, draft: Draft) -> Handler:
        # Codex's metadata holds the installation id. It stays behind, and is nothing that an agent has read.
        body = {name: value for name, value in routed.body.items() if name != "client_metadata"}
        body = self._withholder.request(routed.turn.thread_id, body, self._secrets.all(), draft.request)
        is_compact = endpoint_of(request.path) == COMPACT
        if is_compact:
            body = body | {"input": [*input_items(body), {"type": TRIGGER}]}
        asked = RoutedRequest(routed.route, routed.turn, body, draft.request.body or {}, draft.size)
        delivery = Delivery(RoutedCall(asked, self._lowerer), draft, self._client, self._keys)
        if is_compact:
            return functools.partial(delivery.compacted, kept=_outlasting_compaction(draft.request.body))
        return functools.partial(delivery.stream, rewriter=routed.rewriter)


def _refuse(flow: http.HTTPFlow, status: int, message: str, code: str) -> Callable[[], None]:
    log.warning(message)
    flow.response = json_response(status, error_body(f"threadtap {message}", code))
    return lambda: None


def _outlasting_compaction(body: JsonObject | None) -> list[JsonObject]:
    return [item for item in input_items(body) if item.get("role") == "user" or item.get("type") == "agent_message"]
