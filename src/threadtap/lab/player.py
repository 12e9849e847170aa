"""A model that follows a scenario."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from threadtap.errors import ThreadtapError
from threadtap.lab.script import Scenario, Step, View
from threadtap.wire.jsondata import to_json

# The same for any request, so that two runs of a scenario report the same totals.
STEP_INPUT_TOKENS = 100


@dataclass
class Actor:
    name: str  # "root", or the start of the task
    steps: Sequence[Step]
    position: int = 0
    failed: set[int] = field(default_factory=set)


class Player:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self.actors: dict[str, Actor] = {}  # by thread id

    def __call__(self, view: View) -> Step:
        if view.turn.thread_id not in self.actors:
            self.actors[view.turn.thread_id] = self._cast(view)
        actor = self.actors[view.turn.thread_id]
        step = actor.steps[min(actor.position, len(actor.steps) - 1)]
        if step.fail and (step.fail == 400 or actor.position not in actor.failed):
            actor.failed.add(actor.position)
            return step
        actor.position += 1
        return replace(step, fail=None, input_tokens=step.input_tokens or STEP_INPUT_TOKENS)

    def _cast(self, view: View) -> Actor:
        if not view.turn.parent_thread_id:
            return Actor("root", self._scenario.root)
        for task in reversed(view.heard):
            if task in self._scenario.children:
                return Actor(" ".join(task[:40].split()), self._scenario.children[task])
        raise ThreadtapError(f"a child did not get a task of the scenario: {to_json(view.history[-1:])[:300]}")
