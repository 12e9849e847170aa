"""The agents of a session as a tree, with what passed between them.

Each thread has its own story, in which it has noted what it sent and what it received. The tree is made in four steps:

1. Each thread's agent is placed under its parent. An agent that the capture only speaks of is added when it is named.
2. A note of sending and a note of receiving become one event, if their agents and the digests of their texts agree. A
   note without a partner is an event too, since a capture may hold only one end. An event hangs on the child.
3. An agent's status starts as that of its own last call, and follows what the others did to it after that.
4. An agent with a call in flight is running, and so is each one above it that is in mid-turn, since that one waits.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from threadtap.analysis.agents import ROOT, UNNAMED, USER, Agent, AgentStatus, Event, all_agents
from threadtap.analysis.session import Session, Thread, read_sessions
from threadtap.analysis.story import Note
from threadtap.errors import ThreadtapError
from threadtap.formats.at_work import TurnState
from threadtap.wire.exchange import Exchange

DEEPEST = 64  # Codex nests a few levels; a file can claim any number
TOO_DEEP = f"the agents are nested more than {DEEPEST} deep"
FAILED: tuple[AgentStatus, ...] = ("errored", "stopped")
MID_TURN: tuple[AgentStatus, ...] = ("unfinished", "running")
OPEN: tuple[AgentStatus, ...] = ("unfinished", "unknown")


def build_tree(exchanges: Iterable[Exchange]) -> list[Agent]:
    """The root agents, each with its children and the whole text of what passed between them."""
    return [root for session in read_sessions(exchanges) for root in roots_of(session)]


def roots_of(session: Session) -> list[Agent]:
    """The tree so far, which later exchanges leave as it is."""
    threads = list(session.threads.values())
    replays = [[thread] for thread in threads if thread.agent.origin == "replay"]
    others = [thread for thread in threads if thread.agent.origin != "replay"]
    roots = [root for team in (others, *replays) for root in _Team(team).roots]
    for agent in all_agents(roots):
        agent.children.sort(key=lambda child: child.started_at)
    return sorted(roots, key=lambda root: root.started_at)


def bring_up_to_date(roots: Iterable[Agent], state_of: Callable[[str], TurnState]) -> None:
    """Between two calls the wire is silent, so Codex is asked about the threads that are in mid-turn."""
    for root in roots:
        for agent in reversed(list(root.walk())):
            # A call in flight, its own or a child's, does not prove that the root's turn goes on.
            if agent.status not in MID_TURN or not agent.thread or agent.origin == "replay":
                continue
            state = state_of(agent.thread)
            is_waiting = state == "unknown" and any(child.status == "running" for child in agent.children)
            if state == "working" or is_waiting:
                agent.status = "running"
            elif state == "interrupted" and agent is root:
                agent.status = "interrupted"


def status_of_team(roots: Sequence[Agent]) -> AgentStatus:
    """That of its root, unless any of its agents is still at work."""
    if any(agent.status == "running" for agent in all_agents(roots)):
        return "running"
    return roots[-1].status if roots else "unknown"


class _Team:
    def __init__(self, threads: Sequence[Thread]) -> None:
        self._members = [(thread, replace(thread.agent, events=[], children=[])) for thread in threads]
        self._agents = [agent for _, agent in self._members]
        self._named: dict[str, Agent] = {agent.thread: agent for agent in self._agents if agent.thread}
        self._parents: dict[int, Agent] = {}
        self._arrived: defaultdict[tuple[int, int, int], deque[Note]] = defaultdict(deque)
        self._last_started = {id(agent): thread.story.last_started_at for thread, agent in self._members}
        self._failures = {id(agent): deque(thread.story.failures) for thread, agent in self._members}
        # Their first call is in flight, so they have not told their task yet.
        self._newcomers = {id(agent) for thread, agent in self._members if thread.in_flight and not agent.model_calls}
        self._only_asked_for: list[Agent] = []  # the capture ends before Codex has spawned them
        self._place_members()
        self._link()
        self._add_shutdowns()
        self._add_own_events()
        self._settle()
        self._mark_running()
        for agent in (agent for agent in self._agents if agent.status != "stopped"):
            agent.stop_cause = ""

    @property
    def roots(self) -> list[Agent]:
        return [agent for agent in self._agents if id(agent) not in self._parents]

    def _place_members(self) -> None:
        for thread, agent in self._members:
            agent.path = (agent.path or agent.thread) if thread.is_child else ROOT
            self._named.setdefault(agent.path, agent)
        for agent in (agent for thread, agent in self._members if thread.is_child):
            parent = self._named.get(agent.parent) or self._at_path(agent.path.rpartition("/")[0] or ROOT, agent)
            parent.thread = parent.thread or agent.parent
            self._adopt(parent, agent)

    def _at_path(self, path: str, witness: Agent) -> Agent:
        """The agent of that name, added if the capture only speaks of it."""
        if path not in self._named:
            if path.count("/") > DEEPEST:
                raise ThreadtapError(TOO_DEEP)
            thread = "" if path.startswith(("/", UNNAMED)) else path
            agent = Agent(witness.session, thread, path=path, origin=witness.origin)
            self._named[path] = agent
            self._agents.append(agent)
            above = path.rpartition("/")[0]
            if path != ROOT:
                self._adopt(self._at_path(above, witness) if above else witness, agent)
        return self._named[path]

    def _adopt(self, parent: Agent, child: Agent) -> None:
        if id(child) not in self._lineage(parent):
            self._parents[id(child)], child.parent = parent, child.parent or parent.thread
            parent.children.append(child)

    def _lineage(self, agent: Agent) -> list[int]:
        lineage = [id(agent)]
        while lineage[-1] in self._parents:
            lineage.append(id(self._parents[lineage[-1]]))
            if len(lineage) > DEEPEST:
                raise ThreadtapError(TOO_DEEP)
        return lineage

    def _peer(self, agent: Agent, note: Note) -> Agent:
        """The agent at the other end."""
        if note.spawns and note.peer not in self._named and (child := self._unnamed_child(agent, note)):
            return child
        if not note.peer:
            unnamed = f"{UNNAMED} {len(self._agents)}"
            return self._at_path(unnamed, agent) if note.spawns else self._parents.get(id(agent), agent)
        is_whole = note.peer in self._named or note.peer.startswith("/") or agent.version == "v1"
        return self._at_path(note.peer if is_whole else f"{agent.path}/{note.peer}", agent)

    def _unnamed_child(self, parent: Agent, spawn: Note) -> Agent | None:
        """The output that names a child may be missing. But the child holds the same task, or is about to tell it."""
        for child in parent.children:
            if self._arrived.get((id(parent), id(child), spawn.digest)):
                return child
        for child in parent.children if not spawn.peer else ():
            if id(child) in self._newcomers and not child.events:
                return child
        return None

    def _link(self) -> None:
        arrivals = [
            (self._peer(agent, note), agent, note) for thread, agent in self._members for note in thread.story.received
        ]
        for sender, recipient, note in arrivals:
            self._arrived[id(sender), id(recipient), note.digest].append(note)
        paired, unheard = set(), []
        for thread, agent in self._members:
            for note in thread.story.sent:
                if note.refusal:
                    self._add_refusal(agent, note)
                    continue
                recipient = self._peer(agent, note)
                waiting = self._arrived.get((id(agent), id(recipient), note.digest))
                arrival = waiting.popleft() if waiting and note.kind not in ("close", "resume") else None
                paired.add(id(arrival))
                if note.kind == "answer" and not arrival:
                    unheard.append((note, agent, recipient))
                else:
                    self._add_sent(note, agent, recipient, arrival)
        # Codex also notes an aborted turn when it exits. An interrupt that no call explains must be followed by a task.
        last_notes = (note for thread, _ in self._members for note in thread.story.received[-1:])
        exits = {id(note) for note in last_notes if note.kind == "interrupt"}
        for sender, recipient, note in arrivals:
            if id(note) not in paired and id(note) not in exits:
                self._hang(self._own_failure(sender, note) or note, sender, recipient, note)
        for note, agent, parent in unheard:
            self._add_unheard(note, agent, parent)

    def _add_refusal(self, agent: Agent, note: Note) -> None:
        refusal = f"a {note.kind} for {note.peer or 'a new agent'} was refused: {note.refusal}"
        failed = replace(note, kind="error", text=refusal, token=None)
        agent.events.append(failed.as_event(agent.path, agent.path))

    def _add_sent(self, note: Note, sender: Agent, recipient: Agent, arrival: Note | None) -> None:
        recipient.role = recipient.role or note.role or ("default" if note.spawns else "")
        self._hang(note, sender, recipient, arrival)
        if note.spawns and not note.has_result and recipient.key is None:
            self._only_asked_for.append(recipient)

    def _add_unheard(self, answer: Note, agent: Agent, parent: Agent) -> None:
        """A server may finish the reply to a turn that Codex has abandoned."""
        stops = (event.at for event in agent.events if event.kind in ("interrupt", "close"))
        if not any(answer.asked_at < at <= answer.at for at in stops):
            self._hang(answer, agent, parent, None)
        elif answer.asked_at >= self._last_started[id(agent)]:
            agent.status = "interrupted"

    def _own_failure(self, child: Agent, report: Note) -> Note | None:
        """The child's failing call, for the error that its parent was told of."""
        failures = self._failures.get(id(child), deque())
        earlier = [failure for failure in failures if failure.at <= report.at] or list(failures)[:1]
        if report.kind != "error" or not earlier:
            return None
        failure = next((failure for failure in earlier if failure.text), earlier[-1])
        failures.remove(failure)
        return failure if failure.text else replace(failure, text=report.text, characters=report.characters)

    def _add_shutdowns(self) -> None:
        """V1 reports only how a child's first turn ended, so a child that has answered was resumed since."""
        for thread, agent in self._members:
            for note in thread.story.shutdowns:
                child = self._peer(agent, note)
                if not any(event.kind in ("close", "answer") for event in child.events):
                    self._hang(note, agent, child, None)

    def _add_own_events(self) -> None:
        for thread, agent in self._members:
            above = self._parents[id(agent)].path if id(agent) in self._parents else USER
            agent.events += [note.as_event(agent.path, agent.path) for note in thread.story.compactions]
            turns = [note for turn in thread.story.turns for note in (turn.prompt, turn.ending) if note]
            for note in [*turns, *(failure for failure in self._failures[id(agent)] if failure.text)]:
                sender, recipient = (above, agent.path) if note.kind == "prompt" else (agent.path, above)
                agent.events.append(note.as_event(sender, recipient))

    def _hang(self, note: Note, sender: Agent, recipient: Agent, arrival: Note | None) -> None:
        event = replace(note.as_event(sender.path, recipient.path), received_in=arrival.exchange if arrival else None)
        if arrival and arrival.at < note.at:  # the call was only met later, in a history
            event = replace(event, at=arrival.at, order=arrival.order)
        (sender if id(recipient) in self._lineage(sender) else recipient).events.append(event)

    def _settle(self) -> None:
        stories = [thread.story for thread, _ in self._members]
        nicknames = {name: nickname for story in stories for name, nickname in story.nicknames.items()}
        interrupted_at = max((at for story in stories for at in story.root_interruptions), default=0)
        for agent in self._agents:
            agent.nickname = agent.nickname or nicknames.get(agent.path, "")
            agent.events.sort(key=lambda event: event.moment)
            times = [*(event.at for event in agent.events), *filter(None, (agent.started_at, agent.ended_at))]
            agent.started_at, agent.ended_at = min(times, default=0), max(times, default=0)
            if agent.version == "unknown" and not agent.is_started_by_codex:  # only a spawn passes a version on
                relatives = [self._parents.get(id(agent), agent), *agent.children]
                versions = (each.version for each in relatives if each.version not in ("none", "unknown"))
                agent.version = next(versions, "unknown")
                agent.mode = relatives[0].mode if id(agent) in self._newcomers else agent.mode
            last_started_at = self._last_started.get(id(agent), 0)
            agent.status = _latest_status(agent, last_started_at)
            if agent.path == ROOT and agent.status in ("unfinished", "completed") and interrupted_at > last_started_at:
                agent.status = "interrupted"
        for agent in self._only_asked_for:
            if agent.status == "unfinished":
                agent.status = "unknown"

    def _mark_running(self) -> None:
        for thread, member in self._members:
            member.model_calls += len(thread.in_flight)
            agent = member if thread.in_flight else None
            while agent:
                agent.status = "running"
                above = self._parents.get(id(agent))
                agent = above if above and above.status == "unfinished" else None


def _latest_status(agent: Agent, last_started_at: float) -> AgentStatus:
    """`agent.status` is that of its own last call, which began at `last_started_at`."""
    events = [event for event in agent.events if _is_about(agent, event)]
    # Closing takes a moment, in which the child can begin one more call. So a close counts whenever it was sent.
    openings = [event.kind for event in events if event.kind in ("close", "resume", "task", "message")]
    if openings[-1:] == ["close"] and agent.status != "stopped":
        return "closed"
    status = agent.status
    for event in (event for event in events if event.at >= last_started_at):
        status = _status_after(event, status, agent)
    return status


def _is_about(agent: Agent, event: Event) -> bool:
    subject = event.sender if event.kind in ("answer", "error") else event.recipient
    return subject == agent.path and event.sender != event.recipient


def _status_after(event: Event, status: AgentStatus, agent: Agent) -> AgentStatus:
    match event.kind:
        case "answer" if status in FAILED and not event.text:  # how Codex 0.146 later reports a failed V1 child
            return status
        case "answer":
            return "completed"
        case "error":
            return status if status in FAILED else "errored"
        case "interrupt" | "close" if status in OPEN:  # a close that counts here was undone by a resume
            return "interrupted"
        case "task" | "message" if agent.is_instruction(event):
            return "unfinished"
    return status
