"""Redacts whole exchanges."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Literal
from urllib.parse import urlsplit

from threadtap.analysis.classify import classify_all
from threadtap.analysis.tree import build_tree
from threadtap.analysis.tree.agents import USER, all_agents
from threadtap.errors import ThreadtapError
from threadtap.redaction.masks import Masks
from threadtap.redaction.values import Values
from threadtap.redaction.vocabulary import CLIENT
from threadtap.wire.credentials import WITHHELD
from threadtap.wire.exchange import Exchange, Headers, Reply, Request, Side
from threadtap.wire.jsondata import JsonObject, embedded_object, to_json

Include = Literal["messages", "text"] | None
MESSAGE_KINDS = ("task", "message", "answer")


class Redactor:
    """One key, so its pseudonyms and fingerprints agree with each other and with no other redactor's."""

    def __init__(
        self, messages: Collection[str] | None = None, *, all_text: bool = False, seed: str | None = None
    ) -> None:
        self._masks = Masks(seed)
        self._values = Values(self._masks, messages, all_text=all_text)
        self._done: dict[int, object] = {}  # by the identity of an original, and only while that is alive

    def exchange(self, exchange: Exchange) -> Exchange:
        return self.exchanges([exchange])[0]

    def exchanges(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        """What the originals share, the results share."""
        try:
            return [self._exchange(exchange) for exchange in exchanges]
        finally:
            self._done.clear()

    def _exchange(self, exchange: Exchange) -> Exchange:
        return replace(
            exchange,
            id=self._masks.fingerprint(exchange.id, 16),
            session=self._masks.pseudonym(exchange.session),
            client=self._side(exchange.client),
            rewritten=exchange.rewritten and self._side(exchange.rewritten),
            cut_short=self._values.text(exchange.cut_short),
            redacted=True,
            stated=self._values.fields(exchange.stated),
        )

    def _side(self, side: Side) -> Side:
        request, reply = side.request, side.reply
        return Side(
            Request(
                method=self._values.word(request.method),
                url=self._url(request.url),
                headers=self._headers(request.headers),
                body=request.body and self._body(request.body),
                text=self._raw(request.text),
                delta_from=request.delta_from,
            ),
            Reply(
                status=reply.status,
                headers=self._headers(reply.headers),
                events=[self._values.fields(event) for event in reply.events],
                text=self._raw(reply.text),
            ),
        )

    def _body(self, body: JsonObject) -> JsonObject:
        return dict(self._long_field(key, value) for key, value in body.items())

    def _long_field(self, key: str, value: object) -> tuple[str, object]:
        if key not in ("input", "tools") or not isinstance(value, list):
            return self._values.field(key, value)
        for member in value:
            if id(member) not in self._done:
                self._done[id(member)] = self._values.field("item", member)[1]
        return key, [self._done[id(member)] for member in value]

    def _raw(self, text: str) -> str:
        """What is not JSON may be a torn stream, with a token in pieces too short to know."""
        if document := embedded_object(text):
            return to_json(self._values.fields(document))
        return self._masks.text(text) if "data:" in text or "delta" in text else self._values.text(text)

    def _headers(self, headers: Headers) -> Headers:
        return tuple(self._header(name.lower(), value) for name, value in headers)

    def _header(self, name: str, value: str) -> tuple[str, str]:
        if name == "host":
            return name, self._values.word(value.partition(":")[0].lower())
        if name == "user-agent":
            client = CLIENT.match(value)
            return name, f"{self._values.word(client[1])}/{client[2]}" if client else WITHHELD
        shown, redacted = self._values.field(name, value.partition(";")[0] if name == "content-type" else value)
        return shown, WITHHELD if value == WITHHELD else redacted

    def _url(self, url: str) -> str:
        try:
            parts = urlsplit(url)
        except ValueError:
            return ""
        path = "/".join(map(self._values.word, parts.path.split("/")))
        return (
            f"{self._values.word(parts.scheme)}://{self._values.word(parts.hostname)}{path}" if parts.hostname else path
        )


def redact_for_the_store(exchange: Exchange) -> Exchange:
    """Keyed by the session's real id, so that a session stays whole across restarts with no key on disk.

    Codex's ids are random, and the result holds only a pseudonym of this one.
    """
    return Redactor(seed=exchange.session).exchange(exchange)


def redact(exchanges: Iterable[Exchange], include: Include = None) -> list[Exchange]:
    """Copies that hold only what the allow-list names, and the text that `include` asks for, under a new key."""
    if include not in (None, "messages", "text"):
        raise ThreadtapError(f"include is 'messages', 'text' or None, not {include!r}")
    exchanges = list(exchanges)
    if include != "messages":
        return Redactor(() if include else None, all_text=include == "text").exchanges(exchanges)
    # Codex hands the children that it starts itself, such as a reviewer, the user's transcript as their task.
    unspawned = {found.thread for found in classify_all(exchanges) if found.agent == "child" and not found.spawned}
    agents = (agent for agent in all_agents(build_tree(exchanges)) if agent.thread not in unspawned)
    events = (event for agent in agents for event in agent.events)
    between_agents = (event for event in events if event.kind in MESSAGE_KINDS and event.recipient != USER)
    return Redactor({event.text.strip() for event in between_agents}).exchanges(exchanges)
