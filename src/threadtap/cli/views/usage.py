"""Usage on a terminal, and in a spreadsheet."""

import time
from collections.abc import Iterator, Sequence

from threadtap.analysis.agents import SHORT_ID
from threadtap.analysis.usage import Totals, dollars
from threadtap.cli.views.lines import Line, Piece, elapsed, table
from threadtap.cli.views.listing import ENDING_STYLES, short_sessions
from threadtap.folders import config_folder
from threadtap.ledger.plan import SHARE_CAVEAT
from threadtap.ledger.sums import SHARE_DIGITS, Accounts, AgentUsage, Sum, in_all
from threadtap.prices import ESTIMATE, FILE_NAME
from threadtap.text import clock, counted
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.meters import Meter, window_name

FIGURE_HEADS = (">CALLS", ">IN", ">CACHED", ">OUT", ">REASONING", ">TIME", ">COST")
MOST_FINDINGS = 15
Finding = tuple[int, Line]  # with the tokens that it cost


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
    yield from _findings("Cache misses", ("CAUSE", ">LOST"), _misses(agents), full)
    yield from _findings("Waste", ("KIND", ">TOKENS"), _waste(agents), full)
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
    missing = f"No price is known for {', '.join(totals.unpriced_models)}: add it to {config_folder() / FILE_NAME}"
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


def _misses(rows: Sequence[AgentUsage]) -> list[Finding]:
    return [
        _finding(row, miss.exchange, miss.cause, miss.lost_tokens, miss.cost, miss.detail)
        for row in rows
        for miss in row.cache_misses
    ]


def _waste(rows: Sequence[AgentUsage]) -> list[Finding]:
    return [
        _finding(row, each.exchange, each.kind.replace("_", " "), each.tokens, each.cost, each.detail)
        for row in rows
        for each in row.waste
    ]


def _finding(row: AgentUsage, exchange: str, what: str, tokens: int | None, cost: float | None, why: str) -> Finding:
    count = "?" if tokens is None else f"{tokens:,}"
    return tokens or 0, [
        (exchange[:SHORT_ID], "bold"),
        row.keys["label"],
        (what, "yellow"),
        count,
        dollars(cost),
        (why, "dim"),
    ]


def _findings(title: str, heads: tuple[str, str], findings: list[Finding], full: bool) -> Iterator[Line]:
    if not findings:
        return
    hidden = 0 if full else max(0, len(findings) - MOST_FINDINGS)
    shown = sorted(findings, key=lambda finding: -finding[0])[:MOST_FINDINGS] if hidden else findings
    yield from ([], [(title, "bold")])
    yield from table(("EXCHANGE", "AGENT", *heads, ">COST", "DETAIL"), [line for _, line in shown])
    if hidden:
        yield [(f"… {counted(hidden, 'smaller one')} (--full)", "dim")]
