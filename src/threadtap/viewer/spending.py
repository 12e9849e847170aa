"""What the page shows of a period's spending."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import TypeVar

from threadtap.analysis.usage import Totals
from threadtap.ledger.database import Ledger
from threadtap.ledger.listing import list_sessions
from threadtap.ledger.plan import SHARE_CAVEAT, windows_over_time
from threadtap.ledger.selection import Selection, project_name
from threadtap.ledger.sums import Accounts, Sum
from threadtap.prices import Prices
from threadtap.viewer.overview import loss_json, shown_title, totals_json
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.meters import window_name

MOST_LISTED = 10
MOST_UNPRICED_LISTED = 3
MOST_COLOURS = 7  # the chart draws all further projects or models as one
Key = TypeVar("Key")


def first_day_of(period: str) -> str | None:
    """A period is a number of days up to today. Any other is all time."""
    return str(date.today() - timedelta(int(period) - 1)) if period.isdecimal() else None


def spending_json(ledger: Ledger, selection: Selection, prices: Prices) -> JsonObject:
    """One pass over the calls gives every sum, which is what lets a year open at once."""
    rows = list(Accounts(ledger, selection, prices, shares=False).sums(["day", "session", "model"]))
    total = _summed(rows, lambda _: None).get(None, Totals())
    costliest = _costliest(_summed(rows, lambda row: str(row.keys["session"])))
    named = _named_sessions(ledger, prices, costliest)
    windows = defaultdict(list)
    for window in windows_over_time(ledger, selection.since, selection.until):
        windows[window.minutes].append(window)
    return {
        "totals": totals_json(total),
        "days": {day: totals_json(totals) for day, totals in _summed(rows, _day_of).items()},
        "splits": {
            "project": _split(rows, total, lambda row: row.keys["project"] or "", project_name),
            "model": _split(rows, total, lambda row: row.models, str),
        },
        "sessions": [named[id] | {"totals": totals_json(totals)} for id, totals in costliest.items()],
        "share_caveat": SHARE_CAVEAT,
        "plan": [{"name": window_name(minutes), "windows": windows[minutes]} for minutes in sorted(windows)],
    }


def waste_json(ledger: Ledger, selection: Selection, prices: Prices) -> list[JsonObject]:
    losses = list(Accounts(ledger, selection, prices, shares=False).largest_losses(MOST_LISTED))
    named = _named_sessions(ledger, prices, [each.session for each in losses])
    return [loss_json(each.loss) | {"session": named[each.session], "agent": each.label} for each in losses]


def window_json(ledger: Ledger, selection: Selection, minutes: int, prices: Prices) -> list[JsonObject]:
    """The sessions that filled one window of the plan, which is the selected time. The largest share is first."""
    rows = [row for row in Accounts(ledger, selection, prices).sums(["session"]) if minutes in row.plan_share]
    rows.sort(key=lambda row: (row.plan_share[minutes], row.totals.tokens), reverse=True)
    named = _named_sessions(ledger, prices, [row.keys["session"] for row in rows])
    return [
        named[row.keys["session"]] | {"totals": totals_json(row.totals), "share": row.plan_share[minutes]}
        for row in rows
    ]


def _day_of(row: Sum) -> str:
    return str(row.keys["day"])


def _summed(rows: Iterable[Sum], key: Callable[[Sum], Key]) -> dict[Key, Totals]:
    sums: defaultdict[Key, Totals] = defaultdict(Totals)
    for row in rows:
        sums[key(row)].merge(row.totals)
    return sums


def _split(rows: Sequence[Sum], total: Totals, key: Callable[[Sum], str], shorten: Callable[[str], str]) -> JsonObject:
    """The groups, the largest first, and each day's part of each colour. One with no price counts by its tokens."""

    def size(totals: Totals) -> float:
        return totals.priced_cost / (total.priced_cost or 1) if totals.cost else totals.tokens / (total.tokens or 1)

    groups = sorted(_summed(rows, key).items(), key=lambda group: -size(group[1]))
    colours = {name: min(rank, MOST_COLOURS) for rank, (name, _) in enumerate(groups)}
    parts = _summed(rows, lambda row: (_day_of(row), colours[key(row)]))
    return {
        "groups": [
            {"id": name, "name": shorten(name) or "unknown", "colour": colours[name], "totals": totals_json(totals)}
            for name, totals in groups
        ],
        "parts": [
            {"day": day, "colour": colour, "cost": totals.priced_cost, "tokens": totals.tokens}
            | {"cost_text": totals.cost_text, "has_counts": totals.states_tokens, "has_cost": totals.cost is not None}
            for (day, colour), totals in sorted(parts.items(), key=lambda part: part[0])
        ],
    }


def _costliest(sessions: dict[str, Totals]) -> dict[str, Totals]:
    """A session whose cost is unknown may be the costliest of all, so the largest of those follow."""
    by_cost = sorted(sessions, key=lambda id: (sessions[id].priced_cost, sessions[id].tokens), reverse=True)
    unpriced = sorted((id for id in sessions if sessions[id].cost is None), key=lambda id: -sessions[id].tokens)
    return {id: sessions[id] for id in (*by_cost[:MOST_LISTED], *unpriced[:MOST_UNPRICED_LISTED])}


def _named_sessions(ledger: Ledger, prices: Prices, ids: Iterable[str]) -> dict[str, JsonObject]:
    listed = list_sessions(ledger, Selection(sessions=tuple(ids)), prices, lambda _: "unknown", titles=True)
    return {
        each.id: {"id": each.id, "title": shown_title(each), "started_at": each.started_at}
        | {"project": project_name(each.project)}
        for each in listed
    }
