"""What is running now, in all of the user's proxies.

Each proxy listens on a Unix socket in the brake's folder, which no web page and no other user can reach. It reads
nothing from it. It answers a connection by taking up any new order, and then listing the agents that it has seen.
The socket's name starts with the proxy's process id.
"""

import os
import socket
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import Literal

import msgspec

from threadtap.analysis.agents import ROOT, label_of
from threadtap.analysis.wording import cause_in_words
from threadtap.brake.counts import EVERYONE, Counts, Order, brake_folder
from threadtap.brake.verdicts import Gauge, order_key
from threadtap.codex.config import codex_home
from threadtap.formats.at_work import CodexNow
from threadtap.ledger.selection import project_name, project_of
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.meters import Meter

ANSWER_SECONDS = 3
SILENT_SECONDS = 3  # how long after a reply an agent counts as running, if Codex's files do not say
STOPPED_SECONDS = 3600  # how long a stopped agent stays in view
LONGEST_ADDRESS = 100  # bytes; the system's bound is a little more
INTERNAL = ("session_figures", "gauges", "is_calling", "at")


class AgentNow(msgspec.Struct):
    """None is unknown. Calls, tokens and cost are those of its whole life, and a rate is that of the last minute."""

    session: str
    agent: str  # its path; V1 has none, and names a child by its thread
    thread: str
    parent_thread: str | None
    project: str | None
    task: str | None = None  # its start; for the root, that of the user's prompt
    status: Literal["running", "paused", "stopped"] = "running"
    doing: str = ""  # empty once its turn has ended
    cause: str | None = None  # of a stop: `stop`, or a limit such as `prompt.calls`
    calls: int = 0
    tokens: int = 0
    cost: float | None = None
    calls_per_minute: int = 0
    tokens_per_minute: int = 0
    cost_per_minute: float | None = None
    limit: str | None = None  # the one that it is nearest to
    limit_used_percent: float | None = None
    session_figures: tuple[int, int, float | None] = (0, 0, None)  # calls, tokens and cost, with its finished agents
    gauges: list[Gauge] = []  # of every limit that it counts towards
    is_calling: bool = False  # or waiting to, in a pause
    at: float = 0  # when its latest call began or ended

    @property
    def label(self) -> str:
        return label_of(self.agent)

    @property
    def project_name(self) -> str:
        return project_name(self.project) or "unknown project"

    @property
    def activity(self) -> str:
        return self.doing or f"stopped by {cause_in_words(self.cause or 'stop')}"


class Now(msgspec.Struct):
    agents: list[AgentNow]  # those in mid-turn: session by session, and each after its parent
    stopped: list[AgentNow] = []  # those whose turn the brake has lately ended
    meters: list[Meter] = []  # of the plan's windows that have not reset since they were stated
    prompts: dict[str, str | None] = {}  # the start of each session's latest
    is_all_paused: bool = False  # so a new session will wait too

    def teams(self) -> dict[str, list[AgentNow]]:
        """By session, in an order that stopping an agent does not change."""
        teams: dict[str, list[AgentNow]] = {}
        for agent in sorted((*self.agents, *self.stopped), key=_place):
            teams.setdefault(agent.session, []).append(agent)
        return teams

    def records(self) -> Iterator[JsonObject]:
        """As `top --json` prints them."""
        for agent in self.agents:
            fields = {name: value for name, value in msgspec.structs.asdict(agent).items() if name not in INTERNAL}
            yield fields | {"meters": [meter.as_json() for meter in self.meters]}


def running_now() -> Now:
    seen, codex, now = seen_agents(), CodexNow(codex_home()), time.time()
    agents: list[AgentNow] = []
    waiting = set()  # the parents of running agents
    for row in (row for row in reversed(seen) if row.doing):
        state = "working" if row.is_calling else codex.state_of(row.thread)
        seems_busy = now - row.at < SILENT_SECONDS or (row.session, row.thread) in waiting
        if state == "working" or (state == "unknown" and seems_busy):
            agents.insert(0, row)
            waiting.add((row.session, row.parent_thread))
    stopped = [row for row in seen if row.cause and not row.doing and now - row.at < STOPPED_SECONDS]
    for row in (*agents, *stopped):
        row.project = row.project and project_of(row.project)
    found = Now(agents, stopped, prompts={row.session: row.task for row in seen if row.agent == ROOT})
    if brake_folder().is_dir():
        with closing(Counts(brake_folder(), may_create=False)) as counts, counts.locked():
            found.meters = [window.meter for window in counts.windows.values() if now < window.ends_at]
            order = counts.get(Order, order_key(EVERYONE))
            found.is_all_paused = order is not None and order.kind == "pause"
    return found


def seen_agents() -> list[AgentNow]:
    """All that the running proxies know, at work or not. By the time of its answer, each obeys every order."""
    rows: list[AgentNow] = []
    for path in filterfalse(_is_suspended, brake_folder().glob("*.sock")):
        with (
            suppress(OSError, msgspec.DecodeError),
            socket.socket(socket.AF_UNIX) as client,
            address_of(path) as address,
        ):
            client.settimeout(ANSWER_SECONDS)
            try:
                client.connect(address)
            except ConnectionRefusedError:
                if time.time() - path.stat().st_mtime > ANSWER_SECONDS:  # its proxy was killed
                    path.unlink()
                continue
            rows += msgspec.json.decode(b"".join(iter(lambda: client.recv(1 << 16), b"")), type=list[AgentNow])
    latest = {(row.session, row.thread): row for row in sorted(rows, key=lambda row: row.at)}
    return sorted(latest.values(), key=_place)


def _place(row: AgentNow) -> tuple[str, bool, list[str]]:
    return row.session, row.agent != ROOT, row.agent.split("/")


def _is_suspended(path: Path) -> bool:
    """After Ctrl-Z a proxy answers nothing, and waiting for it would delay the orders to all others."""
    import psutil  # slow to import

    with suppress(psutil.Error, ValueError):
        status: str = psutil.Process(int(path.name.partition("-")[0])).status()
        return status == "stopped"
    return False


@contextmanager
def address_of(path: Path) -> Iterator[str]:
    """A socket's address is short, so Linux reaches one in a deep folder through that folder's descriptor."""
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield str(path) if len(os.fsencode(path)) < LONGEST_ADDRESS else f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)
