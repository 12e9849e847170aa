"""Sums of the ledger's rows, by any of their groupings.

SQLite adds up the calls that have the same rates, and only those sums are priced. They come in the order of their
groups, and each group is handed on when it is whole. So a year's sums are quick, and take little memory.
"""

import math
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain, groupby
from typing import Any, NamedTuple

from threadtap.analysis.cache_misses import Cause
from threadtap.analysis.session import Session
from threadtap.analysis.usage import COST_DIGITS, Charge, Totals
from threadtap.analysis.waste import WasteKind
from threadtap.errors import ThreadtapError
from threadtap.ledger import plan
from threadtap.ledger.database import Ledger
from threadtap.ledger.rows import read_model
from threadtap.ledger.selection import Selection, parameters, where, where_session
from threadtap.prices import Prices
from threadtap.wire.exchange import Model
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.usage import Tokens

DAY = "date(nullif(CAST(c.started_at AS INTEGER), 0), 'unixepoch', 'localtime')"  # SQLite would round a fraction up
SHARE_DIGITS = 3
COUNTS = ("input", "cached", "output", "reasoning", "cache_writes", "stated_cost")  # as `Tokens` names them
# What decides the rates of a call, or of all those that one call stands for.
RATED_BY = "c.model AS model_key, c.started_at AS at, c.input AS prompt_tokens, c.origin AS from_where"


class Grouping(NamedTuple):
    """In SQL, where `c` is a call, `a` its agent, `s` its session and `m` its model."""

    apart: str  # keeps the calls of two groups out of one sum
    order: str  # is the same within a group
    fields: dict[str, str]  # by their names in JSON


OF_SESSION = {"session": "s.id", "project": "s.project", "title_session": "s.is_title"}
OF_AGENT = OF_SESSION | {"thread": "a.thread", "agent": "a.path", "label": "a.label"}
OF_MODEL = {"model": "m.name", "provider": "m.provider"}
OF_CALL = {name: f"c.{name}" for name in ("exchange", "started_at", "kind", "origin", "ending", "reason")}
GROUPINGS = {
    "call": Grouping("c.key", "c.started_at, c.key", OF_AGENT | OF_MODEL | OF_CALL),
    "agent": Grouping("c.agent", "s.started_at, s.key, a.key", OF_AGENT),
    "session": Grouping("c.session", "s.started_at, s.key", OF_SESSION),
    "project": Grouping("c.session", "s.project", {"project": "s.project"}),
    "day": Grouping(DAY, DAY, {"day": DAY}),
    "model": Grouping("c.model", "m.name, m.provider", OF_MODEL),
}


@dataclass(frozen=True, slots=True)
class CacheMiss:
    exchange: str
    cause: Cause
    lost_tokens: int
    detail: str  # what differs from the request before, by name and place only
    cost: float | None  # USD more than a hit would have cost

    @property
    def what(self) -> str:
        return self.cause

    @property
    def tokens(self) -> int:
        return self.lost_tokens


@dataclass(frozen=True, slots=True)
class Waste:
    kind: WasteKind
    exchange: str
    detail: str
    tokens: int | None  # in and out; None where the server stated none
    cost: float | None  # USD

    @property
    def what(self) -> str:
        return self.kind.replace("_", " ")


Loss = CacheMiss | Waste


class PlacedLoss(NamedTuple):
    session: str
    label: str  # of its agent
    loss: Loss


@dataclass(slots=True)
class Sum:
    keys: JsonObject  # what its calls have in common; None for what the capture does not say
    totals: Totals = field(default_factory=Totals)
    plan_share: dict[int, float] = field(default_factory=dict)  # by a window's minutes: an estimate, in percent
    last_called: dict[Model, float] = field(default_factory=dict, repr=False)

    @property
    def models(self) -> str:
        names = dict.fromkeys(map(str, self.last_called))
        return ", ".join(f"{name} (local)" if name in self.totals.local_models else name for name in names)

    def as_json(self) -> JsonObject:
        keys = {name: value for name, value in self.keys.items() if name != "label"}
        shares = [
            {"window_minutes": minutes, "estimated_percent": round(percent, SHARE_DIGITS)}
            for minutes, percent in self.plan_share.items()
        ]
        return keys | self.totals.as_json() | {"plan_share": shares}


@dataclass(slots=True)
class AgentUsage(Sum):
    session: str = ""
    thread: str = ""
    agent: str = ""  # its path
    model: str = ""  # of its latest call
    provider: str = ""  # the host, if that call was routed
    cache_misses: list[CacheMiss] = field(default_factory=list)
    waste: list[Waste] = field(default_factory=list)

    def as_json(self) -> JsonObject:
        model = {"model": self.model or None, "provider": self.provider or None}
        findings = {"cache_misses": list(map(asdict, self.cache_misses)), "waste": list(map(asdict, self.waste))}
        return Sum.as_json(self) | model | findings


def in_all(rows: Iterable[Sum]) -> Sum:
    total = Sum({})
    for row in rows:
        total.totals.merge(row.totals)
        for minutes, share in row.plan_share.items():
            total.plan_share[minutes] = total.plan_share.get(minutes, 0) + share
    return total


def losses_of(rows: Iterable[AgentUsage], kind: type[Loss]) -> list[PlacedLoss]:
    placed = ((row, loss) for row in rows for loss in (*row.cache_misses, *row.waste))
    return [PlacedLoss(row.session, row.keys["label"], loss) for row, loss in placed if isinstance(loss, kind)]


@contextmanager
def accounts_of(sessions: Sequence[Session], prices: Prices, since: float = 0) -> Iterator["Accounts"]:
    """For sessions that are in memory."""
    selection = Selection(since or -math.inf, sessions=tuple(session.id for session in sessions))
    with Ledger.of(sessions) as ledger:
        yield Accounts(ledger, selection, prices)


def usage_of(session: Session, prices: Prices) -> tuple[list[AgentUsage], list[Sum]]:
    """By agent and by model."""
    with accounts_of([session], prices) as accounts:
        return list(accounts.by_agent()), list(accounts.sums(["model"]))


def read_groupings(given: Iterable[str]) -> list[str]:
    """From the values of `--by`, each of which may list several."""
    names = [name.strip().lower() for text in given for name in text.split(",")]
    if unknown := [name for name in names if name not in GROUPINGS]:
        known = ", ".join(GROUPINGS)
        raise ThreadtapError(f"--by takes {known}, or several with commas between them, not {unknown[0]!r}")
    return list(dict.fromkeys(names))


class Accounts:
    """The selected calls of a ledger, at some prices. A playback is no spending, and counts only where it is named."""

    def __init__(self, ledger: Ledger, selection: Selection, prices: Prices, *, shares: bool = True) -> None:
        # The minutes of each window of the plan whose rise is shared out.
        self.windows = plan.prepare_shares(ledger, selection) if shares else []
        self._ledger, self._selection, self._prices = ledger, selection, prices
        self._models = {key: read_model(json) for key, json in ledger.db.execute("SELECT key, json FROM models")}
        self._parameters = parameters(selection)
        self._selected = where(selection)
        if selection.sessions is None:
            self._selected += " AND c.origin != 'playback'"

    def sums(self, by: Sequence[str]) -> Iterator[Sum]:
        """By no grouping, it is one sum of all, if there is any call."""
        return (each for _, each in self._sums(by))

    def by_agent(self) -> Iterator[AgentUsage]:
        """In the order of the tree. Unless a time is selected, also the agents that made no call."""
        query = f"""
            SELECT a.key, a.session, a.model, {", ".join(OF_AGENT.values())} FROM sessions s
            JOIN agents a ON a.session = s.key WHERE {where_session(self._selection)}
            ORDER BY {GROUPINGS["agent"].order}"""
        sums = self._sums(["agent"])
        order, found = next(sums, (None, None))
        for key, session, model, *values in self._ledger.db.execute(query, self._parameters):
            if found and order and order[-1] == key:
                yield self._with_findings(found, session, key, model)
                order, found = next(sums, (None, None))
            elif not self._selection.is_narrowed:
                yield self._with_findings(Sum(_keys(OF_AGENT, values)), session, key, model)

    def largest_losses(self, limit: int) -> Iterator[PlacedLoss]:
        """Cache misses and waste alike, the one with the most tokens first."""
        lost = "CASE WHEN is_cache_miss THEN -l.cached ELSE coalesce(l.input, c.input + c.output) END"
        query = f"""
            SELECT s.id, a.label, g.session, g.agent, finding FROM (
                SELECT l.session, l.agent, finding, sum({lost}) AS tokens FROM losses l JOIN calls c ON c.key = l.call
                WHERE {self._selected} GROUP BY l.session, l.agent, finding ORDER BY tokens DESC LIMIT :limit
            ) g JOIN sessions s ON s.key = g.session JOIN agents a ON a.key = g.agent ORDER BY tokens DESC"""
        for id, label, *place in self._ledger.db.execute(query, self._parameters | {"limit": limit}).fetchall():
            yield from (PlacedLoss(id, label, loss) for loss in self._losses(*place))

    def _sums(self, by: Sequence[str]) -> Iterator[tuple[tuple[Any, ...], Sum]]:
        """Each with its values of the groupings' `order`.

        The inner query has a row for each group and each set of rates in it. The outer one takes the group's keys and
        what decides those rates from one of that row's calls.
        """
        groupings = [GROUPINGS[name] for name in by]
        fields = {name: value for grouping in groupings for name, value in grouping.fields.items()}
        order = ", ".join(grouping.order for grouping in groupings) or "NULL"
        apart = [*(grouping.apart for grouping in groupings), self._same_rates()]
        sums = [f"sum(c.{name}) AS {name}" for name in ("seconds", *COUNTS)]
        sums += [f"sum({plan.WEIGHT} * w{minutes}) AS share_{minutes}" for minutes in self.windows]
        shares = f"LEFT JOIN shares ON slot = {plan.SLOT}" if self.windows else ""
        rows = self._rows(
            f"""SELECT {", ".join([*fields.values(), order])}, {RATED_BY}, g.* FROM (
                SELECT min(c.key) AS example, count(*) AS calls, max(c.started_at) AS last_at, {", ".join(sums)}
                FROM calls c {shares} WHERE {self._selected} GROUP BY {", ".join(apart)}
            ) g JOIN calls c ON c.key = g.example JOIN agents a ON a.key = c.agent JOIN sessions s ON s.key = c.session
            JOIN models m ON m.key = c.model ORDER BY {order}"""
        )
        order_ends = [name for name, *_ in rows.description].index("model_key")
        for place, alike in groupby(rows, lambda row: row[len(fields) : order_ends]):
            first = next(alike)
            found = Sum(_keys(fields, first[: len(fields)]))
            for row in chain([first], alike):
                self._add(found, row)
            yield place, found

    def _rows(self, query: str, **parameters: object) -> sqlite3.Cursor:
        rows = self._ledger.db.execute(query, self._parameters | parameters)
        rows.row_factory = sqlite3.Row
        return rows

    def _charge(self, row: sqlite3.Row) -> Charge:
        tokens = None if row["input"] is None else Tokens(**{name: row[name] for name in COUNTS})
        model, is_played_back = self._models[row["model_key"]], row["from_where"] == "playback"
        return Charge(model, row["at"], row["prompt_tokens"] or 0, tokens, is_played_back=is_played_back)

    def _add(self, found: Sum, row: sqlite3.Row) -> None:
        charge = self._charge(row)
        charge.seconds, charge.calls = row["seconds"], row["calls"]
        found.totals.add(charge, self._prices)
        found.last_called[charge.model] = max(row["last_at"], found.last_called.get(charge.model, 0))
        for minutes in self.windows:
            if (share := row[f"share_{minutes}"]) is not None:
                found.plan_share[minutes] = found.plan_share.get(minutes, 0) + share

    def _same_rates(self) -> str:
        """What the calls of one `Charge` have in common: the model, the period of its prices, and their form.

        The form is packed into one number, since SQLite sorts by each expression. Its low bits are flags, and above
        them it counts the steps of prompt length that a call is past. It is null for a call that states no tokens.
        """
        periods = "".join(f"WHEN {key} THEN {self._prices.period(model)} " for key, model in self._models.items())
        period = f"CAST(c.started_at / CASE c.model WHEN 0 THEN 1 {periods}END AS INTEGER)"
        flags = ("c.stated_cost IS NULL", "c.cache_writes > 0", "c.origin = 'playback'")
        steps = sorted({step for model in self._models.values() for step in self._prices.steps(model)})
        form = [f"(({flag}) << {bit})" for bit, flag in enumerate(flags)]
        form += [f"((c.input > {step}) << {len(flags)})" for step in steps]
        return f"c.model, {period}, {' + '.join(form)}"

    def _with_findings(self, found: Sum, session: int, agent: int, model: str) -> AgentUsage:
        latest = max(found.last_called, key=found.last_called.__getitem__, default=Model(model))
        named = (found.keys[name] or "" for name in ("session", "thread", "agent"))
        usage = AgentUsage(found.keys, found.totals, found.plan_share, found.last_called)
        usage.session, usage.thread, usage.agent = named
        usage.model, usage.provider = latest.name, latest.provider
        losses = list(self._losses(session, agent))
        usage.cache_misses = [loss for loss in losses if isinstance(loss, CacheMiss)]
        usage.waste = [loss for loss in losses if isinstance(loss, Waste)]
        return usage

    def _losses(self, session: int, agent: int, finding: int | None = None) -> Iterator[Loss]:
        """All of an agent's findings, or only one."""
        losses = self._rows(
            f"""SELECT finding, l.kind, is_cache_miss, l.exchange, detail, l.input AS lost_input,
            l.cached AS lost_cached, {RATED_BY}, {", ".join(f"c.{name}" for name in COUNTS)} FROM losses l
            JOIN calls c ON c.key = l.call WHERE l.session = :session AND l.agent = :agent
            AND finding = coalesce(:finding, finding) AND c.started_at >= :since AND c.started_at < :until
            ORDER BY l.rowid""",
            session=session,
            agent=agent,
            finding=finding,
        )
        for (_, kind, is_cache_miss, exchange, detail), rows in groupby(losses, lambda row: row[:5]):
            charges = list(map(self._lost_part, rows))
            costs = [charge.cost(self._prices) for charge in charges if charge.tokens]
            cost = round(sum(filter(None, costs), 0.0), COST_DIGITS) if costs and None not in costs else None
            lost = [charge.tokens for charge in charges if charge.tokens]
            if is_cache_miss:
                yield CacheMiss(exchange, kind, -lost[0].cached, detail, cost)
            else:
                tokens = sum(each.input + each.output for each in lost) if lost else None
                yield Waste(kind, exchange, detail, tokens, cost)

    def _lost_part(self, row: sqlite3.Row) -> Charge:
        """A loss that names no part is of the whole call."""
        charge = self._charge(row)
        if row["lost_input"] is not None:
            charge.tokens = Tokens(row["lost_input"], row["lost_cached"])
        return charge


def _keys(fields: dict[str, str], values: Sequence[object]) -> JsonObject:
    keys = {name: None if value == "" else value for name, value in zip(fields, values, strict=True)}
    return keys | {"title_session": bool(keys["title_session"])} if "title_session" in keys else keys
