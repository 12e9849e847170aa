"""One translator for both transports: a whole request in; out, a request to forward or a reply of our own."""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass

from threadtap.errors import ThreadtapError
from threadtap.translate import carriers, plain
from threadtap.translate.advice import surface_notices
from threadtap.translate.bridge import Bridge
from threadtap.translate.history import History, Readable
from threadtap.translate.jobs import short_hash
from threadtap.translate.mail import to_plain_message, to_v1_message
from threadtap.translate.memory import MOST_HELD_USAGES, Memory, ThreadMemory
from threadtap.translate.reply import BridgeRewriter, Rewriter
from threadtap.translate.reviewer import Reviews
from threadtap.translate.surface import Surface, read_surface, to_v1_surface
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.events import response_events
from threadtap.wire.exchange import Mode
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, embedded_object
from threadtap.wire.metadata import Turn
from threadtap.wire.recent import Recent

SEALED = "this thread holds agent messages that the server encrypted before threadtap was in the way"
SEALED_NOTICE = f"{SEALED}. They pass unchanged and stay unreadable; new ones are readable."
SEALED_REFUSAL = f"{SEALED}, which other providers read as an empty task. Start a new thread through threadtap"


@dataclass(frozen=True, slots=True)
class Forward:
    body: JsonObject  # the request itself where nothing changed
    rewriter: Rewriter | None = None


@dataclass(frozen=True, slots=True)
class Local:
    events: list[JsonObject]


class Translator:
    def __init__(
        self,
        mode: Mode,
        notify: Callable[[str], None],
        *,
        refuse_ciphertext: bool = False,
        clock_ms: Callable[[], float] = lambda: time.time() * 1000,
    ) -> None:
        self._mode, self._notify, self._refuse_ciphertext, self._clock_ms = mode, notify, refuse_ciphertext, clock_ms
        self._memory = Memory()
        self._reviews = Reviews()
        self._histories: Recent[History] = Recent()

    def request(self, body: JsonObject, turn: Turn) -> Forward | Local:
        body = self._reviews.without_bridge(body, turn)
        items, surface = input_items(body), read_surface(body)
        memory = self._memory.of(turn.thread_id)
        to_v1 = self._mode == "v1" and not surface.nests_v2
        history = self._history(items, memory, to_v1_message if to_v1 else to_plain_message)
        if history.has_sealed_mail and self._refuse_ciphertext:
            raise ThreadtapError(SEALED_REFUSAL)
        for notice in surface_notices(surface, to_v1=to_v1):
            self._notify(notice)
        if (surface.nests_v2 or surface.is_flat_v2) and not history.jobs:
            return Forward(body)
        if to_v1 and surface.v2 and not turn.parent_thread_id:
            self._reviews.remember(turn.thread_id, items)

        turn_tag = turn.turn_id and short_hash(turn.turn_id)
        bridge = Bridge(history, turn_tag, surface.namespace, self._clock_ms())
        if turn.request_kind == "compaction":
            _before_compaction(memory, bridge, turn_tag)
        elif surface.v2 and body.get("generate") is not False:
            if steps := _restored_jobs(memory, history, turn_tag, surface) or bridge.next_items():
                return _local(steps)
            if len(memory.held_usage) >= (MOST_HELD_USAGES if bridge.yielded_jobs() else 1):
                return _local([], usage=memory.held_usage.popleft(), end_turn=False)

        folded = body | {"input": self._with_model_v2_calls(history, surface, every_call=not to_v1)}
        is_child = bool(turn.parent_thread_id)
        upstream = to_v1_surface(folded, surface, is_child) if to_v1 else plain.to_plain_surface(folded, surface)
        if not surface.v2 and upstream["input"] == items:
            return Forward(body)
        if body.get("input", []) != items:
            raise ThreadtapError("the request's input is not a list of items")
        if not to_v1 or is_child or not surface.v2:
            return Forward(upstream, Rewriter(surface) if surface.v2 else None)
        seed, has_open_job = (turn.thread_id, turn_tag, len(items)), bool(bridge.yielded_jobs())
        rewriter = BridgeRewriter(surface, turn_tag, seed, self._clock_ms, memory.held_usage.append, has_open_job)
        return Forward(upstream, rewriter)

    def _history(self, items: list[JsonObject], memory: ThreadMemory, readable: Readable) -> History:
        earlier = self._histories.take(lambda history: history.roster.agents is memory.agents)
        history = earlier if earlier and earlier.leads_to(items, readable) else History(memory.agents, readable)
        history.read_on(items)
        memory.agents = history.roster.agents
        self._histories.keep(history)
        return history

    def _with_model_v2_calls(self, history: History, surface: Surface, *, every_call: bool) -> list[JsonObject]:
        """The folded history. A V2 call with a plain message must leave the namespace whose messages are tokens."""
        items, free, is_sealed = history.folded(), plain.free_namespace(surface), history.has_sealed_mail
        for index, item in enumerate(items):
            if item.get("type") != "function_call" or not (tool := surface.v2_tool_of(item)):
                continue
            if plain.holds_ciphertext(item):
                is_sealed = True
            elif every_call or "message" in embedded_object(item.get("arguments")):
                items[index] = plain.to_server_call(item, tool, free)
        if is_sealed:
            self._notify(SEALED_NOTICE)
        return items


def _local(items: list[JsonObject], **completed: object) -> Local:
    return Local(response_events(f"resp_tt_{secrets.token_hex(12)}", items, **completed))


def _before_compaction(memory: ThreadMemory, bridge: Bridge, turn_tag: str) -> None:
    """Withheld usage makes this rare, but a long answer alone can push Codex's estimate over its limit."""
    memory.compacted_turn = turn_tag
    memory.compacted_jobs = {job.key: job.items for job in (*bridge.paused_jobs(), *bridge.yielded_jobs())}
    for _ in range(len(memory.held_usage)):
        # Codex takes the total as the size of the context, and would compact again.
        memory.held_usage.append(memory.held_usage.popleft() | {"total_tokens": 0})


def _restored_jobs(memory: ThreadMemory, history: History, turn_tag: str, surface: Surface) -> list[JsonObject]:
    """A call that puts the jobs that a compaction dropped back into the history."""
    lost = {key: items for key, items in memory.compacted_jobs.items() if key not in history.jobs}
    if not lost or memory.compacted_turn != turn_tag:
        memory.compacted_jobs = {}
        return []
    # A server refuses a call that has an id but has lost its reasoning item.
    items = [{name: value for name, value in item.items() if name != "id"} for job in lost.values() for item in job]
    where = {
        "name": carriers.TOOL,
        "namespace": surface.namespace,
        "call_id": f"{PROXY_CALL}{short_hash(*lost)}_restore",
    }
    return [{"type": "function_call", **where, "arguments": carriers.carrying({"items": items})}]
