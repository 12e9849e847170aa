"""Joins the threads' own accounts: a call in one thread and the mail in another are one event."""

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import replace

from threadtap.analysis.tree.agents import ROOT, UNNAMED, USER, Agent
from threadtap.analysis.tree.notes import Note
from threadtap.analysis.tree.statuses import OPEN, latest_status
from threadtap.analysis.tree.thread_log import ThreadLog
from threadtap.errors import ThreadtapError
from threadtap.store.running import RunningCall

DEEPEST = 64  # Codex nests a few levels; a file can claim any number
TOO_DEEP = f"the agents are nested more than {DEEPEST} deep"


class LinkedThreads:
    """The agents of one session."""

    def __init__(self, logs: Sequence[ThreadLog], running: Sequence[RunningCall] = ()) -> None:
        self._members = [(log, replace(log.agent, events=[], children=[])) for log in logs]
        self._agents = [agent for _, agent in self._members]
        self._named: dict[str, Agent] = {agent.thread: agent for agent in self._agents if agent.thread}
        self._parents: dict[int, Agent] = {}
        self._arrived: defaultdict[tuple[int, int, int], deque[Note]] = defaultdict(deque)
        self._last_started = {id(agent): log.last_started_at for log, agent in self._members}
        self._failures = {id(agent): deque(log.failures) for log, agent in self._members}
        self._only_asked_for: list[Agent] = []  # the capture ends before Codex has spawned them
        self._place_members()
        self._link()
        self._add_shutdowns()
        self._add_own_events()
        nicknames = {name: nickname for log in logs for name, nickname in log.nicknames.items()}
        for agent in self._agents:
            agent.nickname = agent.nickname or nicknames.get(agent.path, "")
            self._settle(agent, self._last_started.get(id(agent), 0))
        for agent in (agent for agent in self._only_asked_for if agent.status == "unfinished"):
            agent.status = "unknown"
        for call in running:
            self._mark_running(call)

    @property
    def roots(self) -> list[Agent]:
        return [agent for agent in self._agents if id(agent) not in self._parents]

    def _place_members(self) -> None:
        for log, agent in self._members:
            agent.path = (agent.path or agent.thread) if log.is_child else ROOT
            self._named.setdefault(agent.path, agent)
        for agent in (agent for log, agent in self._members if log.is_child):
            parent = self._named.get(agent.parent) or self._at_path(agent.path.rpartition("/")[0] or ROOT, agent)
            parent.thread = parent.thread or agent.parent
            self._adopt(parent, agent)

    def _at_path(self, path: str, witness: Agent) -> Agent:
        """The agent of that name, added if the capture only speaks of it."""
        if path not in self._named:
            if path.count("/") > DEEPEST:
                raise ThreadtapError(TOO_DEEP)
            agent = Agent(witness.session, "" if path.startswith(("/", UNNAMED)) else path, path=path)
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
        if note.spawns and note.peer not in self._named:
            # The output that names the child may be missing, but the child holds the same task.
            for child in agent.children:
                if self._arrived.get((id(agent), id(child), note.digest)):
                    return child
            if not note.peer:
                return self._at_path(f"{UNNAMED} {len(self._agents)}", agent)
        if not note.peer:
            return self._parents.get(id(agent), agent)
        is_whole = note.peer in self._named or note.peer.startswith("/") or agent.version == "v1"
        return self._at_path(note.peer if is_whole else f"{agent.path}/{note.peer}", agent)

    def _link(self) -> None:
        arrivals = [(self._peer(agent, note), agent, note) for log, agent in self._members for note in log.received]
        for sender, recipient, note in arrivals:
            self._arrived[id(sender), id(recipient), note.digest].append(note)
        paired, unheard = set(), []
        for log, agent in self._members:
            for note in log.sent:
                if note.refusal:
                    refusal = f"a {note.kind} for {note.peer or 'a new agent'} was refused: {note.refusal}"
                    failed = replace(note, kind="error", text=refusal, token=None)
                    agent.events.append(failed.as_event(agent.path, agent.path))
                    continue
                recipient = self._peer(agent, note)
                waiting = self._arrived.get((id(agent), id(recipient), note.digest))
                arrival = waiting.popleft() if waiting and note.kind not in ("close", "resume") else None
                paired.add(id(arrival))
                if note.kind == "answer" and not arrival:
                    unheard.append((note, agent, recipient))
                    continue
                recipient.role = recipient.role or note.role or ("default" if note.spawns else "")
                self._hang(note, agent, recipient, arrival)
                if note.spawns and not note.has_result and recipient.stated_thread is None:
                    self._only_asked_for.append(recipient)
        # Codex also notes an aborted turn when it exits. An interrupt that no call explains must be followed by a task.
        exits = {id(note) for log, _ in self._members for note in log.received[-1:] if note.kind == "interrupt"}
        for sender, recipient, note in arrivals:
            if id(note) not in paired and id(note) not in exits:
                self._hang(self._own_failure(sender, note) or note, sender, recipient, note)
        for note, agent, parent in unheard:
            # A server may finish the reply to a turn that Codex has abandoned.
            stops = (event.at for event in agent.events if event.kind in ("interrupt", "close"))
            if not any(note.asked_at < at <= note.at for at in stops):
                self._hang(note, agent, parent, None)
            elif note.asked_at >= self._last_started[id(agent)]:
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
        for log, agent in self._members:
            for note in log.shutdowns:
                child = self._peer(agent, note)
                if not any(event.kind in ("close", "answer") for event in child.events):
                    self._hang(note, agent, child, None)

    def _add_own_events(self) -> None:
        for log, agent in self._members:
            above = self._parents[id(agent)].path if id(agent) in self._parents else USER
            agent.events += [note.as_event(agent.path, agent.path) for note in log.compactions]
            for note in [*log.turns.notes(), *(failure for failure in self._failures[id(agent)] if failure.text)]:
                sender, recipient = (above, agent.path) if note.kind == "prompt" else (agent.path, above)
                agent.events.append(note.as_event(sender, recipient))

    def _hang(self, note: Note, sender: Agent, recipient: Agent, arrival: Note | None) -> None:
        event = replace(note.as_event(sender.path, recipient.path), received_in=arrival.exchange if arrival else None)
        if arrival and arrival.at < note.at:  # the call was only met later, in a history
            event = replace(event, at=arrival.at, order=arrival.order)
        (sender if id(recipient) in self._lineage(sender) else recipient).events.append(event)

    def _settle(self, agent: Agent, last_started_at: float) -> None:
        agent.events.sort(key=lambda event: event.moment)
        times = [*(event.at for event in agent.events), *filter(None, (agent.started_at, agent.ended_at))]
        agent.started_at, agent.ended_at = min(times, default=0), max(times, default=0)
        if agent.version == "unknown" and not agent.is_started_by_codex:  # only a spawn passes a version on
            relatives = [self._parents.get(id(agent), agent), *agent.children]
            agent.version = next((each.version for each in relatives if each.version in ("v1", "v2")), "unknown")
        agent.status = latest_status(agent, last_started_at)

    def _mark_running(self, call: RunningCall) -> None:
        """So is each agent above it that is in mid-turn, since that one is waiting."""
        agent: Agent | None = self._named.get(call.thread) or self._newcomer(call)
        while agent:
            agent.status = "running"
            above = self._parents.get(id(agent))
            agent = above if above and above.status == "unfinished" else None

    def _newcomer(self, call: RunningCall) -> Agent:
        """The agent whose first call this is. Before Codex named agents in their calls, only the order tells."""
        witness = Agent(call.session)
        parent = self._named.get(call.parent) or self._at_path(ROOT, witness)
        silent = [child for child in parent.children if not child.thread and child.status in OPEN]
        if not call.parent:
            agent = parent
        elif call.agent_name.startswith(f"{ROOT}/"):
            agent = self._at_path(call.agent_name, parent)
        elif len(silent) > 1:
            return silent[0]
        else:
            agent = silent[0] if silent else self._at_path(call.thread, parent)
        agent.thread, agent.model = agent.thread or call.thread, agent.model or call.model
        agent.started_at = agent.started_at or call.started_at
        return agent
