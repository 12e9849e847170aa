"""A job is one call of the model's that the bridge carries out: a script, or a direct call to a V1 tool."""

import hashlib
import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

from threadtap.translate import carriers, cells, outputs
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.items import text_part
from threadtap.wire.jsondata import JsonObject, as_objects, as_text, embedded_object, to_json

REPORT_PART = re.compile(rf"{cells.REPORT_MARK}(\d+):(\d+)/(\d+):(.*)\.", re.DOTALL)
STOPPED = "stopped before it finished: the turn was interrupted, or this conversation is a copy made while it ran."
SHORTEST_LINGER_MS, LONGEST_LINGER_MS = 50, 1_000


def short_hash(*parts: object) -> str:
    return hashlib.sha256(to_json(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class V1Call:
    id: int
    tool: str
    arguments: Any
    at_ms: float


@dataclass(frozen=True, slots=True)
class Pause:
    calls: list[V1Call]
    wake_at_ms: float | None = None  # when the script has something else to do


@dataclass(eq=False)
class Slot:
    """A call that the model can see, and the outputs that stand in for its own."""

    job: "Job"
    call: JsonObject
    position: int = -1  # of the first output in Codex's history
    outputs: list[tuple[int, JsonObject]] = field(default_factory=list)  # each with its cell's number


class Job(ABC):
    def __init__(self, key: str, turn: str, call: JsonObject) -> None:
        self.key, self.turn, self.call = key, turn, call
        self.slot = Slot(self, call)  # the latest one
        self.steps: dict[str, str] = {}  # the output of each of the bridge's own calls, by name
        self.items: list[JsonObject] = []  # all that Codex's history holds of it

    def call_id(self, step: str) -> str:
        return f"{PROXY_CALL}{self.key}_{step}"

    def _stopped(self, what: str) -> str:
        spawns = [output for step, output in self.steps.items() if step.endswith("_spawn")]
        started = [path for output in spawns if (path := embedded_object(output).get("task_name"))]
        return f"{what} {STOPPED}" + (f"\nAgents that it had started: {', '.join(started)}" if started else "")

    @abstractmethod
    def pause(self) -> Pause | None:
        """What it is waiting for, if anything."""

    @abstractmethod
    def resume(self, results: dict[int, JsonObject], now_ms: float, namespace: str, *, hand_back: bool) -> JsonObject:
        """The call that delivers results. `hand_back` asks a script to yield to the model."""

    @abstractmethod
    def output(self, slot: Slot) -> object:
        """What the model is shown."""


class DirectJob(Job):
    def __init__(self, key: str, turn: str, call: JsonObject, tool: str, at_ms: float) -> None:
        super().__init__(key, turn, call)
        self._call = V1Call(1, tool, embedded_object(call.get("arguments")), at_ms)
        self.result: str | None = None

    def pause(self) -> Pause | None:
        return Pause([self._call]) if self.result is None and self.slot.outputs else None

    def resume(self, results: dict[int, JsonObject], now_ms: float, namespace: str, *, hand_back: bool) -> JsonObject:
        outcome = results[self._call.id]
        arguments = carriers.carrying({"result": outcome.get("error") or to_json(outcome["value"])})
        where = {"name": carriers.TOOL, "namespace": namespace, "call_id": self.call_id("result")}
        return {"type": "function_call", **where, "arguments": arguments}

    def output(self, slot: Slot) -> object:
        return self._stopped("The call") if self.result is None else self.result


class ScriptJob(Job):
    def __init__(self, key: str, turn: str, call: JsonObject) -> None:
        super().__init__(key, turn, call)
        self.replies: list[JsonObject] = []  # one for each cell after the first
        self._parts: dict[int, dict[int, str]] = {}
        self._reports: dict[int, JsonObject] = {}

    @property
    def cell(self) -> int:
        return len(self.replies)

    @property
    def is_yielded(self) -> bool:
        return bool(self.slot.outputs and outputs.RUNNING.match(outputs.heading_of(self.slot.outputs[-1][1])))

    def take_report(self, notification: str) -> bool:
        """False for a notification of the script's own."""
        if not (found := REPORT_PART.fullmatch(notification)):
            return False
        cell, index, count = map(int, found.groups()[:3])
        parts = self._parts.setdefault(cell, {})
        parts[index] = found[4]
        if len(parts) == count:
            self._reports[cell] = embedded_object("".join(text for _, text in sorted(parts.items())))
        return True

    def reported(self) -> Pause | None:
        """Known before the cell's output is, where the cell had yielded."""
        if not (report := self._reports.get(self.cell)):
            return None
        calls = [V1Call(call["id"], call["tool"], call["args"], call["at"]) for call in as_objects(report["calls"])]
        return Pause(calls, report["wake_at"])

    def pause(self) -> Pause | None:
        cell, last = self.slot.outputs[-1] if self.slot.outputs else (None, {})
        is_paused = cell == self.cell and self._is_pause(cell, last) and not _wait_options(self.slot).get("terminate")
        return self.reported() if is_paused else None

    def resume(self, results: dict[int, JsonObject], now_ms: float, namespace: str, *, hand_back: bool) -> JsonObject:
        # A script with a timer and an open wait is polled, ever less often while nothing happens.
        previous = self.replies[-1]["linger_ms"] if self.replies and not results else 0
        linger = min(max(2 * previous, SHORTEST_LINGER_MS), LONGEST_LINGER_MS)
        reply = {"results": list(results.items()), "at": now_ms, "linger_ms": linger, "yield": hand_back}
        where = {name: self.call[name] for name in ("type", "name", "namespace") if name in self.call}
        code = cells.resuming(self.key, self._pragma(), reply)
        return where | {"call_id": self.call_id(f"cell{self.cell + 1}"), "input": code}

    def output(self, slot: Slot) -> object:
        (first_cell, first), (last_cell, last) = slot.outputs[0], slot.outputs[-1]
        pauses = [(cell, output) for cell, output in slot.outputs if self._is_pause(cell, output)]
        if not pauses:
            return last.get("output")
        printing = [output for cell, output in pauses if self._reports[cell]["printed"]]
        earlier = [part for output in printing for part in outputs.printed_before_pause(output)]
        if pauses[-1][1] is last:
            ending = "Script terminated" if _wait_options(slot).get("terminate") else self._stopped("Script")
            return outputs.joined(earlier, [text_part(f"{ending}\nOutput:\n")], 0)
        between = (self.replies[last_cell - 1]["at"] - self._reports[first_cell]["at"]) / 1000
        seconds = outputs.seconds_in(first) + max(between, 0) + outputs.seconds_in(last)
        return outputs.joined(earlier, outputs.parts_of(last), seconds)

    def _is_pause(self, cell: int, output: JsonObject) -> bool:
        return bool(self._reports.get(cell)) and outputs.heading_of(output).startswith(outputs.FAILED)

    def _pragma(self) -> str:
        """The limits of the call that the model is waiting on."""
        if self.slot.call is self.call:
            return cells.pragma_of(as_text(self.call.get("input")))
        options = _wait_options(self.slot)
        limits = {"yield_time_ms": options.get("yield_time_ms"), "max_output_tokens": options.get("max_tokens")}
        return f"{cells.PRAGMA} {to_json({name: value for name, value in limits.items() if value is not None})}"


def _wait_options(slot: Slot) -> JsonObject:
    return embedded_object(slot.call.get("arguments"))
