"""Answers a real Codex with the replies of a recording, and says where the run departs from it.

Each live thread is matched with a recorded one, by its parent and its task, and gets that one's replies in order.
Only the server's side is played, so a session that the proxy rewrote needs the proxy in front, in the same mode.
"""

import asyncio
import contextlib
import functools
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from os.path import commonprefix

from threadtap.analysis.agents import SHORT_ID
from threadtap.analysis.session import Thread, read_sessions
from threadtap.analysis.tokens import masked_text
from threadtap.errors import ThreadtapError
from threadtap.lab.server import answer_without_model
from threadtap.lab.server.listener import Answer, Listener, Wiring, refusal
from threadtap.log import log
from threadtap.wire.events import is_finished
from threadtap.wire.exchange import Exchange, Mode, Request, stated_session
from threadtap.wire.history import Item
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_text, embedded_object, same_json, to_json
from threadtap.wire.metadata import UUID, Turn, read_turn
from threadtap.wire.phrases import FINAL_ANSWER

PATIENCE_SECONDS = 2  # beyond the time that the reply took in the recording
HEAD_START_SECONDS = 0.2  # for Codex to act on another agent's reply
POLL_SECONDS = 0.01
SHOWN, LEAD = 70, 20  # characters of a text that differs, and of those before the difference
# What Codex makes up afresh and the model may repeat: V1's agent ids, V2's paths, and a running command's number.
MADE_UP_NAMES = (
    re.compile(rf"()\b({UUID.pattern})\b"),
    re.compile(r"()(/root(?:/[a-z0-9_]+)+)"),
    re.compile(r"(session(?:_id| ID)[\\\"': ]+)(\d+)"),
)


@dataclass(frozen=True, eq=False)
class RecordedThread:
    id: str
    parent: str
    name: str  # for messages
    exchanges: list[Exchange]  # those to play


@dataclass
class LiveThread:
    recorded: RecordedThread
    position: int = -1
    last_input: list[JsonObject] | None = None
    reported: set[str] = field(default_factory=set)


class Playback:
    """One live session's way through the recording."""

    def __init__(self, recording: list[RecordedThread]) -> None:
        self._recording = recording
        self._threads: dict[str, LiveThread] = {}
        self._live_names: dict[str, str] = {}  # each recorded name, with the one of this run
        self._asked: set[str] = set()  # the ids of the recorded exchanges
        self._answered_at: dict[str, float] = {}  # by the same ids

    def answer(self, body: JsonObject) -> Answer:
        turn = read_turn(body)
        if turn.thread_id not in self._threads:
            self._threads[turn.thread_id] = LiveThread(self._match(turn, body))
        thread = self._threads[turn.thread_id]
        if not same_json(input_items(body), thread.last_input):  # a retry gets the same reply again
            thread.position, thread.last_input = thread.position + 1, input_items(body)
        name, exchanges = thread.recorded.name, thread.recorded.exchanges
        if thread.position >= len(exchanges):
            raise ThreadtapError(f"{name} asks for more than the {len(exchanges)} replies that were recorded")
        exchange = exchanges[thread.position]
        self._learn_names(exchange.model_body, body)
        for departure in self._departures(exchange.model_body, body):
            if departure not in thread.reported:
                thread.reported.add(departure)
                where = f"request {thread.position + 1} of {name} (exchange {exchange.id[:SHORT_ID]})"
                log.warning(f"playback departs from the recording at {where}: {departure}")
        self._asked.add(exchange.id)
        return self._reply(exchange, thread.recorded)

    def unplayed(self) -> list[str]:
        left = {each.name: sum(one.id not in self._asked for one in each.exchanges) for each in self._recording}
        return [f"{count} of {name}" for name, count in left.items() if count]

    def _match(self, turn: Turn, body: JsonObject) -> RecordedThread:
        parent = self._threads.get(turn.parent_thread_id)
        taken = [thread.recorded for thread in self._threads.values()]
        recorded_parent = parent.recorded.id if parent else turn.parent_thread_id
        free = [each for each in self._recording if each.parent == recorded_parent and each not in taken]
        if not free:
            raise ThreadtapError(f"the recording has no {'further child' if turn.parent_thread_id else 'other root'}")
        task = _messages(body)[-1:]
        return next((each for each in free if _messages(each.exchanges[0].model_body)[-1:] == task), free[0])

    def _learn_names(self, recorded: JsonObject, live: JsonObject) -> None:
        now = _outputs(live)
        for call, then in _outputs(recorded).items():
            for pattern in MADE_UP_NAMES:
                before, after = pattern.findall(then), pattern.findall(now.get(call, ""))
                if len(before) == len(after):
                    for (_, old), (_, new) in zip(before, after, strict=True):
                        self._live_names.setdefault(old, new)

    def _renamed(self, text: str) -> str:
        for pattern in MADE_UP_NAMES:
            text = pattern.sub(lambda found: found[1] + self._live_names.get(found[2], found[2]), text)
        return text

    def _departures(self, recorded: JsonObject, live: JsonObject) -> Iterator[str]:
        then, now = _compared(recorded), _compared(live)
        for what in then | now:
            if what not in now or what not in then:
                yield f"{what} is {'new' if what in now else 'missing'}"
            elif (expected := self._renamed(then[what])) != now[what]:
                start = max(0, len(commonprefix([expected, now[what]])) - LEAD)  # noqa: RUF071 (text, not paths)
                yield f"{what} is {_excerpt(now[what], start)}, and was {_excerpt(expected, start)}"

    def _reply(self, exchange: Exchange, thread: RecordedThread) -> Answer:
        reply, held = exchange.model_reply, functools.partial(self._await_turn, exchange, thread)
        status = reply.status if reply.status and reply.has_error_status else 200
        if not reply.events and (document := embedded_object(reply.text)):
            return Answer(status, body=document, held=held)
        if status != 200:
            return refusal(reply.text, status)
        events = [embedded_object(self._renamed(to_json(event))) for event in reply.events]
        return Answer(events=events, cut=not is_finished(events), held=held)

    async def _await_turn(self, exchange: Exchange, thread: RecordedThread) -> None:
        """Keeps the recorded order between agents: V2's wait misses an answer that comes too early."""
        ended_at, reply = exchange.ended_at, exchange.model_reply
        deadline = time.monotonic() + ended_at - exchange.started_at + PATIENCE_SECONDS
        others = [other for each in self._recording if each is not thread for other in each.exchanges]
        earlier = [other for other in others if other.ended_at < ended_at and is_finished(other.model_reply.events)]
        begun = {other.id for other in others if other.started_at < ended_at}
        latest = max(earlier, key=lambda other: other.ended_at, default=None)
        # Codex hung up on such a reply, so it is held back for Codex to do that again.
        interrupted = not is_finished(reply.events) and not reply.text

        def is_due() -> bool:
            if interrupted or not (begun <= self._asked and all(other.id in self._answered_at for other in earlier)):
                return False
            gap = min(HEAD_START_SECONDS, ended_at - latest.ended_at) if latest else 0
            return not latest or time.monotonic() >= self._answered_at[latest.id] + gap

        while not is_due() and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)
        self._answered_at[exchange.id] = time.monotonic()


def _messages(body: JsonObject) -> list[str]:
    """What the user and other agents have asked of this one."""
    items = map(Item, input_items(body))
    asked = (item for item in items if item.kind == "prompt" or (item.mail and item.mail.kind != FINAL_ANSWER))
    return [item.mail.payload if item.mail else item.text for item in asked]


def _outputs(body: JsonObject) -> dict[str, str]:
    outputs: defaultdict[str, str] = defaultdict(str)
    for item in map(Item, input_items(body)):
        if item.kind == "output" and not item.lists_tools:
            outputs[item.call_id] += masked_text(item.result)
    return outputs


def _compared(body: JsonObject) -> dict[str, str]:
    return {
        "the model": as_text(body.get("model")),
        **{f"message {number}": masked_text(text) for number, text in enumerate(_messages(body), 1)},
        **{f"the output of {call}": text for call, text in _outputs(body).items()},
    }


def _excerpt(text: str, start: int) -> str:
    before, after = "…" if start else "", "…" if len(text) > start + SHOWN else ""
    return to_json(before + text[start : start + SHOWN] + after)


def _to_play(thread: Thread) -> list[Exchange]:
    """Its model calls, without a request that was only saved, and without a failure that Codex retried."""
    played: list[Exchange] = []
    for exchange in (call.exchange for call in thread.model_calls):
        if not exchange.model_body or (exchange.ending == "unanswered" and not exchange.cut_short):
            continue
        has_failed = played and played[-1].ending != "completed"
        if has_failed and same_json(input_items(played[-1].model_body), input_items(exchange.model_body)):
            played.pop()
        played.append(exchange)
    return played


def _read_recording(exchanges: Sequence[Exchange]) -> list[RecordedThread]:
    if any(exchange.redacted for exchange in exchanges):
        raise ThreadtapError("a redacted capture has lost the model's words, so it cannot be played back")
    if any(exchange.routing for exchange in exchanges):
        raise ThreadtapError("a session with a call to a route's provider cannot be played back")
    sessions = read_sessions(sorted(exchanges, key=lambda exchange: exchange.started_at))
    recording: list[RecordedThread] = []
    for thread in (thread for session in sessions for thread in session.threads.values()):
        name = f"child {sum(bool(each.parent) for each in recording) + 1}" if thread.agent.parent else "the root"
        if played := _to_play(thread):
            recording.append(RecordedThread(thread.id, thread.agent.parent, name, played))
    if not recording:
        raise ThreadtapError("the recording holds no reply from a model")
    if (count := len({each.exchanges[0].session for each in recording})) > 1:
        raise ThreadtapError(f"the recording holds {count} sessions: import it, then name one of them")
    return recording


def recorded_mode(exchanges: Sequence[Exchange]) -> Mode:
    """The mode that the proxy in front of the playback needs."""
    return next((exchange.mode for exchange in exchanges if exchange.rewritten), "observe")


@contextlib.contextmanager
def playback_server(exchanges: Sequence[Exchange]) -> Iterator[str]:
    """Serves on a free loopback port and yields the base URL. Each new Codex session starts from the beginning."""
    recording = _read_recording(exchanges)
    playbacks: defaultdict[str, Playback] = defaultdict(lambda: Playback(recording))

    def respond(request: Request) -> Answer:
        try:
            return answer_without_model(request) or playbacks[stated_session(request)].answer(request.body or {})
        except ThreadtapError as error:
            log.warning(message := f"playback departs from the recording: {error}")
            return refusal(message, code="playback_departed")

    try:
        with Listener(respond, Wiring(record=False)).listening() as port:
            yield f"http://127.0.0.1:{port}/v1"
    finally:
        for left in filter(None, (playback.unplayed() for playback in playbacks.values())):
            log.warning(f"playback ended early; replies not played: {', '.join(left)}")
