"""Random plans for a parent and its children, in which every call lands at a chosen moment of a child's work.

The planner follows each child just far enough to leave out what would be a race on native V1 too. It predicts no
result: those come from the native run.
"""

import random
from dataclasses import dataclass, field

HABITS = ("answer", "answer", "answer", "tool", "tool", "error", "false-alarm", "same", "long")
NAMES = "ABCDE"


@dataclass(frozen=True)
class Message:
    child: str
    number: int
    habit: str  # how the child treats it

    def __str__(self):
        return f"{self.child}{self.number} {self.habit}"


@dataclass(frozen=True)
class Call:
    tool: str
    children: tuple[str, ...]
    message: Message | None = None
    interrupt: bool = False
    timeout_ms: int = 40_000
    raced_ms: int = 0  # against a timer


# Cues, which the server carries out while the parent stands still.
@dataclass(frozen=True)
class AwaitRequest:
    """Until the child makes a model call for this message or a later one."""

    message: Message


@dataclass(frozen=True)
class RunTool:
    """Lets the child call its tool, and holds the model call after that."""

    message: Message


@dataclass(frozen=True)
class Release:
    message: Message
    after_ms: int


@dataclass(frozen=True)
class AwaitRest:
    """Until the child has ended its turn for this message."""

    message: Message


@dataclass
class Child:
    name: str
    state: str = "busy"  # or finished, idle, closed, retired
    sent: int = 0
    open: list[Message] = field(default_factory=list)  # since it was last at rest
    is_held: bool = False  # its model call for the first of those has surely arrived
    ran_tool: bool = False


@dataclass
class Plan:
    is_lite: bool
    websocket: bool
    actions: list = field(default_factory=list)
    finals: set[Message] = field(default_factory=set)  # whose answers end a child's work
    withdrawn: set[Message] = field(default_factory=set)  # surely unread when the child was stopped


class Planner:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.plan = Plan(is_lite=seed % 4 != 3, websocket=seed // 4 % 2 == 1)
        self.children = []

    def make(self):
        self.spawn()
        for _ in range(self.rng.randint(5, 12)):
            child = self.rng.choice(self.children)
            moves = self.moves(child)
            if len(self.children) < len(NAMES) and (not moves or self.rng.random() < 0.15):
                self.spawn()
            elif moves:
                self.rng.choice(moves)(child)
        for child in self.in_state("busy"):
            self.rng.choice([self.finish_during_wait, self.finish_during_wait, self.close])(child)
        for child in self.in_state("finished"):
            self.wait_at_rest(child)
        return self.plan

    def moves(self, child):
        if child.state == "busy":
            sends = [self.follow_up] * 4 + [self.interrupt]
            endings = [self.finish_during_wait] * 3 + [self.finish_unwatched, self.close]
            return [*sends, *endings, self.run_tool, self.resume, self.wait_in_vain]
        return {
            "finished": [self.wake, self.wake, self.wake, self.wait_at_rest, self.close, self.resume],
            "idle": [self.wake, self.wake, self.close, self.resume],
            "closed": [self.resume, self.resume, self.resume, self.wait_at_rest, self.close, self.send_in_vain],
            "retired": [],
        }[child.state]

    def in_state(self, *states):
        return [child for child in self.children if child.state in states]

    def do(self, *actions):
        self.plan.actions += actions

    def message(self, child):
        # Codex cuts a long result of a direct call, and the bridge does not.
        habit = self.rng.choice([habit for habit in HABITS if self.plan.is_lite or habit != "long"])
        child.sent += 1
        return Message(child.name, child.sent, habit)

    def begin_work(self, child, message):
        child.state, child.open, child.is_held, child.ran_tool = "busy", [message], False, False

    def hold(self, child):
        if not child.is_held:
            self.do(AwaitRequest(child.open[0]))
            child.is_held = len(child.open) == 1

    def withdraw(self, child):
        self.hold(child)
        self.plan.withdrawn.update(child.open[1:] if child.is_held else [])

    def abandon(self, child):
        """Codex 0.146 keeps a socket busy until the reply to a call that it has given up on."""
        if child.state == "busy" and self.plan.websocket:
            self.do(*(Release(message, 600) for message in child.open))

    def spawn(self):
        child = Child(NAMES[len(self.children)])
        self.children.append(child)
        self.begin_work(child, self.message(child))
        self.do(Call("spawn_agent", (child.name,), child.open[0]))

    def wake(self, child, interrupt=None):
        message = self.message(child)
        self.do(Call("send_input", (child.name,), message, self.rng.random() < 0.2 if interrupt is None else interrupt))
        self.abandon(child)
        self.begin_work(child, message)
        self.hold(child)  # until its turn has begun, native V1 still gives the status from before

    def interrupt(self, child):
        self.withdraw(child)
        self.wake(child, interrupt=True)

    def follow_up(self, child):
        overtakes_error = child.open[-1].habit == "error"
        if overtakes_error and len(child.open) > 1:
            return
        if overtakes_error or self.rng.random() < 0.8:
            self.hold(child)
        child.open.append(self.message(child))
        self.do(Call("send_input", (child.name,), child.open[-1]))
        if overtakes_error:
            # Releases differ in which of the two outcomes they keep afterwards, on V1 as on V2.
            self.finish_during_wait(child, first_after_ms=1500)
            child.state = "retired"

    def send_in_vain(self, child):
        self.do(Call("send_input", (child.name,), self.message(child)))

    def run_tool(self, child):
        if len(child.open) == 1 and child.open[0].habit == "tool" and not child.ran_tool:
            self.do(RunTool(child.open[0]))
            child.is_held = child.ran_tool = True

    def release(self, child, first_after_ms):
        delays = [first_after_ms, *(self.rng.choice([0, 0, 50, 400]) for _ in child.open[1:])]
        self.do(*map(Release, child.open, delays))
        self.plan.finals.add(child.open[-1])
        child.state = "finished"

    def finish_unwatched(self, child):
        self.release(child, 0)
        self.do(AwaitRest(child.open[-1]))

    def finish_during_wait(self, child, first_after_ms=None):
        self.release(child, first_after_ms or self.rng.choice([0, 100, 300, 600]))
        others = [other.name for other in self.in_state("busy", "idle") if self.rng.random() < 0.3]
        raced_ms = 9000 if self.plan.is_lite and self.rng.random() < 0.2 else 0
        self.do(Call("wait_agent", (*others, child.name), raced_ms=raced_ms))
        if child.open[-1].habit == "error":
            self.do(AwaitRest(child.open[-1]))  # native V1 reports an error before the turn has ended

    def wait_at_rest(self, child):
        others = self.in_state("busy", "idle", "finished", "closed")
        others = [other.name for other in others if other is not child and self.rng.random() < 0.3]
        self.do(Call("wait_agent", (child.name, *others)))

    def wait_in_vain(self, child):
        if self.rng.random() < 0.1:
            self.do(Call("wait_agent", (child.name,), timeout_ms=1))
        elif self.plan.is_lite:
            self.do(Call("wait_agent", (child.name,), raced_ms=300))

    def close(self, child):
        if child.state == "busy":
            self.withdraw(child)
        self.do(Call("close_agent", (child.name,)))
        self.abandon(child)
        child.state = "closed"

    def resume(self, child):
        if child.state == "busy":
            self.hold(child)
        self.do(Call("resume_agent", (child.name,)))
        if child.state == "closed":
            child.state = "idle"
