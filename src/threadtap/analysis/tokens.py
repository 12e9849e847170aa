"""Every token in an exchange. Reasoning, turn state and agents' messages look alike, so position tells them apart."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from threadtap.wire.agent_calls import read_agent_call
from threadtap.wire.exchange import Exchange, Headers, Side
from threadtap.wire.history import History
from threadtap.wire.items import looks_opaque, read_mail
from threadtap.wire.jsondata import JsonObject, as_text, embedded_object, to_json
from threadtap.wire.placeholders import TOKEN_PLACEHOLDER, token_structure
from threadtap.wire.token import TOKEN_IN_TEXT, Token

Position = Literal["agent_message", "reasoning", "turn_state", "compaction", "other"]
PASTED_WITH = "\"'`, \t\r\n"
TURN_STATE = "x-codex-turn-state"
IN_TEXT = re.compile(f"{TOKEN_PLACEHOLDER.pattern}|{TOKEN_IN_TEXT.pattern}")
ENCODED_FILE = re.compile(r"data:[\w/.+-]+;base64,[A-Za-z0-9+/=]*")  # has runs that look like tokens
ITEM_POSITIONS: dict[str, Position] = {
    "agent_message": "agent_message",
    "reasoning": "reasoning",
    "compaction": "compaction",
    "compaction_summary": "compaction",
}


@dataclass(frozen=True, slots=True)
class Sighting:
    text: str  # never print it
    position: Position
    holder: str  # such as "spawn_agent call"
    path: str  # as jq spells it, from the side: .request.body.input[7].content[1].encrypted_content

    @property
    def token(self) -> Token:
        return token_structure(self.text)


class Place(NamedTuple):
    """Where a capture holds a token."""

    position: Position
    holder: str
    session: str
    exchange: str
    thread: str | None
    side: str
    path: str


class NewPart(NamedTuple):
    """The end of a history, from the index `start`."""

    items: list[JsonObject]
    start: int


class TokenFinder:
    """Every request repeats its thread's history, so this passes over the items that it met in the one before."""

    def __init__(self) -> None:
        self._histories: defaultdict[tuple[str, ...], History] = defaultdict(History)

    def find(self, exchange: Exchange) -> Iterator[tuple[str, Sighting]]:
        """Each token with its side, `client` or `server`, once for the request and once for the reply."""
        seen, thread = set(), (exchange.session, exchange.turn.thread_id)
        for name, side in (("client", exchange.client), ("server", exchange.rewritten)):
            for part, sighting in self._in_side(side, (*thread, name)) if side else ():
                if (part, sighting.text) not in seen:
                    seen.add((part, sighting.text))
                    yield name, sighting

    def _in_side(self, side: Side, thread: tuple[str, ...]) -> Iterator[tuple[str, Sighting]]:
        request, reply, body = side.request, side.reply, side.request.body
        if body and isinstance(body.get("input"), list):
            added = self._histories[thread].advance(body)
            body = body | {"input": NewPart([item.json for item in added], self._histories[thread].kept)}
        # Deltas hold pieces of what the item's last event holds whole.
        events = [{} if as_text(event.get("type")).endswith(".delta") else event for event in reply.events]
        for part, headers, content in (
            ("request", request.headers, {"body": body, "text": request.text}),
            ("reply", reply.headers, {"events": events, "text": embedded_object(reply.text) or reply.text}),
        ):
            found = [*_in_headers(headers, f".{part}.headers"), *self._walk(content, f".{part}")]
            # An arguments event repeats a token without saying what it is.
            yield from ((part, sighting) for sighting in sorted(found, key=lambda each: each.position == "other"))

    def _walk(self, value: object, path: str) -> Iterator[Sighting]:
        if isinstance(value, dict) and value.get("type") and not as_text(value["type"]).startswith("response."):
            for found in item_tokens(value):
                yield Sighting(found.text, found.position, found.holder, path + found.path)
        elif isinstance(value, NewPart):
            for index, item in enumerate(value.items, value.start):
                yield from self._walk(item, f"{path}[{index}]")
        elif isinstance(value, dict | list):
            for step, member in _members(value):
                if step == _step(TURN_STATE):
                    yield from _strings(member, path + step, "turn_state", "client metadata")
                else:
                    yield from self._walk(member, path + step)
        else:
            yield from _strings(value, path, "other", "text")


def read_token(text: str) -> Token:
    """The outer structure of a token as it was pasted, or of the placeholder that a redacted capture holds for one."""
    return token_structure(text.strip(PASTED_WITH))


def item_tokens(item: JsonObject) -> list[Sighting]:
    """With paths from the item."""
    kind = as_text(item.get("type"))
    if (call := read_agent_call(item)) and call.encrypted:
        return [Sighting(call.message, "agent_message", f"{call.tool} call", ".arguments")]
    mail = read_mail(item)
    holder = f"{mail.kind or kind} to {mail.recipient}" if mail else kind
    return list(_strings(item, "", ITEM_POSITIONS.get(kind, "other"), holder))


def masked(value: object) -> object:
    """A copy of any JSON value, with each token's summary in its place."""
    if isinstance(value, list):
        return [masked(member) for member in value]
    if isinstance(value, dict):
        call = read_agent_call(value)
        if call and call.encrypted:
            value = value | {"arguments": to_json(call.arguments | {"message": token_mask(call.message)})}
        return {key: token_mask(member) if _is_sealed(key, member) else masked(member) for key, member in value.items()}
    return masked_text(value) if isinstance(value, str) else value


def masked_text(text: str) -> str:
    return text if _is_a_file(text) else IN_TEXT.sub(lambda found: token_mask(found[0]), text)


def token_mask(token: str) -> str:
    return f"<{token_structure(token).summary()}>"


def _is_a_file(text: str) -> bool:
    return ENCODED_FILE.fullmatch(text) is not None


def _is_sealed(key: str, value: object) -> bool:
    """Whether the place alone makes it a token, in whichever format."""
    return isinstance(value, str) and key.lower() in ("encrypted_content", TURN_STATE) and looks_opaque(value)


def _in_headers(headers: Headers, path: str) -> Iterator[Sighting]:
    for name, value in headers:
        yield from _strings({name: value}, path, "other", "header")


def _strings(value: object, path: str, position: Position, holder: str) -> Iterator[Sighting]:
    if isinstance(value, str) and not _is_a_file(value):
        texts = [value] if position == "turn_state" and value else [found[0] for found in IN_TEXT.finditer(value)]
        yield from (Sighting(text, position, holder, path) for text in texts)
    elif isinstance(value, dict | list):
        for step, member in _members(value):
            if step.lower() == _step(TURN_STATE):
                yield from _strings(member, path + step, "turn_state", holder)
            elif _is_sealed(step[1:], member):
                yield Sighting(str(member), position, holder, path + step)
            else:
                yield from _strings(member, path + step, position, holder)


def _members(value: JsonObject | list[object]) -> Iterator[tuple[str, object]]:
    if isinstance(value, list):
        return ((f"[{index}]", member) for index, member in enumerate(value))
    return ((_step(key), member) for key, member in value.items())


def _step(key: str) -> str:
    return f".{key}" if key.isidentifier() else f"[{to_json(masked_text(key))}]"


def find_tokens(exchanges: Iterable[Exchange]) -> Iterator[tuple[Token, Place]]:
    """Every later request repeats a token, so each thread reports it once for each kind of place."""
    finder, seen = TokenFinder(), set()
    for exchange in exchanges:
        session, thread = exchange.session, exchange.turn.thread_id or None
        for side, found in finder.find(exchange):
            if (key := (session, thread, found.text, found.position, found.holder)) not in seen:
                seen.add(key)
                yield found.token, Place(found.position, found.holder, session, exchange.id, thread, side, found.path)
