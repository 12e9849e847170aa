"""One thread's tool calls, each paired with its outputs and with what the rollout says of it."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from threadtap.analysis.calls import Call, working_folder
from threadtap.translate.bridge.cells import is_exec
from threadtap.wire.exchange import Exchange
from threadtap.wire.history import Item
from threadtap.wire.jsondata import JsonObject, as_text, embedded_object
from threadtap.wire.phrases import SCRIPT_RUNNING
from threadtap.wire.tool_actions import ToolAction, recorded_actions
from threadtap.wire.tools import qualified_name


@dataclass(slots=True)
class ToolCall:
    item: Item
    exchange: Exchange  # whose reply asked for it
    folder: str  # the thread's working directory; empty if the capture does not say
    outputs: list[Item] = field(default_factory=list)  # a script has one for each time that it yielded
    recorded: list[ToolAction] = field(default_factory=list)  # by the rollout
    is_fully_recorded: bool = False

    @property
    def name(self) -> str:
        name = qualified_name(self.item.json) or as_text(self.item.json.get("type")).removesuffix("_call")
        return name.removeprefix("functions.")

    @property
    def arguments(self) -> JsonObject:
        return embedded_object(self.item.given)

    @property
    def is_script(self) -> bool:
        return is_exec(self.item.json)


class ToolCalls:
    """Without the calls to the agent tools, which the thread's story has."""

    def __init__(self) -> None:
        self.calls: list[ToolCall] = []
        self._folder = ""
        # A `wait`, and a cell of the bridge, stand for the script that they go on with.
        self._by_id: dict[str, ToolCall | None] = {}
        self._answered: set[str] = set()
        self._reused_ids: set[str] = set()
        self._latest_script: ToolCall | None = None
        self._scripts_by_cell: dict[str, ToolCall] = {}
        self._actions_seen: set[ToolAction] = set()

    def add(self, call: Call) -> None:
        self._folder = working_folder(call) or self._folder
        for item in (*call.gained, *call.replied):
            if item.kind == "call":
                self._read_call(item, call.exchange)
            elif item.kind == "output":
                self._read_output(item)
        self.add_actions(recorded_actions(call.exchange))

    def add_actions(self, actions: Iterable[ToolAction]) -> None:
        """A rollout also has what the capture is not about: a fork's origin, and turns that went around the proxy."""
        for action in actions:
            call = self._by_id.get(action.call_id)
            if call is None or action in self._actions_seen or action.call_id in self._reused_ids:
                continue
            self._actions_seen.add(action)  # a proxy that starts reads each rollout from its top
            if action.kind == "script":
                call.is_fully_recorded = True
            elif not action.target:
                call.recorded.append(action)

    def _read_call(self, item: Item, exchange: Exchange) -> None:
        call_id = item.call_id or as_text(item.json.get("id"))
        if call_id in self._answered:  # some providers number their calls anew in each reply
            self._answered.remove(call_id)
            self._reused_ids.add(call_id)
        elif call_id and call_id in self._by_id:  # the same reply again, after a retry
            return
        call = ToolCall(item, exchange, self._folder)
        if item.agent_call:
            self._by_id[call_id] = None
        elif item.is_bridges:
            self._by_id[call_id] = self._latest_script if call.is_script else None
        elif call.name == "wait":
            self._by_id[call_id] = self._scripts_by_cell.get(str(call.arguments.get("cell_id")), self._latest_script)
        else:
            self._by_id[call_id] = call
            self.calls.append(call)
            self._latest_script = call if call.is_script else self._latest_script

    def _read_output(self, item: Item) -> None:
        call = self._by_id.get(item.call_id)
        if call is None or item.is_notice or item.call_id in self._answered:
            return
        self._answered.add(item.call_id)
        call.outputs.append(item)
        if call.is_script and (cell := SCRIPT_RUNNING.match(item.text)):
            self._scripts_by_cell[cell[1]] = call
