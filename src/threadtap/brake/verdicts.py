"""Counts so far and the next call in, a verdict out. And the words of a refusal."""

from dataclasses import dataclass
from datetime import datetime

from threadtap.analysis.tree import DEEPEST
from threadtap.analysis.usage import dollars
from threadtap.brake.counts import EVERYONE, Counts, Member, Order, Tally, Team, Window, today
from threadtap.brake.limits import Allowance, Limits
from threadtap.wire.events import brake_failure
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.metadata import UUID
from threadtap.wire.meters import window_name

SPENDERS = {"prompt": "this prompt", "agent": "this agent's task", "day": "today"}
FOR_THE_PARENT = {
    "agent": "Go on with what it has done so far, or give it a smaller task.",
    "agents": "It has done nothing. Start no more agents: do this task yourself, or give it to one that you have.",
    "stop": "Do not start its task again unless the user asks.",
}


@dataclass(frozen=True, slots=True)
class Payer:
    """Whom a call counts against."""

    session: str  # its real id, for the messages
    member: Member
    prompt: str  # the key of the tally
    account: str = ""  # whose plan pays; empty for a routed call
    opened_at: float = 0  # when a compaction opened a new prompt's tally, which ends an earlier stop


@dataclass(frozen=True, slots=True)
class Refusal:
    cause: str  # `stop`, or a limit such as `prompt.calls`
    reason: str

    @property
    def event(self) -> JsonObject:
        return brake_failure(self.cause, self.reason)


@dataclass(frozen=True, slots=True)
class Gauge:
    """One limit, and how much of it is used."""

    table: str
    name: str
    used: float
    limit: float
    window: Window | None = None

    @property
    def share(self) -> float:
        return self.used / self.limit if self.limit else 1

    @property
    def key(self) -> str:
        return f"{self.table}.{self.name}"

    def amount(self, number: float) -> str:
        return dollars(number) if self.name == "cost" else f"{number:,}".removesuffix(".0")


def order_for(counts: Counts, payer: Payer) -> Order | None:
    """The stop or pause that holds for it. Of the orders that include it the latest wins, but a prompt ends a stop."""
    team = counts.get(Team, payer.member.team)
    prompted_at = max(team.prompted_at if team else 0, payer.opened_at)
    holding, latest = None, 0.0
    for key in lineage(counts, payer.member):
        if (order := counts.get(Order, order_key(key))) and order.at > latest:
            latest = order.at
            if order.kind != "stop" or order.at > prompted_at:
                holding = order
    return holding if holding and holding.kind != "continue" else None


def lineage(counts: Counts, member: Member) -> list[str]:
    """The key of each target that includes it, the widest first."""
    keys = [member.key]
    above: Member | None = member
    while above and above.parent and len(keys) < DEEPEST:
        keys.append(above.parent)
        above = counts.get(Member, above.parent)
    return [EVERYONE, member.team, *reversed(keys)]


def order_key(key: str) -> str:
    return f"order {key}"


def allowances(counts: Counts, limits: Limits, payer: Payer, at: float) -> dict[str, tuple[Tally, Allowance]]:
    """By table. The widest comes first, since lifting a narrower one would not help."""
    day = today(at)
    found = {
        "day": (counts.get(Tally, day.key) or day, limits.day),
        "prompt": (counts.tally(payer.prompt), limits.prompt),
    }
    if payer.member.task:
        found["agent"] = counts.tally(payer.member.task), limits.agent
    return found


def gauges_of(table: str, tally: Tally, allowed: Allowance) -> list[Gauge]:
    return [Gauge(table, name, getattr(tally, name), limit) for name, limit in allowed.given.items()]


def all_gauges(counts: Counts, limits: Limits, payer: Payer, at: float) -> list[Gauge]:
    found = []
    if (most := limits.plan.used_percent) is not None:
        for window in counts.windows.values():
            if window.account == payer.account and at < window.ends_at:
                found.append(Gauge("plan", "used_percent", window.meter.used_percent, most + window.granted, window))
    for table, (tally, allowed) in allowances(counts, limits, payer, at).items():
        found += gauges_of(table, tally, allowed)
    return found


def gauges(counts: Counts, limits: Limits, payer: Payer, at: float) -> list[Gauge]:
    """Every limit that could refuse its next call."""
    found = all_gauges(counts, limits, payer, at)
    member = counts.get(Member, payer.member.key) or payer.member
    is_newcomer = member.task and not member.is_counted
    # One round of tool calls is not yet a repeat.
    return [
        each for each in found if (each.name != "agents" or is_newcomer) and (each.name, each.used) != ("repeats", 1)
    ]


def refusal_by_limit(counts: Counts, limits: Limits, payer: Payer, at: float, lacks_price: str) -> Refusal | None:
    """`lacks_price` says why the call's cost could not be known; it is empty if it can."""
    for gauge in gauges(counts, limits, payer, at):
        if gauge.used >= gauge.limit:
            return Refusal(gauge.key, _reached(gauge, payer))
    for table, (tally, allowed) in allowances(counts, limits, payer, at).items():
        if allowed.cost is not None and lacks_price:
            return Refusal("no_price", f"the limit [{table}] cost cannot be kept, since {lacks_price}.")
        if allowed.given and (counts.is_in_doubt(tally) or (counts.fault and table == "day")):
            return Refusal("no_counts", _uncounted(counts, table, payer))
    return None


def refusal_by_user(order: Order, payer: Payer) -> Refusal:
    whom = {order_key(EVERYONE): "every session", order_key(payer.member.team): "this session"}.get(order.key)
    advice = f" {FOR_THE_PARENT['stop']}" if payer.member.task else ""
    stopped = f"the user stopped {whom or 'it'} with `threadtap stop`.{advice}"
    return Refusal("stop", f"{stopped} To go on, the user can send a new prompt, or run {_continue(payer)}.")


def _reached(gauge: Gauge, payer: Payer) -> str:
    used, limit = gauge.amount(gauge.used), f"the limit [{gauge.table}] {gauge.name} = {gauge.amount(gauge.limit)}"
    again = f"run {_continue(payer)} for the same allowance again"
    if gauge.window:
        resets = f"{datetime.fromtimestamp(gauge.window.ends_at):%Y-%m-%d %H:%M}"
        window = f"the plan's {window_name(gauge.window.meter.window_minutes)} window"
        go_on = f"To go on, the user can wait until {resets}, or {again}."
        return f"{used}% of {window} is used, which reaches {limit}. {go_on}"
    what = {
        "cost": f"{SPENDERS[gauge.table]} has cost {used}",
        "agents": f"this prompt has already started {used} agents",
        "repeats": f"it made the same call with the same result {used} times in a row",
    }.get(gauge.name, f"{SPENDERS[gauge.table]} has used {used} {gauge.name}")
    if advice := FOR_THE_PARENT.get(gauge.name) or FOR_THE_PARENT.get(gauge.table):
        return f"{what}, which reaches {limit}. {advice}"
    sooner = "wait until midnight" if gauge.table == "day" else "send a new prompt"
    return f"{what}, which reaches {limit}. To go on, the user can {sooner}, or {again}."


def _uncounted(counts: Counts, table: str, payer: Payer) -> str:
    unkept = f"the limits in [{table}] cannot be kept, since {counts.path}"
    if counts.fault:
        return f"{unkept} cannot be used: {counts.fault}. To go on, the user can correct that."
    return f"{unkept} was damaged. To go on, the user can run {_continue(payer)}, which counts afresh."


def _continue(payer: Payer) -> str:
    return f"`threadtap continue {payer.session if UUID.fullmatch(payer.session) else '--all'}`"
