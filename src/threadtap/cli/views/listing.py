"""Sessions, exchanges and search hits on a terminal."""

import re
from collections.abc import Iterator, Sequence

from threadtap.analysis.headlines import SHORT_ID
from threadtap.analysis.tree.agents import SHORT_THREAD
from threadtap.cli.views.lines import Line, clock, table
from threadtap.store.listing import ExchangeSummary, SessionSummary
from threadtap.store.search import Hit
from threadtap.text import clipped

SHORT_SESSION = 13  # of a UUIDv7, the milliseconds
TITLE_CHARACTERS = 48
CHARACTERS_AROUND_A_HIT = 70


def short_sessions(ids: Sequence[str]) -> dict[str, str]:
    """The start of each id, if that tells them all apart."""
    is_distinct = len({id[:SHORT_SESSION] for id in ids}) == len(set(ids))
    return {id: id[: SHORT_SESSION if is_distinct else None] for id in ids}


def session_lines(sessions: Sequence[SessionSummary]) -> Iterator[Line]:
    short = short_sessions([session.id for session in sessions])
    heads = ("SESSION", "LAST ACTIVE", "MODE", "MODEL", ">AGENTS", ">CALLS", ">TOKENS", "PROMPT")
    rows: list[Line] = [
        [
            (short[session.id], "bold"),
            clock(session.updated_at)[:-3],
            (session.mode if session.origin == "live" else session.origin) + ", redacted" * session.redacted,
            session.model,
            *(f"{count:,}" for count in (session.threads, session.model_calls)),
            f"{session.input_tokens + session.output_tokens:,}",
            clipped(session.title, TITLE_CHARACTERS),
        ]
        for session in sessions
    ]
    return table(heads, rows)


def exchange_lines(numbered: Sequence[tuple[int, ExchangeSummary]]) -> Iterator[Line]:
    heads = (">#", "EXCHANGE", "TIME", "AGENT", "MODEL", ">ITEMS", ">STATUS", ">MS", ">IN", ">CACHED", ">OUT", "NOTE")
    rows: list[Line] = [
        [
            str(number),
            (each.id[:SHORT_ID], "bold"),
            clock(each.started_at)[-8:],
            f"child {each.thread[-SHORT_THREAD:]}" if each.parent else "root" if each.thread else "",
            each.model,
            str(each.items),
            (str(each.status or ""), "red" if (each.status or 0) >= 400 else ""),
            "" if each.duration_ms is None else f"{each.duration_ms:,}",
            *(f"{count:,}" if count else "" for count in (each.input_tokens, each.cached_tokens, each.output_tokens)),
            (_note(each), "dim"),
        ]
        for number, each in numbered
    ]
    return table(heads, rows)


def _note(each: ExchangeSummary) -> str:
    notes = (
        each.request_kind * (each.request_kind != "turn"),
        "answered by the proxy" * each.local,
        "rewritten" * each.rewritten,
        each.transport * (each.transport != "http"),
        each.cut_short and f"cut short: {each.cut_short}",
    )
    return ", ".join(filter(None, notes))


def hit_lines(hits: Sequence[Hit], query: str) -> Iterator[Line]:
    words = "|".join(map(re.escape, sorted(query.split(), key=len, reverse=True)))
    pattern = re.compile(f"({words})", re.I)
    for hit in hits:
        text = " ".join(hit.text.split())
        found = re.search(re.escape(" ".join(query.split())), text, re.I) or pattern.search(text)
        start, end = found.span() if found else (0, 0)
        start, end = max(0, start - CHARACTERS_AROUND_A_HIT), end + CHARACTERS_AROUND_A_HIT
        excerpt = "…" * bool(start) + text[start:end] + "…" * (end < len(text))
        place = f"  session {hit.session[:SHORT_SESSION]}  {clock(hit.started_at)}"
        yield [(hit.exchange[:SHORT_ID], "bold"), (place, "dim")]
        yield ["    ", *((piece, "yellow" * (index % 2)) for index, piece in enumerate(pattern.split(excerpt)))]
