"""Items and exchanges as a person reads them."""

import re
from collections.abc import Callable, Sequence

import orjson

from threadtap.analysis.agents import ROOT, SHORT_ID, Agent, label_of
from threadtap.analysis.classify import Classification, classify
from threadtap.analysis.tokens import masked, masked_text
from threadtap.text import counted, in_a_line
from threadtap.wire.events import INTERRUPTED
from threadtap.wire.exchange import Exchange, Origin, header, named_agent
from threadtap.wire.history import Item
from threadtap.wire.items import raw_input, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, embedded_object
from threadtap.wire.phrases import MARKS
from threadtap.wire.routed_items import words_in
from threadtap.wire.tools import TOOL_LIST_ITEMS, members, parameters_of, qualified_name

BOOKKEEPING = ("id", MARKS)
RELEASE = re.compile(r"[^/]*/(\d\S*)")  # in a user agent
ORIGINS = {"replay": "replayed from a saved query", "playback": "played back from a recording"}


def item_title(item: JsonObject) -> str:
    kind = as_text(item.get("type")) or "message"
    if mail := read_mail(item):
        return f"{kind} {mail.kind} {mail.sender} -> {mail.recipient}"
    if words_in(item):
        return f"{kind}, as kept for a route's provider"
    if kind == "message":
        return f"{as_text(item.get('role'))} message".strip()
    return f"{kind} {qualified_name(item)}".strip()


def item_text(item: JsonObject) -> str:
    """With tokens masked. It also takes a tool."""
    if "description" in item:
        return _tool_text(item)
    if item.get("type") in TOOL_LIST_ITEMS:
        return tool_names(as_objects(item.get("tools")))
    if words_in(item):
        return ""  # only a provider has a use for its signatures and ids
    item = as_object(masked(item))
    if mail := read_mail(item):
        return mail.payload
    if "arguments" in item:
        arguments = embedded_object(item["arguments"]) or as_object(item["arguments"])
        return "\n".join(f"{name}: {value_text(value)}" for name, value in arguments.items()) or str(item["arguments"])
    summary = [as_text(part.get("text")) for part in as_objects(item.get("summary"))]
    parts = as_objects(item.get("content") or item.get("output"))
    media = [f"<{part.get('type')}>" for part in parts if "text" not in part]
    texts = [text_of(item), as_text(item.get("input")), *summary, *media, as_text(item.get("encrypted_content"))]
    rest = {name: value for name, value in item.items() if name not in (*BOOKKEEPING, "type", "call_id", "status")}
    return "\n".join(filter(None, texts)) or ("" if "output" in item or not rest else value_text(rest))


def tool_names(tools: list[JsonObject]) -> str:
    def name(tool: JsonObject) -> str:
        inside = ", ".join(as_text(member.get("name")) for member in members(tool))
        return as_text(tool.get("name") or tool.get("type")) + (f" ({inside})" if inside else "")

    return ", ".join(map(name, tools))


def _tool_text(tool: JsonObject) -> str:
    """Its name and all that describes it, with its members and parameters."""
    parameters = [f"{name}: {as_object(each).get('description', '')}" for name, each in parameters_of(tool).items()]
    own = [as_text(tool.get("name")), as_text(tool.get("description")), *parameters]
    return masked_text("\n".join(filter(None, [*own, *map(_tool_text, members(tool))])))


def value_text(value: object) -> str:
    return masked_text(value if isinstance(value, str) else orjson.dumps(value).decode())


def log_line(exchange: Exchange) -> str:
    """For a running proxy. To classify a call is to read its whole history, so only a turn's start and a spawn are."""
    latest = [Item(item) for item in as_objects(raw_input(exchange.client.request.body)[-1:])]
    said = [Item(item) for item in exchange.model_reply.output]
    goes_on = any(item.kind == "output" for item in latest)
    spawns = any(item.names_spawn for item in said)
    return describe(exchange, classify if spawns or not goes_on else None)


def describe(exchange: Exchange, judge: Callable[[Exchange], Classification] | None) -> str:
    """In one line. It holds no prompt or token, but names that the traffic chose: pass it through `inert`."""
    request, turn, tokens = exchange.client.request, exchange.turn, exchange.tokens
    agent = label_of(named_agent(request) or turn.thread_id) if turn.parent_thread_id else ROOT
    if request.body is None:
        subject = f"{request.method} {request.url.partition('?')[0]}"
    elif exchange.local or judge is None:
        subject = f"{agent} {exchange.model}"
    else:
        subject = headline(judge(exchange), agent if turn.thread_id else "")
    timing = "" if exchange.duration_ms is None else f" in {exchange.duration_ms / 1000:.2f} s"
    counts = f"{tokens.input:,} tokens in ({tokens.cached:,} cached), {tokens.output:,} out" if tokens else ""
    parts = (subject, treatment(exchange.origin, exchange.transforms), outcome(exchange) + timing, counts)
    return in_a_line(f"{exchange.id[:SHORT_ID]} {' | '.join(filter(None, parts))}")


def headline(found: Classification, agent: str = "") -> str:
    who = [agent or (found.agent if found.agent != "unknown" else ""), found.model]
    who.append(found.request_kind if found.request_kind != "turn" else "")
    told = found.server or found
    parts = [
        " ".join(filter(None, who)),
        " -> ".join(_surface(side) for side in (found, found.server) if side),
        f"task: {told.child_task}" if told.child_task else "",
        *dict.fromkeys(f"spawn: {call}" for call in told.new_spawn_calls),
        *found.warnings,
    ]
    return " | ".join(filter(None, parts))


def outcome(exchange: Exchange) -> str:
    """Its ending. Of the reason it gives only what holds none of the server's words, which may quote a prompt."""
    if exchange.kind == "bridge_step":
        return "bridge step"
    if exchange.stop_cause:
        return f"{'refused' if exchange.local else 'ended'} by {cause_in_words(exchange.stop_cause)}"
    ending = "failed, refused by the proxy" if exchange.kind == "refusal" else exchange.ending.replace("_", " ")
    if exchange.client.reply.has_error_status:
        return f"{ending} with HTTP {exchange.client.reply.status}"
    if exchange.was_abandoned and exchange.cut_short != INTERRUPTED:
        return f"{ending}: Codex hung up"
    return f"{ending}: {exchange.cut_short}" if exchange.cut_short else ending


def cause_in_words(stop_cause: str) -> str:
    words = {"stop": "the user", "no_price": "a cost limit with no price", "no_counts": "a limit that lost its counts"}
    return words.get(stop_cause, f"the limit {stop_cause}")


def treatment(origin: Origin, transforms: Sequence[str]) -> str:
    """What was done to traffic that is not simply what Codex and its server said; else empty."""
    transformed = f"transformed by {', '.join(transforms)}" if transforms else ""
    return ", ".join(filter(None, (ORIGINS.get(origin), transformed)))


def surface_label(agent: Agent) -> str:
    """Its version on Codex's side, and what the proxy made of that. Empty if it has no agent tools."""
    if agent.version in ("none", "unknown"):
        return ""
    if agent.mode == "observe" or (agent.mode, agent.version) == ("v1", "v1"):
        return agent.version
    return "v2 → v1" if (agent.mode, agent.version) == ("v1", "v2") else f"{agent.version} plain"


def release_of(exchange: Exchange) -> str:
    """Codex's release number, or else how the client calls itself; empty if the capture does not say."""
    client = header(exchange.client.request.headers, "user-agent")
    number = RELEASE.match(client)
    return as_text(exchange.stated.get("cli_version")) or (number[1] if number else client)


def _surface(found: Classification) -> str:
    markers = len(found.encrypted_markers)
    marked = f", {counted(markers, 'encrypted marker')}" if markers else ""
    return f"{found.surface} {found.layout or ''}".strip() + marked
