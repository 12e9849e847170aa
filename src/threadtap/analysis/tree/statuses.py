"""What became of an agent. Its own last reply says a part, and the other agents know what happened after it."""

from threadtap.analysis.tree.agents import Agent, AgentStatus, Event

OPEN: tuple[AgentStatus, ...] = ("unfinished", "unknown")


def latest_status(agent: Agent, last_started_at: float) -> AgentStatus:
    """`agent.status` is that of its own last call, which began at `last_started_at`."""
    events = [event for event in agent.events if _is_about(agent, event)]
    # Closing takes a moment, in which the child can begin one more call. So a close counts whenever it was sent.
    openings = [event.kind for event in events if event.kind in ("close", "resume", "task", "message")]
    if openings[-1:] == ["close"]:
        return "closed"
    status = agent.status
    for event in (event for event in events if event.at >= last_started_at):
        status = _after(event, status, agent)
    return status


def _is_about(agent: Agent, event: Event) -> bool:
    subject = event.sender if event.kind in ("answer", "error") else event.recipient
    return subject == agent.path and event.sender != event.recipient


def _after(event: Event, status: AgentStatus, agent: Agent) -> AgentStatus:
    match event.kind:
        case "answer" if status == "errored" and not event.text:  # how Codex 0.146 later reports a failed V1 child
            return status
        case "answer":
            return "completed"
        case "error":
            return "errored"
        case "interrupt" | "close" if status in OPEN:  # a close that counts here was undone by a resume
            return "interrupted"
        case "task":
            return "unfinished"
        case "message" if agent.version == "v1":  # in V2 a message starts no turn
            return "unfinished"
    return status
