"""What a thread's history says about its children."""

from dataclasses import dataclass, replace

from threadtap.wire.jsondata import JsonObject, as_objects, as_text, embedded_object

Status = str | JsonObject  # as V1 spells it
RUNNING, INTERRUPTED, NOT_FOUND, IDLE = "running", "interrupted", "not_found", "pending_init"
MOST_AGENTS = 512
CUT_ANSWER = '"agent_status":{"completed":"'


@dataclass(frozen=True, slots=True)
class Agent:
    status: Status
    closed: bool = False
    sure: bool = True  # False: Codex must be asked before a wait relies on the status


def is_final(status: Status) -> bool:
    return isinstance(status, dict) or status in (NOT_FOUND, "shutdown")


def listed_status(listing: str, path: str) -> Status:
    if CUT_ANSWER in listing and not embedded_object(listing):
        return {"completed": listing.partition(CUT_ANSWER)[2]}  # Codex cut the listing to size
    entries = as_objects(embedded_object(listing).get("agents"))
    return next((entry["agent_status"] for entry in entries if entry.get("agent_name") == path), NOT_FOUND)


class Roster:
    """Each event sets a state, so a history can be read again over what was remembered of it."""

    def __init__(self, remembered: dict[str, Agent]) -> None:
        self.agents = dict(list(remembered.items())[-MOST_AGENTS:])
        self._just_sent: set[str] = set()

    def new_prompt(self) -> None:
        """Codex may have been restarted since, without the children that were running."""
        self.agents |= {path: Agent(RUNNING, sure=False) for path, agent in self.agents.items() if _is_working(agent)}

    def new_call(self) -> None:
        self._just_sent.clear()

    def answered(self, path: str, status: Status) -> None:
        # An answer that arrives together with a follow-up's receipt may be the one from before it.
        self.agents[path] = replace(self._agent(path), status=status, sure=path not in self._just_sent)

    def step_done(self, purpose: str, arguments: JsonObject, output: str) -> None:
        """Notes one of the bridge's own V2 calls."""
        result = embedded_object(output)
        path = as_text(arguments.get("target") or arguments.get("path_prefix"))
        agent = self._agent(path)
        if purpose == "spawn" and "task_name" in result:
            self.agents[result["task_name"]] = Agent(RUNNING)
        elif purpose == "send" and not output:
            self.agents[path] = Agent(RUNNING)
            self._just_sent.add(path)
        elif purpose == "close" and "previous_status" in result:
            stopped = INTERRUPTED if result["previous_status"] == RUNNING else agent.status
            self.agents[path] = Agent(stopped, closed=True)
        elif purpose == "resume" and agent.closed:
            self.agents[path] = Agent(INTERRUPTED if agent.status == INTERRUPTED else IDLE)
        elif purpose in ("list", "resume"):
            listed = listed_status(output, path)
            # A listing cuts answers short and forgets finished children, so mail wins.
            keep_answer = isinstance(agent.status, dict) and is_final(listed)
            unloaded = purpose == "resume" and listed == NOT_FOUND and path in self.agents
            self.agents[path] = Agent(agent.status if keep_answer else IDLE if unloaded else listed, agent.closed)

    def status(self, path: str) -> Status | None:
        """None where Codex must be asked."""
        agent = self._agent(path)
        return NOT_FOUND if agent.closed else agent.status if agent.sure else None

    def is_closed(self, path: str) -> bool:
        return self._agent(path).closed

    def _agent(self, path: str) -> Agent:
        return self.agents.get(path, Agent(NOT_FOUND, sure=False))


def _is_working(agent: Agent) -> bool:
    return agent.status == RUNNING and not agent.closed
