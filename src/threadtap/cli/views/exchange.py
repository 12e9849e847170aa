"""Exchanges on a terminal: as a conversation, as JSON and as HTTP."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import takewhile

from threadtap.analysis.classify import Classifier
from threadtap.analysis.wording import describe, item_text, item_title, tool_names, value_text
from threadtap.cli.views.lines import Line, as_text, shortened
from threadtap.formats.raw_http import http_messages
from threadtap.text import clock, counted, inert
from threadtap.wire.credentials import SecretsNote
from threadtap.wire.exchange import Exchange, Side
from threadtap.wire.exchange_json import exchange_to_json
from threadtap.wire.history import History, Item
from threadtap.wire.jsondata import JsonObject, as_objects, same_json

MOST_LINES = 12
MOST_LINES_OF_INSTRUCTIONS = 2
EXCHANGE_FIELDS = (
    *("id", "session", "started_at", "transport", "mode", "origin", "local"),
    *("first_event_ms", "duration_ms", "cut_short", "redacted"),
)


def exchange_record(exchange: Exchange, name: str, side: Side) -> JsonObject:
    encoded = exchange_to_json(exchange)
    messages: JsonObject = encoded["client" if side is exchange.client else "rewritten"]
    secrets = {fate: list(names) for fate, names in asdict(SecretsNote.of(exchange)).items() if names}
    record = {field: encoded[field] for field in EXCHANGE_FIELDS} | {"side": name} | messages
    record |= {"kind": exchange.kind, "ending": exchange.ending, "transforms": exchange.transforms}
    return record | {"secrets": secrets} if secrets else record


def secrets_lines(exchange: Exchange) -> Iterator[Line]:
    yield from ([(f"  {sentence}", "yellow")] for sentence in SecretsNote.of(exchange).sentences())


def print_raw(sides: Iterable[Side]) -> None:
    for head, body in (message for side in sides for message in http_messages(side)):
        content = inert(body if body.endswith("\n") or not body else body + "\n").encode()
        lines = [*(as_text([line]) for line in head), f"content-length: {len(content)}", "", ""]
        sys.stdout.buffer.write("\r\n".join(lines).encode() + content)
    sys.stdout.buffer.flush()


def conversation_lines(shown: Sequence[tuple[Exchange, Side]], full: bool) -> Iterator[Line]:
    """After a thread's first request, only what each one adds."""
    earlier: dict[tuple[str, str], Side] = {}
    histories: defaultdict[tuple[str, str], History] = defaultdict(History)
    classifier = Classifier()
    for index, (exchange, side) in enumerate(shown):
        thread = exchange.session, exchange.thread_key
        if "messages" in (side.request.body or {}):
            from threadtap.providers.captured import as_responses  # only a routed call needs the providers

            side = as_responses(side)
        if index:
            yield []
        yield [(describe(exchange, classifier), "bold")]
        place = (
            clock(exchange.started_at),
            side.request.url,
            exchange.turn.thread_id and f"thread {exchange.turn.thread_id}",
        )
        yield [("  ".join(filter(None, place)), "dim")]
        yield from secrets_lines(exchange)
        yield from _request_lines(side, earlier.get(thread), histories[thread], full)
        yield from _reply_lines(side, full)
        if exchange.ending != "completed":
            ending, reason = exchange.ending.replace("_", " "), value_text(exchange.reason)
            yield from block(ending, reason, None if full else MOST_LINES, "red")
        earlier[thread] = side


def _request_lines(side: Side, earlier: Side | None, history: History, full: bool) -> Iterator[Line]:
    body, before = side.request.body or {}, (earlier.request.body if earlier else None) or {}
    if full and side.request.headers:
        yield from block("headers", "\n".join(f"{name}: {value_text(text)}" for name, text in side.request.headers))
    if body.get("instructions") and body["instructions"] != before.get("instructions"):
        yield from block("instructions", value_text(body["instructions"]), None if full else MOST_LINES_OF_INSTRUCTIONS)
    if body.get("tools") and not same_json(body["tools"], before.get("tools")):
        yield from block("tools", tool_names(as_objects(body["tools"])))
    if side.request.text:
        yield from block("request", value_text(side.request.text), None if full else MOST_LINES)
    added = history.advance(body)
    # The reply before was shown with its own exchange.
    replied = map(Item, earlier.reply.output if earlier else [])
    echoes = takewhile(lambda pair: pair[0].gist == pair[1].gist, zip(added, replied, strict=False))
    known = history.kept + len(list(echoes))
    if known:
        yield [(f"  {counted(known, 'item')} as before", "dim")]
    for number, item in enumerate(history.items[known:], known):
        yield from _item_block(f"[{number}] ", item.json, "cyan", full)


def _reply_lines(side: Side, full: bool) -> Iterator[Line]:
    reply = side.reply
    for item in reply.output:
        yield from _item_block("reply: ", item, "green", full)
    if reply.text:
        yield from block("reply", value_text(reply.text), None if full else MOST_LINES, "green")


def _item_block(prefix: str, item: JsonObject, style: str, full: bool) -> Iterator[Line]:
    most = MOST_LINES_OF_INSTRUCTIONS if item.get("role") == "developer" else MOST_LINES
    is_list = "tools" in item
    return block(prefix + item_title(item), item_text(item), None if full or is_list else most, style)


def block(title: str, text: str, most_lines: int | None = None, style: str = "cyan") -> Iterator[Line]:
    yield [(f"  {title}", style)]
    yield from ([f"      {line}"] for line in shortened(text, most_lines))
