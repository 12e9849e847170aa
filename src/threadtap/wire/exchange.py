"""One request and its reply, as the proxy, the store and every file reader hand them on.

An exchange also answers what can be told from it alone: its kind, how it ended, which model it asked, and what the
server counted. Every reader takes those answers from here.
"""

import re
import secrets
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from threadtap.wire import phrases
from threadtap.wire.addresses import COMPACT, endpoint_of
from threadtap.wire.events import INTERRUPTED, UNFINISHED, brake_cause, failure, final_answer
from threadtap.wire.events import Reply as Reply
from threadtap.wire.items import raw_input, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, lookup
from threadtap.wire.metadata import TURN_METADATA, Turn, read_turn
from threadtap.wire.meters import Meter, meters_in_events, meters_in_headers
from threadtap.wire.usage import Tokens, read_served, read_tokens

Headers = tuple[tuple[str, str], ...]
Mode = Literal["v1", "native", "plain", "observe"]
Transport = Literal["http", "websocket", "rollout"]
Origin = Literal["live", "import", "replay", "playback"]
# The first three are model calls. The proxy answers the next two itself, and `other` is such as the list of models.
Kind = Literal["turn", "compaction", "title", "bridge_step", "refusal", "prewarm", "other"]
Ending = Literal["completed", "failed", "cut_off", "unanswered", "running"]

MODEL_CALLS: tuple[Kind, ...] = ("turn", "compaction", "title")
# Keys of `stated`.
ROUTING, TRANSFORMS, ROOT_INTERRUPTED_AT, IN_FLIGHT = "routing", "transforms", "root_interrupted_at", "in_flight"
TURN_STATUS = "status"  # in `stated` of a turn's last call, once a rollout has that turn's end
IMPORTED = "imported"  # of a replay or a playback that was read from a file, and keeps its origin
# These open the entries of TRANSFORMS that name no program, but another change that `replay` made.
JQ_OPTION, HEADER_OPTION, MODEL_OPTION = "--jq", "--header", "--model"
TITLE_PROMPT_AMONG_LAST = 3  # items of its request
SNAPSHOT = re.compile(r"-(?:\d{4}-\d\d-\d\d|\d{8}|latest)$")  # ends the name of one release of a model
# Each `cut_short` which says that Codex hung up. The first is mitmproxy's.
ABANDONED = re.compile(rf"Client disconnected\.|Codex closed the socket with code \w+|{INTERRUPTED}")
PORT = re.compile(r":\d*$")
OTHER_TIER_NAMES = {"auto": "", "default": "", "standard": "", "on_demand": "", "fast": "priority"}


@dataclass(frozen=True, slots=True)
class Request:
    method: str = "POST"
    url: str = ""
    headers: Headers = ()
    body: JsonObject | None = None  # whole, also where a WebSocket carried only a delta
    text: str = ""  # a body that is not a JSON object
    delta_from: int | None = None  # how many input items the WebSocket message left out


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
    wire_api: str  # the form of the exchange's `rewritten` side
    file: str = field(default="", compare=False)  # of the routes, where `replay` finds the rest

    def stated(self) -> JsonObject:
        """As an exchange's `stated` holds it."""
        return {ROUTING: asdict(self)}


class Substitution(NamedTuple):
    """The server's own statement that it gave something other than what was asked. Nothing verifies it."""

    what: str  # model, effort or tier
    asked: str
    served: str

    def __str__(self) -> str:
        return f"the {self.what} {self.served} for {self.asked}"


@dataclass(frozen=True, slots=True)
class Model:
    """All that decides the price of a call's tokens."""

    name: str  # as the server was asked for it
    host: str = ""  # that the request went to, with its port
    route: str = ""
    tier: str = ""  # the service tier that it got; empty for the standard one
    substitutions: tuple[Substitution, ...] = ()

    @property
    def provider(self) -> str:
        return self.host if self.route else ""

    @property
    def host_without_port(self) -> str:
        return PORT.sub("", self.host)

    @property
    def served_name(self) -> str:
        return next((each.served for each in self.substitutions if each.what == "model"), self.name)

    def __str__(self) -> str:
        return f"{self.name} at {self.provider}" if self.provider else self.name


@dataclass(frozen=True)
class Exchange:
    """Bodies and items are shared between exchanges, so never edit one in place."""

    id: str
    session: str  # Codex's session id, which a root shares with its children and keeps on resume
    started_at: float  # Unix seconds
    client: Side  # what Codex sent and received
    rewritten: Side | None = None  # what the server received and sent, where the proxy changed either
    local: bool = False  # answered by the proxy: a bridge step, or a refusal
    transport: Transport = "http"
    mode: Mode = "observe"
    origin: Origin = "live"
    first_event_ms: float | None = None
    duration_ms: float | None = None
    cut_short: str = ""  # why the reply ended early
    redacted: bool = False
    stated: JsonObject = field(default_factory=dict)  # what the source says beside the traffic, as a rollout does

    @property
    def server(self) -> Side | None:
        return None if self.local else self.rewritten or self.client

    @property
    def model_side(self) -> Side | None:
        """What the model read and wrote, as Responses items. A route's provider got the same in a form of its own."""
        return self.client if self.routing and not self.local else self.server

    @property
    def upstream_side(self) -> Side:
        """The server's side, or Codex's where the proxy answered."""
        return self.server or self.client

    @property
    def model_body(self) -> JsonObject:
        """The request that the model read, or that Codex meant for it where the proxy answered."""
        return (self.model_side or self.client).request.body or {}

    @property
    def model_reply(self) -> Reply:
        return (self.model_side or self.client).reply

    @property
    def ended_at(self) -> float:
        return self.started_at + (self.duration_ms or 0) / 1000

    @cached_property
    def turn(self) -> Turn:
        return turn_of(self.client.request)

    @property
    def thread_key(self) -> str:
        """Its thread within its session. Two replays of one request are alternatives, and not one conversation."""
        return self.id if self.origin == "replay" else self.turn.thread_id

    @cached_property
    def routing(self) -> Routing | None:
        """None unless the request was for a route."""
        stated = as_object(self.stated.get(ROUTING))
        return Routing(*(as_text(stated.get(each.name)) for each in fields(Routing))) if stated else None

    @property
    def transforms(self) -> list[str]:
        """How the user changed the request: the names of their programs, and options such as `--model NAME`."""
        names = self.stated.get(TRANSFORMS)
        return list(map(str, names)) if isinstance(names, list) else []

    @property
    def is_imported(self) -> bool:
        """Then only a file says where it went, and no key may be sent there."""
        return self.origin == "import" or IMPORTED in self.stated

    @cached_property
    def kind(self) -> Kind:
        request, reply = self.client.request, self.client.reply
        if self.local and failure(reply):
            return "refusal"
        if is_prewarm(request.body):
            return "prewarm"
        if self.local:
            return "bridge_step"
        if "input" not in (request.body or {}) and not reply.events:
            return "other"
        if self.turn.request_kind == "compaction" or endpoint_of(request.url) == COMPACT:
            return "compaction"
        return "title" if self.makes_title else "turn"

    @property
    def is_model_call(self) -> bool:
        return self.kind in MODEL_CALLS

    @property
    def is_routine(self) -> bool:
        """Whether it is of no interest to someone who follows the model's calls."""
        return self.kind == "bridge_step" or (self.kind == "prewarm" and self.ending != "failed")

    @property
    def ending(self) -> Ending:
        return self._ending_and_reason[0]

    @property
    def reason(self) -> str:
        """Why it did not complete, in the server's words where it gave any."""
        return self._ending_and_reason[1]

    @property
    def was_abandoned(self) -> bool:
        """Whether Codex itself ended the call, as it does when an agent is stopped and when it exits."""
        return self.ending in ("cut_off", "unanswered") and ABANDONED.fullmatch(self.cut_short) is not None

    @property
    def stop_cause(self) -> str:
        """Why the brake refused or ended it: `stop`, or a limit such as `prompt.calls`. Else empty."""
        return brake_cause(self.client.reply, self.reason) if self.ending == "failed" else ""

    @cached_property
    def answer(self) -> str | None:
        """What the model said, if this reply ends its turn."""
        return final_answer(self.client.reply)

    @cached_property
    def tokens(self) -> Tokens | None:
        """As the server counted them: the bridge withholds them from Codex for a while. None if it did not say."""
        server = self.server
        return read_tokens(server.reply.events, server.reply.text) if server and self.is_model_call else None

    @cached_property
    def model(self) -> Model:
        side, routing = self.upstream_side, self.routing
        body = side.request.body or self.client.request.body or {}
        name = routing.model if routing else as_text(body.get("model"))
        effort = as_text(lookup(body, "reasoning", "effort") or body.get("reasoning_effort"))
        asked_tier = as_text(body.get("service_tier")) or "auto"
        served = read_served(side.reply.events, side.reply.text)
        # A socket's headers are from when it opened, and Codex may have changed the model since.
        in_header = header(side.reply.headers, "openai-model") if self.transport == "http" else ""
        compared = [("model", name, each) for each in dict.fromkeys((served.model, in_header))]
        compared += [("effort", effort, served.effort), ("tier", asked_tier, served.tier)]
        return Model(
            name=name or served.model,
            host=routing.provider if routing else _host_of(side.request.url),
            route=routing.route if routing else "",
            tier=tier_named(served.tier or asked_tier),
            substitutions=tuple(Substitution(*each) for each in compared if _is_substitution(*each)),
        )

    @cached_property
    def meters(self) -> list[Meter]:
        """Those of the user's plan. A socket's headers are from when it opened, so only its first request has news."""
        if not self.server or self.routing or self.origin == "playback":
            return []
        is_stale = self.transport == "websocket" and self.client.request.delta_from is not None
        reply = self.server.reply
        return meters_in_events(reply.events) or ([] if is_stale else meters_in_headers(reply.headers))

    @property
    def makes_title(self) -> bool:
        """Codex has a model name each of the user's sessions, in a hidden one. Only newer releases say so."""
        if self.turn.thread_source in (phrases.TITLE_SOURCE, "user"):
            return self.turn.thread_source == phrases.TITLE_SOURCE
        latest = as_objects(raw_input(self.client.request.body)[-TITLE_PROMPT_AMONG_LAST:])
        return any(item.get("role") == "user" and text_of(item).startswith(phrases.TITLE_PROMPT) for item in latest)

    @cached_property
    def _ending_and_reason(self) -> tuple[Ending, str]:
        """By what Codex got. The HTTP status does not say: a reply can fail, or stop short, under 200."""
        reply = self.client.reply
        if IN_FLIGHT in self.stated:
            return "running", ""
        if reason := failure(reply) or as_text(self.stated.get("error")):
            return "failed", reason
        if not (reply.events or reply.status or reply.text):
            return "unanswered", self.cut_short
        if self.cut_short:
            return "cut_off", self.cut_short
        response = reply.response
        why = as_text(lookup(response, "incomplete_details", "reason"))
        if why or response.get("status") == "incomplete":
            return "cut_off", f"the server left the reply incomplete: {why or 'no reason given'}"
        if reply.is_completed or self.kind == "other":
            return "completed", ""
        return "cut_off", UNFINISHED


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


def is_prewarm(body: JsonObject | None) -> bool:
    """Codex sends a thread's opening ahead of its first call, and asks for no reply to it."""
    return (body or {}).get("generate") is False


def header(headers: Headers, name: str) -> str:
    return next((value for key, value in headers if key.lower() == name), "")


def turn_of(request: Request) -> Turn:
    return read_turn(request.body, header(request.headers, TURN_METADATA))


def named_agent(request: Request) -> str:
    """A child's path; empty in V1, which has none. Older releases do not state it, but the latest mail is for it."""
    turn = turn_of(request)
    if turn.agent_name or not turn.parent_thread_id:
        return turn.agent_name if turn.agent_name.count("/") > 1 else ""
    mail = (read_mail(item) for item in reversed(raw_input(request.body)) if isinstance(item, dict))
    return next((each.recipient for each in mail if each), "")


def stated_session(request: Request) -> str:
    """The session that a request names; empty if it names none."""
    turn = turn_of(request)
    in_headers = header(request.headers, "session-id") or header(request.headers, "session_id")
    return turn.session_id or in_headers or turn.thread_id


def new_exchange_id() -> str:
    return secrets.token_hex(8)


def tier_named(name: str) -> str:
    """Empty for the standard one. OpenAI has renamed `priority` to `fast`, and takes both."""
    return OTHER_TIER_NAMES.get(name.lower(), name.lower())


def _host_of(url: str) -> str:
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return ""


def _is_substitution(what: str, asked: str, served: str) -> bool:
    """A server spells out what a request leaves open: a model's release, or the tier for `auto`."""
    if what == "tier":
        return bool(served) and tier_named(asked) != tier_named(served)
    return bool(asked and served) and asked.lower() not in (served.lower(), SNAPSHOT.sub("", served.lower()))
