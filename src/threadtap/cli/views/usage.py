"""Usage on a terminal, and in a spreadsheet."""

import time
from collections.abc import Iterator, Sequence

from threadtap.analysis.agents import SHORT_ID
from threadtap.analysis.usage import Totals, dollars
from threadtap.cli.views.lines import Line, Piece, elapsed, table
from threadtap.cli.views.listing import ENDING_STYLES, short_sessions
from threadtap.ledger.plan import SHARE_CAVEAT
from threadtap.ledger.sums import (
    SHARE_DIGITS,
    Accounts,
    AgentUsage,
    CacheMiss,
    PlacedLoss,
    Sum,
    Waste,
    in_all,
    losses_of,
)
from threadtap.prices import ESTIMATE, prices_path
from threadtap.text import clock, counted
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.meters import Meter, window_name

FIGURE_HEADS = (">CALLS", ">IN", ">CACHED", ">OUT", ">REASONING", ">TIME", ">COST")
MOST_FINDINGS = 15


def usage_lines(
    rows: Sequence[Sum], by: Sequence[str], accounts: Accounts, meters: Sequence[Meter], full: bool
) -> Iterator[Line]:
    sessions = short_sessions([row.keys["session"] for row in rows if "session" in row.keys])
    is_one_team = len(sessions) == 1 and "session" not in by
    named = [_names(row, by, {} if is_one_team else sessions) for row in rows]
    heads = list(named[0])
    total, windows = in_all(rows), accounts.windows
    cells: list[Line] = [[*names.values(), *_figures(row, windows)] for names, row in zip(named, rows, strict=True)]
    label_at = "AGENT" if "AGENT" in heads else heads[0]

    def add_summary(row: Sum, names: dict[str, Piece]) -> None:
        cells.append([*(names.get(head, "") for head in heads), *_figures(row, windows)])

    add_summary(total, {label_at: ("team total" if is_one_team else "total", "bold")})
    if by == ["agent"]:
        for row in accounts.sums(["model"]):
            add_summary(row, {label_at: ("  by model", "dim"), "MODEL": row.models})
    yield from table((*heads, *FIGURE_HEADS, *(f">{window_name(minutes).upper()} SHARE" for minutes in windows)), cells)
    agents = [row for row in rows if isinstance(row, AgentUsage)]
    yield from _findings("Cache misses", ("CAUSE", ">LOST"), losses_of(agents, CacheMiss), full)
    yield from _findings("Waste", ("KIND", ">TOKENS"), losses_of(agents, Waste), full)
    yield []
    yield from meter_lines(meters)
    yield from ([(caveat, "dim")] for caveat in total.totals.caveats())
    if total.plan_share:
        yield [(SHARE_CAVEAT, "dim")]
    if total.totals.unpriced_models:
        yield [("Give a model's prices with --prices FILE.", "dim")]


def meter_lines(meters: Sequence[Meter]) -> Iterator[Line]:
    for meter in meters:
        reset = ""
        if meter.resets_at:
            when = "resets" if meter.resets_at > time.time() else "then reset"
            reset = f", {when} at {clock(meter.resets_at)[:-3]}"
        yield [f"{meter.name}: ", (f"{meter.used_percent:g}% used", "bold"), f"{reset}."]


def cost_summary(totals: Totals) -> str:
    """For the end of a run."""
    used = (
        f"{counted(totals.model_calls, 'model call')}, {totals.input_tokens:,} tokens in, {totals.output_tokens:,} out"
    )
    if not totals.unpriced_models:
        return f"Team cost of this run: {totals.cost_text} ({used}), {ESTIMATE}."
    missing = f"No price is known for {', '.join(totals.unpriced_models)}: add it to {prices_path()}"
    return f"Team cost of this run: {totals.cost_text} ({used}). {missing}"


def csv_record(row: Sum, windows: Sequence[int]) -> JsonObject:
    """A cell holds no list. Cache misses and waste are left to the table and to JSON."""
    record = {
        name: value for name, value in row.as_json().items() if name not in ("cache_misses", "waste", "plan_share")
    }
    lists = {
        name: "; ".join(map(str, getattr(row.totals, name))) for name in ("unpriced_models", "local_models", "served")
    }
    shares = {f"estimated_percent_of_{minutes}_minutes": row.plan_share.get(minutes) for minutes in windows}
    return record | lists | {name: share and round(share, SHARE_DIGITS) for name, share in shares.items()}


def _names(row: Sum, by: Sequence[str], sessions: dict[str, str]) -> dict[str, Piece]:
    """The cells that say which group it is, by their heads."""
    keys, names = row.keys, dict[str, Piece]()
    title = " (title)" if keys.get("title_session") else ""
    for grouping in by:
        if grouping == "call":
            names |= {"EXCHANGE": (keys["exchange"][:SHORT_ID], "bold"), "STARTED": clock(keys["started_at"])}
        if grouping in ("call", "agent", "session") and sessions:
            names["SESSION"] = (sessions[keys["session"]] + ("" if "agent" in keys else title), "dim")
        if grouping in ("call", "agent"):
            names["AGENT"] = (keys["label"] + title, "bold")
        if grouping in ("project", "session"):
            names["PROJECT"] = keys["project"] or "unknown"
        if grouping == "day":
            names["DAY"] = keys["day"] or "unknown"
        if grouping in ("call", "agent", "model"):
            names["MODEL"] = row.models
        if grouping == "call":
            names["ENDING"] = (keys["ending"].replace("_", " "), ENDING_STYLES.get(keys["ending"], ""))
    return names


def _figures(row: Sum, windows: Sequence[int]) -> list[str]:
    totals = row.totals
    shares = [f"~{row.plan_share[minutes]:.1f}%" if minutes in row.plan_share else "" for minutes in windows]
    return [f"{totals.model_calls:,}", *totals.token_texts, elapsed(totals.seconds), totals.cost_text, *shares]


def _findings(title: str, heads: tuple[str, str], findings: list[PlacedLoss], full: bool) -> Iterator[Line]:
    if not findings:
        return
    hidden = 0 if full else max(0, len(findings) - MOST_FINDINGS)
    shown = sorted(findings, key=lambda finding: -(finding.loss.tokens or 0))[:MOST_FINDINGS] if hidden else findings
    yield from ([], [(title, "bold")])
    yield from table(("EXCHANGE", "AGENT", *heads, ">COST", "DETAIL"), list(map(_loss_cells, shown)))
    if hidden:
        yield [(f"… {counted(hidden, 'smaller one')} (--full)", "dim")]


def _loss_cells(placed: PlacedLoss) -> Line:
    _, label, loss = placed
    figures = "?" if loss.tokens is None else f"{loss.tokens:,}", dollars(loss.cost)
    return [(loss.exchange[:SHORT_ID], "bold"), label, (loss.what, "yellow"), *figures, (loss.detail, "dim")]
