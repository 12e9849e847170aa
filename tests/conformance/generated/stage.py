"""The model of a generated run. It holds each child's model calls until the plan's cues let them go."""

import asyncio
import contextlib
import re
import threading
from dataclasses import replace

from conformance.generated.parent import replies
from conformance.generated.plans import AwaitRequest, AwaitRest, Message, Release, RunTool
from threadtap.lab.script import call, run, say
from threadtap.wire.items import CALL_TYPES, OUTPUT_TYPES, text_of
from threadtap.wire.phrases import ERROR_ADVICE, ERRORED

MESSAGE = re.compile(r"([A-Z])(\d+) ([a-z-]+)")
TURN_EVENT = re.compile(r'"type":"(task_started|task_complete|turn_aborted)"')
TOOL, ANSWER = "tool", "answer"


def answer_to(message):
    return {
        "false-alarm": f"{ERRORED}{message}{ERROR_ADVICE} That is what the log says.",
        "same": "ok",
        "long": f"{message} " + "长 answer " * 6000 + f"end of {message}",
    }.get(message.habit, f"answer to {message}")


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


class Stage:
    def __init__(self, plan, seed, codex):
        self._plan, self._sessions = plan, codex.sessions
        self._folder = codex.work.parent / "cues"
        self._folder.mkdir()
        self._cues = []
        self._released = {}  # the delay of each model call that may go on
        self._answered = set()
        self._threads = {}
        self.requested = set()
        self._replies = replies(plan, seed, self)

    def __call__(self, view):
        return self._child(view) if view.turn.parent_thread_id else self._parent(view)

    def _parent(self, view):
        """Chosen by the history, since Codex may cut a reply off and ask for it again."""
        made = sum(item.get("type") in CALL_TYPES for item in view.history)
        for reply, calls in self._replies:
            if made <= 0:
                return reply
            made -= calls
        raise AssertionError("the parent went past its plan")

    def _child(self, view):
        message, has_run_tool = None, False
        for item in view.history:
            if item.get("role") == "user" and (found := MESSAGE.fullmatch(text_of(item))):
                message, has_run_tool = Message(found[1], int(found[2]), found[3]), False
            has_run_tool |= item.get("type") in OUTPUT_TYPES
        phase = TOOL if message.habit == "tool" and not has_run_tool else ANSWER
        self.requested.add((message, phase))
        self._threads[message.child] = view.turn.thread_id

        async def gate():
            await until(lambda: (message, phase) in self._released)
            await asyncio.sleep(self._released[message, phase] / 1000)
            self._answered.add((message, phase))

        if phase == TOOL:
            tool = run("text(1)") if self._plan.is_lite else call("exec_command", {"cmd": "true", "login": False})
            return replace(tool, gate=gate)
        return say(answer_to(message), gate=gate, fail=400 if message.habit == "error" else None)

    def gate_for(self, cues):
        async def gate():
            for cue in cues:
                await self._carry_out(cue)

        return gate

    def numbered(self, cues):
        """A script gives these cues by making a file with this number as its name."""
        self._cues.append(cues)
        return len(self._cues) - 1

    @contextlib.contextmanager
    def taking_cues(self):
        is_over = threading.Event()

        async def take():
            for number, cues in enumerate(self._cues):
                await until((self._folder / str(number)).exists)
                await self.gate_for(cues)()
                (self._folder / f"{number}.done").touch()

        async def take_until_over():
            taking = asyncio.create_task(take())
            await until(is_over.is_set)
            taking.cancel()

        thread = threading.Thread(target=asyncio.run, args=[take_until_over()])
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    async def _carry_out(self, cue):
        match cue:
            case AwaitRequest(message):
                await until(lambda: any(_is_from(message, seen) for seen, _ in list(self.requested)))
            case RunTool(message):
                self._released[message, TOOL] = 0
                await until(lambda: (message, ANSWER) in self.requested)
            case Release(message, after_ms):
                self._released.setdefault((message, TOOL), after_ms)
                self._released[message, ANSWER] = after_ms
            case AwaitRest(message):
                await until(lambda: (message, ANSWER) in self._answered and self._is_at_rest(message.child))
                await asyncio.sleep(0.2)  # Codex writes the rollout just before it tells the parent

    def _is_at_rest(self, child):
        [rollout] = self._sessions.rglob(f"*{self._threads[child]}.jsonl")
        return TURN_EVENT.findall(rollout.read_text(errors="replace"))[-1] != "task_started"


def _is_from(first, message):
    return message.child == first.child and message.number >= first.number
