"""One of Codex's sessions: a root and its descendants, each a thread of calls. Every reader is a function of it."""

from collections.abc import Iterable, Sequence
from pathlib import PurePath

from threadtap.analysis.agents import REVIEWER, ROOT, Agent
from threadtap.analysis.calls import Call, CallReader, working_folder
from threadtap.analysis.classify import Classifier
from threadtap.analysis.story import Story
from threadtap.analysis.tool_calls import ToolCalls
from threadtap.progress import tracked
from threadtap.wire.exchange import Exchange, translation_of
from threadtap.wire.jsondata import as_text
from threadtap.wire.phrases import REVIEWER_KIND


class Thread:
    def __init__(self, first: Exchange, *, keeps_calls: bool) -> None:
        self.id = first.turn.thread_id
        # What its own exchanges say of it. The tree adds what the other threads know.
        self.agent = Agent(first.session, self.id, origin=first.origin, started_at=first.started_at)
        self.is_child = bool(first.turn.parent_thread_id)
        self.calls: list[Call] = []
        self.in_flight: list[Call] = []
        self.story = Story(self.agent, is_brief=not keeps_calls)
        self.tool_calls = ToolCalls()
        self._keeps_calls = keeps_calls
        self._reader, self._classify = CallReader(), Classifier()
        self._turn_id: str | None = None

    @property
    def model_calls(self) -> list[Call]:
        return [call for call in [*self.calls, *self.in_flight] if call.exchange.is_model_call]

    def add(self, exchange: Exchange) -> Call:
        self._classify_once_a_turn(exchange)
        self.identify(exchange)
        self._count(exchange)
        call = self._reader.read(exchange, is_child=self.is_child, path=self.agent.path)
        self.story.add(call, is_child=self.is_child)
        if self._keeps_calls:
            self.calls.append(call)
            self.tool_calls.add(call)
        elif exchange.answer is not None:
            self._reader.forget_bodies()
            self._classify = Classifier()
        return call

    def identify(self, exchange: Exchange) -> None:
        agent, stated, turn = self.agent, exchange.stated, exchange.turn
        agent.parent = agent.parent or turn.parent_thread_id
        agent.model = exchange.model.name or agent.model
        agent.provider = exchange.model.provider
        if exchange.rewritten or exchange.local:
            agent.mode = translation_of(exchange.mode)
        agent.role = as_text(stated.get("agent_role")) or agent.role
        agent.nickname = as_text(stated.get("agent_nickname")) or agent.nickname
        path = as_text(stated.get("agent_path")) or turn.agent_name
        if path != ROOT:  # which a V1 child says too
            agent.path = agent.path or path

    def _classify_once_a_turn(self, exchange: Exchange) -> None:
        agent, turn = self.agent, exchange.turn
        if agent.version != "unknown" and turn.turn_id == self._turn_id:
            return
        found, self._turn_id = self._classify.codex_side(exchange), turn.turn_id
        if found.surface != "unknown":
            agent.version = found.surface
        self.is_child |= found.agent == "child"
        if self.is_child and not found.spawned:
            agent.is_started_by_codex = True
            agent.is_reviewer = turn.subagent_kind == REVIEWER_KIND
            agent.role = REVIEWER if agent.is_reviewer else turn.subagent_kind

    def _count(self, exchange: Exchange) -> None:
        agent = self.agent
        agent.started_at = min(agent.started_at, exchange.started_at)
        agent.ended_at = max(agent.ended_at, exchange.ended_at)
        agent.transforms += [name for name in exchange.transforms if name not in agent.transforms]
        if not exchange.is_model_call:
            return
        agent.model_calls += 1
        agent.substitutions += [each for each in exchange.model.substitutions if each not in agent.substitutions]
        if tokens := exchange.tokens:
            agent.input_tokens += tokens.input
            agent.cached_tokens += tokens.cached
            agent.output_tokens += tokens.output


class Session:
    """Threads may interleave in any way, but each thread's exchanges come in order.

    One that does not keep its calls can be held all day: it has only totals, and the start of each message.
    """

    def __init__(self, id: str, *, keeps_calls: bool = True) -> None:
        self.id = id
        self.threads: dict[str, Thread] = {}
        self.calls: list[Call] = []  # of all threads, in the order in which they were added
        self.in_flight: list[Call] = []
        self.folder = ""  # the root's working directory when it began
        self.repository = ""  # the root of the one that holds that folder, where Codex states it
        self.is_title = False  # whether Codex began it, out of sight, to have a model name another session
        self._keeps_calls = keeps_calls
        self._is_located = False

    def add(self, exchange: Exchange) -> Call:
        call = Call(exchange) if exchange.kind == "other" else self._thread_of(exchange).add(exchange)
        self._locate(call)
        if self._keeps_calls:
            self.calls.append(call)
        return call

    def set_in_flight(self, exchanges: Sequence[Exchange]) -> None:
        """The calls that a proxy is still waiting for, in place of those that were set before."""
        for thread in self.threads.values():
            thread.in_flight = []
        ended = {call.exchange.id for call in self.calls} if exchanges else set()
        self.in_flight = [Call(each) for each in exchanges if each.id not in ended and each.is_model_call]
        for call in self.in_flight:
            thread = self._thread_of(call.exchange)
            thread.in_flight.append(call)
            self.folder = self.folder or working_folder(call)
            if not thread.agent.model_calls:  # a prewarm need not name its agent
                thread.identify(call.exchange)

    @property
    def root_interruptions(self) -> set[float]:
        """When the user stopped the root. Mostly it is a child's call that tells."""
        return {at for thread in self.threads.values() for at in thread.story.root_interruptions}

    def _thread_of(self, exchange: Exchange) -> Thread:
        self.is_title |= exchange.makes_title
        key = exchange.thread_key
        if key not in self.threads:
            self.threads[key] = Thread(exchange, keeps_calls=self._keeps_calls)
            self.threads[key].agent.key = key
        return self.threads[key]

    def _locate(self, call: Call) -> None:
        """A child may work elsewhere, so it counts only until the root has spoken."""
        turn = call.exchange.turn
        if not self._is_located and (folder := working_folder(call)):
            self.folder, self._is_located = folder, not turn.parent_thread_id
        for root in turn.repositories:
            if not self.repository and self._is_located and PurePath(self.folder).is_relative_to(root):
                self.repository = root

    def thread_of(self, agent: Agent) -> Thread | None:
        """None for an agent that the others only spoke of."""
        return None if agent.key is None else self.threads[agent.key]

    def agents_by_exchange(self, agents: Iterable[Agent]) -> dict[str, Agent]:
        """`agents` are those of its tree."""
        threads = ((agent, thread) for agent in agents if (thread := self.thread_of(agent)))
        return {call.exchange.id: agent for agent, thread in threads for call in (*thread.calls, *thread.in_flight)}


def read_sessions(exchanges: Iterable[Exchange]) -> list[Session]:
    """The earliest first."""
    sessions: dict[str, Session] = {}
    for exchange in tracked(exchanges, "Analysing"):
        if exchange.session not in sessions:
            sessions[exchange.session] = Session(exchange.session)
        sessions[exchange.session].add(exchange)
    return sorted(sessions.values(), key=lambda session: session.calls[0].exchange.started_at)
