"""The next thing that Codex must do for a paused job: V2 calls, a wait for mail, or the job's resumption."""

import math
import re

from threadtap.errors import ThreadtapError
from threadtap.translate import calls
from threadtap.translate.history import History
from threadtap.translate.jobs import DirectJob, Job, Pause, ScriptJob, V1Call
from threadtap.translate.plain import PLAIN_TEXT
from threadtap.wire.jsondata import JsonObject, embedded_object, to_json
from threadtap.wire.limits import MAX_BRIDGE_STEPS

WAIT_TOOL = "wait_agent"
WAIT_BOUND = re.compile(r"timeout_ms must be at (?:least|most) (\d+)")
TIMED_OUT = {"value": {"status": {}, "timed_out": True}}


class Bridge:
    def __init__(self, history: History, turn: str, namespace: str, now_ms: float) -> None:
        self._history, self._turn, self._namespace, self._now_ms = history, turn, namespace, now_ms

    def paused_jobs(self) -> list[Job]:
        return [job for job in self._history.jobs.values() if self._history.is_live(job, self._turn) and job.pause()]

    def yielded_jobs(self) -> list[ScriptJob]:
        """Scripts of this turn that run on while the model does something else."""
        scripts = [job for job in self._history.jobs.values() if isinstance(job, ScriptJob)]
        return [job for job in scripts if job.turn == self._turn != "" and job.is_yielded]

    def next_items(self) -> list[JsonObject]:
        """Empty when the model is next."""
        for script in self.yielded_jobs():
            # It cannot be resumed until the model waits for it, but its spawns and messages need not wait.
            if (pause := script.reported()) and (needed := self._attempt(script, _actions(pause))[1]):
                return needed
        for job in self.paused_jobs():
            if len(job.steps) > MAX_BRIDGE_STEPS:
                raise ThreadtapError(f"a script needed more than the limit of {MAX_BRIDGE_STEPS} bridge steps")
            return self._advance(job, job.pause() or Pause([]))
        return []

    def _advance(self, job: Job, pause: Pause) -> list[JsonObject]:
        # Waits come second, since the other calls change what they would find.
        results, needed, _ = self._attempt(job, _actions(pause))
        if needed:
            return needed
        waits = [call for call in pause.calls if call.tool == WAIT_TOOL]
        answers, needed, deadline = self._attempt(job, waits)
        if needed:
            return needed[:1]
        results |= answers
        is_steered = bool(waits) and not results and self._history.is_steered(job)
        wake_at = math.inf if pause.wake_at_ms is None else pause.wake_at_ms
        # V2 cannot wait for less than its minimum, so a timer that is due sooner runs in the script.
        if waits and not results and not is_steered and wake_at - self._now_ms >= calls.SHORTEST_WAIT_MS:
            try:
                return [self._wait_for_mail(job, min(deadline, wake_at))]
            except calls.Refusal as refusal:
                results = {call.id: {"error": str(refusal)} for call in waits}
        if is_steered and isinstance(job, DirectJob):
            results = {call.id: TIMED_OUT for call in waits}
        return [job.resume(results, self._now_ms, self._namespace, hand_back=is_steered)]

    def _attempt(self, job: Job, v1_calls: list[V1Call]) -> tuple[dict[int, JsonObject], list[JsonObject], float]:
        """The outcomes so far, the V2 calls that the rest need, and the earliest deadline of a wait."""
        results: dict[int, JsonObject] = {}
        needed, deadline = [], math.inf
        for call in v1_calls:
            context = calls.Context(job, call, self._history.roster, self._now_ms)
            try:
                results[call.id] = {"value": calls.V1_TOOLS[call.tool](context)}
            except calls.Refusal as refusal:
                results[call.id] = {"error": str(refusal)}
            except calls.Needs as needs:
                needed.append(self._v2_call(job, needs.step, needs.tool, needs.arguments))
            except calls.StillWaiting as waiting:
                deadline = min(deadline, waiting.deadline_ms)
        return results, needed, deadline

    def _wait_for_mail(self, job: Job, until_ms: float) -> JsonObject:
        timeout = min(max(math.ceil(until_ms - self._now_ms), calls.SHORTEST_WAIT_MS), calls.LONGEST_WAIT_MS)
        earlier = [output for step, output in job.steps.items() if step.endswith("_wait")]
        if earlier and not embedded_object(earlier[-1]):
            # The user's settings can narrow the range.
            if not (bound := WAIT_BOUND.search(earlier[-1])):
                raise calls.Refusal(earlier[-1])
            timeout = int(bound[1])
        return self._v2_call(job, f"{len(job.steps)}_wait", WAIT_TOOL, {"timeout_ms": timeout})

    def _v2_call(self, job: Job, step: str, tool: str, arguments: JsonObject) -> JsonObject:
        where = {"name": tool, "namespace": self._namespace, "call_id": job.call_id(step)}
        return {"type": "function_call", **where, "arguments": to_json(arguments), PLAIN_TEXT: []}


def _actions(pause: Pause) -> list[V1Call]:
    return [call for call in pause.calls if call.tool != WAIT_TOOL]
