"""One long session that takes a real Codex through everything that changes a thread's history."""

import re
import threading
from dataclasses import dataclass

from support.app_server import app_server
from threadtap.lab.script import Step, call, run, say, together
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.items import OUTPUT_TYPES, read_mail, text_of
from threadtap.wire.phrases import SUMMARY
from threadtap.wire.tools import V1_NAMESPACE, members

TASKS = ("Add up.", "Subtract.")
WAIT_MS = 30_000
SCRIPT = f"""
for (const [message, fork_context] of [["{TASKS[0]}", false], ["{TASKS[1]}", true]]) {{
  const child = await tools.multi_agent_v1__spawn_agent({{ message, fork_context }});
  text(await tools.multi_agent_v1__wait_agent({{ targets: [child.agent_id], timeout_ms: {WAIT_MS} }}));
}}"""


@dataclass
class Story:
    """The user's part in `play`, and the model's in `reply`."""

    model: str
    release: tuple[int, int]
    is_v2: bool  # as the model sees it
    settings: tuple[str, ...] = ()

    def __post_init__(self):
        self._is_stalled = threading.Event()

    def play(self, codex):
        options = {"model": self.model, "approvalPolicy": "never", "sandbox": "danger-full-access"}
        with app_server(codex, self.settings) as editor:
            thread = editor.ask("thread/start", **options)["thread"]["id"]
            editor.turn(thread, "Run it.")
            editor.turn(thread, "Delegate.")
            for prompt in ("Regretted.", "Regretted again."):  # the second goes back within what the first left
                editor.turn(thread, f"Before: {prompt}")
                regretted = editor.turn(thread, prompt)
                editor.turn(editor.ask("thread/fork", threadId=thread, **options)["thread"]["id"], "In a fork.")
                if self.release >= (0, 169):
                    editor.ask("thread/revert", threadId=thread, beforeTurnId=regretted)
                else:
                    editor.ask("thread/rollback", threadId=thread, numTurns=1)
            editor.ask("review/start", threadId=thread, target={"type": "custom", "instructions": "Review."})
            editor.end_of_turn(thread)
            editor.turn(thread, "After the review.")
            editor.ask("thread/compact/start", threadId=thread)
            editor.end_of_turn(thread)
            editor.turn(thread, "Fill the context.")
            if self.release >= (0, 146):  # earlier rollouts have no trace of a failed call
                editor.turn(thread, "Fail.")
            stalled = editor.start_turn(thread, "Stall.")
            assert self._is_stalled.wait(60)
            editor.ask("turn/interrupt", threadId=thread, turnId=stalled)
            editor.end_of_turn(thread)
        with app_server(codex, self.settings) as editor:
            editor.ask("thread/resume", threadId=thread, **options)
            editor.turn(thread, "After the resume.")

    def reply(self, view):
        asked = max(index for index, item in enumerate(view.history) if is_typed_by_user(item) or _is_task(item))
        prompt, since = view.history[asked], view.history[asked + 1 :]
        prompt = view.issued.get(mail.payload, mail.payload) if (mail := read_mail(prompt)) else text_of(prompt)
        outputs = [text_of(item) for item in since if item.get("type") in OUTPUT_TYPES and not item.get("name")]
        is_compacted = any(item.get("type") == "compaction" or text_of(item).startswith(SUMMARY) for item in since)
        has_exec = any(tool.get("name") == "exec" for outer in view.tools for tool in (outer, *members(outer)))
        match prompt:
            case "Run it." if not outputs and has_exec:
                return run("text(await tools.exec_command({cmd: 'exit 3'}))")
            case "Run it." if not outputs:
                return together(call("exec_command", {"cmd": "exit 3"}), call("exec_command", {"cmd": "true"}))
            case "Delegate." if self.is_v2:
                return self._delegate_by_v2(view, outputs, since)
            case "Delegate." if has_exec and not outputs:
                return run(f'// @exec: {{"yield_time_ms": 60000}}\n{SCRIPT}')
            case "Delegate." if not has_exec and len(outputs) < 2 * len(TASKS):
                return self._delegate_by_v1(outputs)
            case "Fill the context." if not outputs and not is_compacted:
                return call("update_plan", {"plan": []}, input_tokens=900_000)
            case "Fail.":
                return Step(lambda view: [], fail=400)
            case "Stall.":
                self._is_stalled.set()
                return say("Too late.", delay=60)
        return say(f"Done: {prompt[:40]}")

    def _delegate_by_v2(self, view, outputs, since):
        spawned = sum('"task_name"' in output for output in outputs)
        namespace = view.v2_namespace or None
        if sum(read_mail(item) is not None for item in since) < spawned:
            return call("wait_agent", {"timeout_ms": 10_000}, namespace)
        if spawned < len(TASKS):
            task = {"task_name": f"child_{spawned}", "message": TASKS[spawned], "fork_turns": ("none", "all")[spawned]}
            return call("spawn_agent", task, namespace)
        return say("Done: Delegate.")

    def _delegate_by_v1(self, outputs):
        namespace = V1_NAMESPACE if self.release > (0, 130) else None
        spawned, is_waiting = divmod(len(outputs), 2)
        if not is_waiting:
            return call("spawn_agent", {"message": TASKS[spawned], "fork_context": spawned == 1}, namespace)
        children = re.findall(r'"agent_id":"(.+?)"', outputs[-1])
        name, field = ("wait", "ids") if self.release < (0, 130) else ("wait_agent", "targets")
        return call(name, {field: children, "timeout_ms": WAIT_MS}, namespace)


def _is_task(item):
    return (mail := read_mail(item)) is not None and mail.sender == "/root"
