"""A team of agents, and what passed between them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeVar

from threadtap.analysis.classify.surface import Surface
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.token import Token

EventKind = Literal["prompt", "task", "message", "interrupt", "close", "resume", "answer", "error", "compaction"]
AgentStatus = Literal["running", "completed", "errored", "interrupted", "closed", "unfinished", "unknown"]
ROOT = "/root"
USER = "user"
REVIEWER = "reviewer"
UNNAMED = "unnamed agent"
SHORT_THREAD = 8
Account = TypeVar("Account")


@dataclass(frozen=True, slots=True)
class Event:
    kind: EventKind
    at: float  # Unix seconds
    exchange: str  # where it was sent, or failing that where it arrived
    sender: str  # an agent's path, or "user"
    recipient: str
    text: str = ""  # empty for a token
    characters: int = 0  # more than the text has, if it was clipped
    token: Token | None = None
    received_in: str | None = None  # the recipient's exchange
    order: int = 0  # breaks ties: a saved request has one time for its whole history, or none

    @property
    def moment(self) -> tuple[float, int]:
        return self.at, self.order

    def as_json(self) -> JsonObject:
        plain = ("kind", "at", "exchange", "received_in", "sender", "recipient")
        sealed = {"encrypted": self.token is not None, "token": self.token and self.token.as_json()}
        return {name: getattr(self, name) for name in plain} | {"text": None if self.token else self.text} | sealed


@dataclass(slots=True)
class Agent:
    """What the capture does not say is empty. An agent that others only spoke of has no exchanges."""

    session: str
    thread: str = ""
    parent: str = ""  # its thread
    path: str = ""  # V1 has no paths, and names a child by its thread
    role: str = ""
    nickname: str = ""
    model: str = ""  # for a routed agent, its provider's name for it
    provider: str = ""  # the host that a route sent its latest call to
    version: Surface = "unknown"  # on Codex's side of the proxy
    mode: str = "observe"  # as soon as the proxy has rewritten any of its traffic, the mode that did
    status: AgentStatus = "unknown"
    is_reviewer: bool = False  # of its parent's requests for approval. Codex starts it, and no agent delegates to it
    stated_thread: str | None = None  # as its own exchanges give it. A root that gives none learns it from a child
    model_calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    started_at: float = 0
    ended_at: float = 0
    events: list[Event] = field(default_factory=list)  # in order; those between two agents hang on the child
    children: list["Agent"] = field(default_factory=list)  # and its reviewers
    is_started_by_codex: bool = False  # a reviewer, a `/review` or the like, and not a spawned child

    @property
    def label(self) -> str:
        """Thread ids start with the time, so their ends tell them apart."""
        if self.path.startswith(("/", UNNAMED)):
            return self.path
        return f"{REVIEWER if self.is_reviewer else self.nickname or 'agent'} {self.path[-SHORT_THREAD:]}"

    @property
    def model_label(self) -> str:
        return f"{self.model} at {self.provider}" if self.provider else self.model

    def walk(self) -> Iterator["Agent"]:
        """Itself, then its descendants, depth first."""
        waiting = [self]
        while waiting:
            yield (agent := waiting.pop())
            waiting += reversed(agent.children)

    def as_json(self) -> JsonObject:
        named = ("session", "thread", "path", "role", "nickname", "model", "provider", "version", "mode", "status")
        counted = ("model_calls", "input_tokens", "cached_tokens", "output_tokens", "started_at", "ended_at")
        return {
            **{name: getattr(self, name) or None for name in named},
            "parent_thread": self.parent or None,
            **{name: getattr(self, name) for name in counted},
            "children": [child.path for child in self.children if not child.is_reviewer],
            "reviewers": [child.path for child in self.children if child.is_reviewer],
            "events": [event.as_json() for event in self.events],
        }


def all_agents(roots: Iterable[Agent]) -> list[Agent]:
    return [agent for root in roots for agent in root.walk()]


def own_account(agent: Agent, by_thread: Mapping[tuple[str, str], Account]) -> Account | None:
    """What was gathered for it, by session and thread."""
    return None if agent.stated_thread is None else by_thread.get((agent.session, agent.stated_thread))


def events_in_order(agents: Iterable[Agent]) -> list[Event]:
    return sorted((event for agent in agents for event in agent.events), key=lambda event: event.moment)
