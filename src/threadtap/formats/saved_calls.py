"""The calls that another tool saved, made into exchanges.

Their ids depend on the content alone, so that a capture gets the same ones however it was saved.
"""

import hashlib
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import orjson

from threadtap.errors import ThreadtapError
from threadtap.log import log
from threadtap.progress import tracked
from threadtap.wire.credentials import without_credentials
from threadtap.wire.deltas import CREATE, PREVIOUS
from threadtap.wire.events import INTERRUPTED, is_finished, is_interrupted, last_response, socket_status
from threadtap.wire.exchange import Exchange, Headers, Reply, Request, Side, Transport, header, stated_session
from threadtap.wire.exchange_json import is_time
from threadtap.wire.items import input_items, raw_input
from threadtap.wire.jsondata import JsonObject, as_text, embedded_object, encode_within_nesting

Entry = TypeVar("Entry")
Result = TypeVar("Result")
MALFORMED = "it holds a malformed URL or encoding"  # for a ValueError, whose own words can quote a password
ID_DIGITS = 16
LONGEST_HISTORY_IN_AN_ID = 256  # items; hashing them again for each delta would take quadratic time


@dataclass(frozen=True, slots=True)
class SavedCall:
    """An exchange as another tool saved it. Either half can be missing."""

    request: Request | None = None
    reply: Reply | None = None
    started_at: float | None = None
    first_event_ms: float | None = None
    duration_ms: float | None = None
    cut_short: str = ""
    transport: Transport = "http"


@dataclass(frozen=True, slots=True)
class Frame:
    from_client: bool
    data: bytes | str
    at: float | None


def read_entries(entries: Iterable[Entry], read: Callable[[Entry], Iterable[Result]], noun: str) -> list[Result]:
    """A bad entry is left out with a warning. Where all are bad, the first one's error is the file's."""
    results: list[Result] = []
    faults: list[tuple[int, ThreadtapError]] = []
    for number, entry in enumerate(tracked(entries, "Reading"), 1):
        try:
            results += list(read(entry))
        except ThreadtapError as error:
            faults.append((number, error.with_traceback(None)))  # its frames hold the entry's body
        except ValueError:
            faults.append((number, ThreadtapError(MALFORMED)))
    if faults and not results:
        raise faults[0][1]
    for number, fault in faults:
        log.warning(f"{noun} {number} is left out: {fault}")
    return results


def read_socket(upgrade: Request, reply_headers: Headers, frames: Iterable[Frame]) -> list[SavedCall]:
    """The requests are as they were sent, which is mostly as deltas."""
    turns: list[list[tuple[JsonObject, float | None]]] = []  # a request, then its events
    for frame in frames:
        message = embedded_object(frame.data)
        encode_within_nesting(message, "a WebSocket message")
        if frame.from_client and message.get("type") == CREATE:
            turns.append([(message, frame.at)])
        elif turns and message and not frame.from_client:
            turns[-1].append((message, frame.at))
    found = []
    for (message, sent_at), *answers in turns:
        events = [event for event, _ in answers]
        if not is_finished(events):
            log.warning(f"a WebSocket reply is cut off after {len(events)} events")
        waits = [(at - sent_at) * 1000 for _, at in answers if at and sent_at]
        found.append(
            SavedCall(
                replace(upgrade, body=message),
                Reply(socket_status(events), reply_headers, events),
                started_at=sent_at,
                first_event_ms=min(waits, default=None),
                duration_ms=max(waits, default=None),
                transport="websocket",
            )
        )
    return found


def content_id(*content: object) -> str:
    return hashlib.sha256(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)).hexdigest()[:ID_DIGITS]


def as_exchanges(found: list[SavedCall], saved_at: float) -> list[Exchange]:
    """One file's exchanges, without credentials. Those that name no session share one."""
    exchanges: list[Exchange] = []
    repeats: Counter[str] = Counter()
    responses: dict[str, Side] = {}
    # The credentials go while requests are still deltas, so that each item is searched once.
    for exchange in read_entries(found, lambda each: [without_credentials(_exchange(each, saved_at))], "call"):
        as_sent = exchange.client.request.body
        side = exchange.client
        if exchange.transport == "websocket":
            side = _with_whole_request(side, responses)
            if response_id := as_text(last_response(side.reply.events).get("id")):
                responses[response_id] = side
        request, reply = side.request, side.reply
        body = as_sent if (request.delta_from or 0) > LONGEST_HISTORY_IN_AN_ID else request.body
        digest = content_id(body, request.text, reply.status, reply.events)
        repeats[digest] += 1  # a retry can be the same to the byte
        exchange_id = content_id(digest, repeats[digest])
        session = stated_session(request) or content_id(exchanges[0].id if exchanges else exchange_id)
        exchanges.append(replace(exchange, id=exchange_id, session=session, client=side))
    return _each_thread_in_order(exchanges)


def _each_thread_in_order(exchanges: list[Exchange]) -> list[Exchange]:
    """A tool may save the latest first. The threads keep their places, so an ordered file keeps its numbers."""
    threads: defaultdict[tuple[str, str], deque[Exchange]] = defaultdict(deque)
    for exchange in sorted(exchanges, key=lambda each: each.started_at):
        threads[exchange.session, exchange.turn.thread_id].append(exchange)
    return [threads[exchange.session, exchange.turn.thread_id].popleft() for exchange in exchanges]


def _with_whole_request(side: Side, responses: dict[str, Side]) -> Side:
    """A delta may continue any of the file's responses, since not every kind of file tells sockets apart."""
    message = side.request.body or {}
    if earlier := responses.get(as_text(message.get(PREVIOUS))):
        known = raw_input(earlier.request.body) + earlier.reply.output
        body = {name: value for name, value in message.items() if name != PREVIOUS}
        request = replace(side.request, body=body | {"input": known + input_items(message)}, delta_from=len(known))
        return Side(request, side.reply)
    if message.get(PREVIOUS):
        log.warning(
            "a WebSocket request continues a response that the file does not hold; only its new items are known"
        )
    return side


def _exchange(saved: SavedCall, saved_at: float) -> Exchange:
    reply = saved.reply or Reply()
    times = (saved.started_at, _date(reply), last_response(reply.events).get("created_at"))
    return Exchange(
        id="",
        session="",
        started_at=next((time for time in times if time and is_time(time)), saved_at),
        client=Side(saved.request or Request(), reply),
        transport=saved.transport,
        origin="import",
        first_event_ms=saved.first_event_ms,
        duration_ms=saved.duration_ms,
        cut_short=saved.cut_short or _cut_short(reply),
    )


def _cut_short(reply: Reply) -> str:
    if is_interrupted(reply.events):
        return INTERRUPTED
    return "the file ends before the reply does" if reply.events and not is_finished(reply.events) else ""


def _date(reply: Reply) -> float | None:
    from email.utils import parsedate_to_datetime  # slow to import, and a rollout has no headers

    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(header(reply.headers, "date")).timestamp()
    return None
