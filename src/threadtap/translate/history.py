"""Reads Codex's history once: finds the bridge's jobs, and folds them into what the model wrote and should see.

The folded history depends on nothing but the items, so its prefix is stable and the prompt cache holds.
"""

from collections.abc import Callable

from threadtap.translate import carriers, cells, outputs
from threadtap.translate.agents import RUNNING, Agent, Roster
from threadtap.translate.jobs import DirectJob, Job, ScriptJob, Slot
from threadtap.translate.mail import delivered_mail, status_of
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.items import CALL_TYPES, FINAL_ANSWER, OUTPUT_TYPES, Mail, notification, text_of
from threadtap.wire.jsondata import JsonObject, as_objects, as_text, embedded_object

Readable = Callable[[JsonObject, Mail], JsonObject]
NEVER = -1


class History:
    def __init__(self, remembered: dict[str, Agent], readable: Readable) -> None:
        self.jobs: dict[str, Job] = {}
        self.roster = Roster(remembered)
        self.has_sealed_mail = False
        self._readable = readable
        self._folded: list[JsonObject | Slot] = []
        self._slots: dict[str, Slot] = {}  # by the id of the model's call
        self._own_calls: dict[str, JsonObject] = {}
        self._yielded: dict[str, ScriptJob] = {}  # by Codex's cell id
        self._position = 0
        self._last_model_item = self._last_prompt = self._last_typed = NEVER
        self._items: list[JsonObject] = []

    def leads_to(self, items: list[JsonObject], readable: Readable) -> bool:
        """Whether reading on gives what reading `items` afresh would."""
        return self._readable is readable and items[: len(self._items)] == self._items

    def read_on(self, items: list[JsonObject]) -> None:
        for item in items[len(self._items) :]:
            self._read(item)
        self._items = items

    def folded(self) -> list[JsonObject]:
        return [
            entry.outputs[0][1] | {"output": entry.job.output(entry)} if isinstance(entry, Slot) else entry
            for entry in self._folded
        ]

    def is_live(self, job: Job, turn: str) -> bool:
        """A fork and the turn after an interrupt inherit paused jobs, which must never be resumed."""
        since = job.slot.position
        return since > self._last_model_item and (since > self._last_prompt or (turn != "" and job.turn == turn))

    def is_steered(self, job: Job) -> bool:
        """Whether the user has typed something that the model has yet to see."""
        return self._last_typed > job.slot.position

    def _read(self, item: JsonObject) -> None:
        self._position += 1
        kind = item.get("type")
        if kind in CALL_TYPES:
            self._read_call(item)
        elif kind in OUTPUT_TYPES:
            self._read_output(item)
        elif mail := delivered_mail(item):
            self._read_mail(item, mail)
        else:
            if item.get("role") == "user":
                self._new_prompt()
                if not text_of(item).startswith("<"):  # Codex's own notices are tagged
                    self._last_typed = self._position
            elif kind == "reasoning" or item.get("role") == "assistant":
                self._last_model_item = self._position
            self._folded.append(item)

    def _new_prompt(self) -> None:
        self._last_prompt = self._position
        self.roster.new_prompt()

    def _read_mail(self, item: JsonObject, mail: Mail) -> None:
        if mail.kind != FINAL_ANSWER:
            self._new_prompt()
        elif not mail.encrypted:
            self.roster.answered(mail.sender, status_of(mail))
        self.has_sealed_mail |= mail.encrypted
        self._folded.append(item if mail.encrypted else self._readable(item, mail))

    def _read_call(self, item: JsonObject) -> None:
        call_id = as_text(item.get("call_id"))
        self.roster.new_call()
        if call_id.startswith(PROXY_CALL):
            self._read_own_call(item, call_id)
            return
        self._last_model_item = self._position
        self._slots.pop(call_id, None)  # some providers reuse ids
        if job := _job_begun_by(item):
            self.jobs[job.key] = job
        elif item.get("name") == "wait" and (
            job := self._yielded.pop(str(embedded_object(item.get("arguments")).get("cell_id")), None)
        ):
            job.slot = Slot(job, item)
        if job:
            self._slots[call_id] = job.slot
            job.items.append(item)
        self._folded.append(job.slot.call if job else item)

    def _read_own_call(self, item: JsonObject, call_id: str) -> None:
        job, step = self._owner(call_id)
        self._own_calls[call_id] = item
        if job is None:
            # A job that a compaction had dropped comes back whole.
            for restored in as_objects(carriers.carried(item).get("items")):
                self._read(restored)
            return
        job.items.append(item)
        if isinstance(job, ScriptJob) and cells.is_exec(item):
            job.replies.append(cells.data_in(item, cells.REPLY_LINE))
        elif isinstance(job, DirectJob) and step == "result":
            job.result = as_text(carriers.carried(item).get("result"))

    def _read_output(self, item: JsonObject) -> None:
        call_id = as_text(item.get("call_id"))
        is_own = call_id.startswith(PROXY_CALL)
        slot = self._slots.get(call_id)
        job, step = self._owner(call_id) if is_own else (slot.job if slot else None, "")
        if job:
            job.items.append(item)
        if is_own and not cells.is_exec(call := self._own_calls.get(call_id, {})):
            self._read_step(job, step, embedded_object(call.get("arguments")), text_of(item))
        elif isinstance(job, ScriptJob) and item.get("name") and item["type"] == "custom_tool_call_output":
            self._read_notification(job, item)
        elif job:
            self._fill(slot or job.slot, item)
        elif not is_own:
            self._folded.append(item)

    def _read_step(self, job: Job | None, step: str, arguments: JsonObject, output: str) -> None:
        purpose = step.rpartition("_")[2]
        self.roster.step_done(purpose, arguments, output)
        if job:
            job.steps[step] = output
        if purpose == "close" and embedded_object(output).get("previous_status") == RUNNING:
            self._folded.append(notification(as_text(arguments.get("target")), "shutdown"))

    def _read_notification(self, job: ScriptJob, item: JsonObject) -> None:
        if not job.take_report(text := text_of(item)):
            own_text = text.removeprefix(cells.REPORT_MARK)
            self._folded.append(item | {"call_id": job.call["call_id"], "output": own_text})

    def _fill(self, slot: Slot, item: JsonObject) -> None:
        job = slot.job
        if not slot.outputs:
            slot.position = self._position
            self._folded.append(slot)
        slot.outputs.append((job.cell if isinstance(job, ScriptJob) else 0, item))
        if isinstance(job, ScriptJob) and (running := outputs.RUNNING.match(outputs.heading_of(item))):
            self._yielded[running[1]] = job

    def _owner(self, own_call_id: str) -> tuple[Job | None, str]:
        key, _, step = own_call_id.removeprefix(PROXY_CALL).partition("_")
        return self.jobs.get(key), step


def _job_begun_by(item: JsonObject) -> Job | None:
    if cells.is_exec(item) and (data := cells.data_in(item, cells.JOB_LINE)):
        return ScriptJob(data["key"], data["turn"], item | {"input": data["code"]})
    if "call" in (data := carriers.carried(item)):
        rest = {name: value for name, value in item.items() if name != "namespace"}
        return DirectJob(data["key"], data["turn"], rest | data["call"], data["tool"], data["at"])
    return None
