"""One request and its reply, as the proxy, the store and every file reader hand them on."""

import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Literal

from threadtap.wire.jsondata import JsonObject, as_object, as_text
from threadtap.wire.metadata import TURN_METADATA, Turn, read_turn

Headers = tuple[tuple[str, str], ...]
Mode = Literal["v1", "native", "plain", "observe"]
Transport = Literal["http", "websocket", "rollout"]
ROUTING = "routing"


@dataclass(frozen=True, slots=True)
class Request:
    method: str = "POST"
    url: str = ""
    headers: Headers = ()
    body: JsonObject | None = None  # whole, also where a WebSocket carried only a delta
    text: str = ""  # a body that is not a JSON object
    delta_from: int | None = None  # how many input items the WebSocket message left out


@dataclass(frozen=True, slots=True)
class Reply:
    status: int | None = None  # None: nothing came back, or the file does not say
    headers: Headers = ()
    events: list[JsonObject] = field(default_factory=list)
    text: str = ""  # whatever was not an event: an error page, a JSON body, a torn event


@dataclass(frozen=True, slots=True)
class Side:
    request: Request = field(default_factory=Request)
    reply: Reply = field(default_factory=Reply)


@dataclass(frozen=True, slots=True)
class Routing:
    """Where a route sent a request, in place of the server that Codex was calling."""

    route: str  # its name in the routes file
    provider: str  # the host, with the port if the route names one
    model: str  # the provider's own name for it
    wire_api: str  # chat or responses: the form of the exchange's `rewritten` side

    def stated(self) -> JsonObject:
        """As an exchange's `stated` holds it."""
        return {ROUTING: asdict(self)}


@dataclass(frozen=True, slots=True)
class Exchange:
    """Bodies and items are shared between exchanges, so never edit one in place."""

    id: str
    session: str  # Codex's session id, which a root shares with its children and keeps on resume
    started_at: float  # Unix seconds
    client: Side  # what Codex sent and received
    rewritten: Side | None = None  # what the server received and sent, where the proxy changed either
    local: bool = False  # answered by the proxy: a bridge step, or a refusal (status 400 and up)
    transport: Transport = "http"
    mode: Mode = "observe"
    origin: Literal["live", "import", "replay"] = "live"
    first_event_ms: float | None = None
    duration_ms: float | None = None
    cut_short: str = ""  # why the reply ended early
    redacted: bool = False
    stated: JsonObject = field(default_factory=dict)  # what the source says beside the traffic, as a rollout does

    @property
    def server(self) -> Side | None:
        return None if self.local else self.rewritten or self.client

    @property
    def routing(self) -> Routing | None:
        """None unless the request was for a route."""
        stated = as_object(self.stated.get(ROUTING))
        return Routing(*(as_text(stated.get(each.name)) for each in fields(Routing))) if stated else None

    @property
    def turn(self) -> Turn:
        request = self.client.request
        return read_turn(request.body, header(request.headers, TURN_METADATA))


class SideName(StrEnum):
    client = "client"
    server = "server"

    def of(self, exchange: Exchange) -> Side | None:
        """None for the server's side of a request that the proxy answered."""
        return exchange.client if self is SideName.client else exchange.server


Sink = Callable[[Exchange], None]


def translation_of(mode: Mode) -> Mode:
    """`native` differs from `v1` only in how Codex is set up. The proxy treats their traffic alike."""
    return "v1" if mode == "native" else mode


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def stated_session(request: Request) -> str:
    """The session that a request names; empty if it names none."""
    turn = read_turn(request.body, header(request.headers, TURN_METADATA))
    in_headers = header(request.headers, "session-id") or header(request.headers, "session_id")
    return turn.session_id or in_headers or turn.thread_id


def new_exchange_id() -> str:
    return secrets.token_hex(8)
