"""What the page shows of one exchange: its two sides, how they differ, and what changed since the request before.

Every request repeats its thread's history, so each is read as what it adds to the one before, and only that is compared
and handed to the page. An export of a long thread therefore grows with the thread, and not with its square.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from threadtap.analysis.classify import Classification
from threadtap.analysis.diff import Change, diff_sides
from threadtap.analysis.tokens import TokenFinder, masked, masked_text
from threadtap.analysis.usage import served_note
from threadtap.analysis.wording import headline, outcome, treatment
from threadtap.viewer.shared import Link, Shared, Slices, shown_events, token_json
from threadtap.wire.credentials import SecretsNote
from threadtap.wire.events import output_items
from threadtap.wire.exchange import Exchange, Headers, Side
from threadtap.wire.history import History
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import JsonObject, as_object, as_objects
from threadtap.wire.tools import members
from threadtap.wire.usage import Tokens, read_tokens

MOST_EVIDENCE = 6
COPIED = ("id", "local", "transport", "origin", "duration_ms", "tokens")
CHAT_HISTORY = "messages"  # of a routed call in the Chat Completions form
FRAMING = ("content-length", "transfer-encoding")  # these follow from the body, and are no change of their own


@dataclass(frozen=True, slots=True)
class ReadSide:
    exchange: str
    side: Side
    history: list[Any]
    kept: int  # how many of those items the request before began with too
    extends: bool  # whether that is all that it had
    listed_tools: list[JsonObject]  # by items of the history
    parameters: JsonObject  # the body without its history and tools

    @property
    def is_chat(self) -> bool:
        return CHAT_HISTORY in (self.side.request.body or {})

    @property
    def tools(self) -> list[JsonObject]:
        declared = as_objects((self.side.request.body or {}).get("tools"))
        return [*(map(_flat_tool, declared) if self.is_chat else declared), *self.listed_tools]

    def from_item(self, start: int) -> Side:
        """For comparing: the side with all its tools in one list, and only the end of its history."""
        body = {"input": self.history[start:]} | self.parameters | {"tools": self.tools}
        return replace(self.side, request=replace(self.side.request, body=body))


class SideReader:
    """Reads the requests on one side of one thread, in order."""

    def __init__(self) -> None:
        self.latest: ReadSide | None = None
        self.items: Link = None  # the latest history, if it was given to the page
        self._history = History()

    def read(self, exchange: Exchange, side: Side, shared: Shared | None = None) -> ReadSide:
        body, history = side.request.body or {}, self._history
        name = CHAT_HISTORY if CHAT_HISTORY in body else "input"
        items = raw_input({"input": body.get(name)})
        added = history.advance({"input": items})
        extended = None if history.was_rewritten else self.latest
        gained = added if extended else history.items
        listed = [tool for item in gained if item.lists_tools for tool in members(item.json)]
        apart = ("tools", name) if isinstance(body.get(name), list | str) else ("tools",)
        if shared:
            slices = shared.values.slices([item.json for item in gained if item.json])
            self.items = shared.chain(self.items if extended else None, slices)
        self.latest = ReadSide(
            exchange=exchange.id,
            side=side,
            history=items,
            kept=history.kept,
            extends=extended is not None,
            listed_tools=[*(extended.listed_tools if extended else ()), *listed],
            parameters={key: value for key, value in body.items() if key not in apart},
        )
        return self.latest


@dataclass(slots=True)
class ThreadSides:
    client: SideReader = field(default_factory=SideReader)  # of every exchange, bridge steps included
    called: SideReader = field(default_factory=SideReader)  # Codex's side of those that reached the server
    server: SideReader = field(default_factory=SideReader)
    rewritten_items: Link = None  # how the last two differ


class Rewrites(NamedTuple):
    """What the proxy changed."""

    settings: Slices  # headers, parameters and tools
    items: Link
    reply: Slices


class Details:
    """Is given each thread's exchanges in order."""

    def __init__(self, shared: Shared) -> None:
        self._shared = shared
        self._threads: defaultdict[tuple[str, str], ThreadSides] = defaultdict(ThreadSides)

    def of(self, exchange: Exchange, found: Classification) -> JsonObject:
        thread = self._threads[exchange.session, exchange.thread_key]
        # A bridge step never reached the server, so it is compared on Codex's side.
        earlier = (thread.client if exchange.local else thread.server).latest
        client, server = self.recall(exchange)
        rewrites = self._rewrites(thread, exchange, server) if server else None
        is_models_own = exchange.model_side is not None and exchange.model_side is not exchange.client
        return {
            **{name: getattr(exchange, name) for name in COPIED},
            "headline": headline(found),
            "outcome": outcome(exchange),
            "remarks": remarks_on(exchange),
            "provider": str(exchange.model) if exchange.routing else None,
            "conversation": "server" if is_models_own else "client",
            "client": self._side(client, thread.client.items, found),
            "server": self._side(server, thread.server.items, found.server or found) if rewrites and server else None,
            "rewrites": rewrites and rewrites._asdict(),
            "sealed": [token_json(sighting) for _, sighting in TokenFinder().find(_without_history(exchange))],
            "previous": earlier and earlier.exchange,
            "changes": self._shared.changes(_changes_since(earlier, server or client) if earlier else ()),
        }

    def recall(self, exchange: Exchange) -> tuple[ReadSide, ReadSide | None]:
        """To show one exchange alone, recall the one before it first."""
        thread = self._threads[exchange.session, exchange.thread_key]
        client = thread.client.read(exchange, exchange.client, self._shared)
        return client, thread.server.read(exchange, exchange.server, self._shared) if exchange.server else None

    def _rewrites(self, thread: ThreadSides, exchange: Exchange, server: ReadSide) -> Rewrites | None:
        """Where both histories have only grown since the last model call, only what they gained is compared."""
        client = thread.called.read(exchange, exchange.client)
        if not exchange.rewritten:
            thread.rewritten_items = None
            return None
        has_grown = client.extends and server.extends
        before, after = (each.from_item(each.kept if has_grown else 0) for each in (client, server))
        changes = _real_changes(before, after, is_routed=bool(exchange.routing))
        items = self._shared.changes(change for change in changes if change.section == "item")
        thread.rewritten_items = self._shared.chain(thread.rewritten_items if has_grown else None, items)
        # The chunks of Chat Completions hold no items to compare.
        reply = [each for each in changes if each.section == "reply" and (each.name == "status" or not server.is_chat)]
        if (told := _counts(before)) != (used := _counts(after)):
            reply.append(Change("reply", "changed", "usage", told, used))
        settings = [change for change in changes if change.section not in ("item", "reply")]
        return Rewrites(self._shared.changes(settings), thread.rewritten_items, self._shared.changes(reply))

    def _side(self, read: ReadSide, items: Link, found: Classification) -> JsonObject:
        request, reply, values = read.side.request, read.side.reply, self._shared.values
        instructions = read.parameters.get("instructions")
        return {
            "request_line": f"{request.method} {request.url}",
            "headers": _header_lines(request.headers),
            "parameters": masked({name: value for name, value in read.parameters.items() if name != "instructions"}),
            "request_text": masked_text(request.text),
            "instructions": values.slices([{"type": "instructions", "content": instructions}] if instructions else []),
            "items": items,
            "tools": values.slices(read.tools),
            "output": values.slices(output_items(reply.events)),
            "status": reply.status,
            "reply_headers": _header_lines(reply.headers),
            "events": shown_events(reply.events),
            "reply_text": masked_text(reply.text),
            "verdicts": _verdicts(found),
        }


def remarks_on(exchange: Exchange) -> list[str]:
    """Whatever makes it other than what Codex asked and a server answered."""
    remarks = []
    if done := treatment(exchange.origin, exchange.transforms):
        remarks.append(f"This traffic was {done}.")
    if served := exchange.model.substitutions:
        remarks.append(served_note(served))
    return [*remarks, *SecretsNote.of(exchange).sentences()]


def _changes_since(earlier: ReadSide, later: ReadSide) -> list[Change]:
    return _real_changes(Side(earlier.from_item(later.kept).request), Side(later.from_item(later.kept).request))


def _real_changes(before: Side, after: Side, *, is_routed: bool = False) -> list[Change]:
    changes = diff_sides(before, after, is_routed=is_routed)
    return [each for each in changes if each.section != "header" or each.name not in FRAMING]


def _counts(side: Side) -> dict[str, int]:
    tokens = read_tokens(side.reply.events, side.reply.text) or Tokens()
    return {"input": tokens.input, "cached": tokens.cached, "output": tokens.output}


def _flat_tool(tool: JsonObject) -> JsonObject:
    return {"type": tool.get("type")} | as_object(tool.get("function")) if "function" in tool else tool


def _header_lines(headers: Headers) -> str:
    """Masks each alone, since a header's name can mark its value as a token, and names repeat."""
    return "\n".join(f"{name}: {as_object(masked({name: value}))[name]}" for name, value in headers)


def _verdicts(found: Classification) -> list[tuple[str, str, list[str]]]:
    verdicts = {
        "surface": found.surface,
        "layout": found.layout or "unknown",
        "encrypted_markers": str(len(found.encrypted_markers)),
        "agent": found.agent,
        "spawn_calls": "; ".join(dict.fromkeys(map(str, found.spawn_calls))) or "none",
        "child_task": str(found.child_task or "none"),
    }
    rows = [
        (name.replace("_", " "), verdict, found.evidence[name][-MOST_EVIDENCE:]) for name, verdict in verdicts.items()
    ]
    return rows + [("warning", warning, []) for warning in found.warnings]


def _without_history(exchange: Exchange) -> Exchange:
    request = exchange.client.request
    request = replace(request, body={**(request.body or {}), "input": None, "tools": None})
    return replace(exchange, client=Side(request, exchange.client.reply), rewritten=None)
