"""Sessions, exchanges and search hits on a terminal."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from threadtap.analysis.agents import SHORT_ID, Agent, all_agents
from threadtap.analysis.endings import explain_endings
from threadtap.analysis.search import Hit
from threadtap.analysis.session import Session
from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree import roots_of
from threadtap.analysis.wording import treatment
from threadtap.cli.views.lines import Line, table
from threadtap.cli.views.tree import status_piece
from threadtap.ledger.listing import ListedSession
from threadtap.ledger.selection import project_name
from threadtap.text import clipped, clock, counted, in_a_line
from threadtap.wire.exchange import Exchange
from threadtap.wire.items import raw_input
from threadtap.wire.jsondata import JsonObject, as_text
from threadtap.wire.usage import Tokens

SHORT_SESSION = 13  # of a UUIDv7, the milliseconds
PROMPT_CHARACTERS, REASON_CHARACTERS = 48, 80
CHARACTERS_AROUND_A_HIT = 70
ENDING_STYLES = {"failed": "red", "cut_off": "yellow", "unanswered": "yellow", "running": "cyan"}


class NumberedExchange(NamedTuple):
    number: int | None  # as in `SOURCE#3`; a call in flight has none yet
    exchange: Exchange
    agent: Agent | None
    failure: str  # why it did not complete; else empty

    def as_json(self) -> JsonObject:
        exchange, turn, tokens = self.exchange, self.exchange.turn, self.exchange.tokens or Tokens()
        body = exchange.client.request.body or {}
        copied = (
            "id",
            "session",
            "started_at",
            "transport",
            "local",
            "cut_short",
            "kind",
            "origin",
            "transforms",
            "ending",
        )
        return {
            "number": self.number,
            **{name: getattr(exchange, name) for name in copied},
            "reason": masked_text(exchange.reason) or None,
            "agent": self.agent and self.agent.path,
            "thread": turn.thread_id,
            "parent": turn.parent_thread_id,
            "model": as_text(body.get("model")),
            "request_kind": turn.request_kind,
            "rewritten": exchange.rewritten is not None,
            "status": exchange.client.reply.status,
            "duration_ms": None if exchange.duration_ms is None else round(exchange.duration_ms),
            "items": len(raw_input(body)),
            "input_tokens": tokens.input,
            "cached_tokens": tokens.cached,
            "output_tokens": tokens.output,
        }


def numbered_exchanges(session: Session) -> list[NumberedExchange]:
    roots = roots_of(session)
    agents, failures = session.agents_by_exchange(all_agents(roots)), explain_endings(session, roots)
    numbered = [*enumerate(session.calls, 1), *((None, call) for call in session.in_flight)]
    return [
        NumberedExchange(number, call.exchange, agents.get(call.exchange.id), failures.get(call.exchange.id, ""))
        for number, call in numbered
    ]


def short_sessions(ids: Sequence[str]) -> dict[str, str]:
    """The start of each id, if that tells them all apart."""
    is_distinct = len({id[:SHORT_SESSION] for id in ids}) == len(set(ids))
    return {id: id[: SHORT_SESSION if is_distinct else None] for id in ids}


def session_lines(sessions: Sequence[ListedSession]) -> Iterator[Line]:
    short = short_sessions([session.id for session in sessions])
    heads = (
        "SESSION",
        "LAST ACTIVE",
        "PROJECT",
        "STATUS",
        "MODE",
        "MODEL",
        ">AGENTS",
        ">CALLS",
        ">TOKENS",
        ">COST",
        "PROMPT",
    )
    rows: list[Line] = [
        [
            (short[session.id], "bold"),
            clock(session.updated_at)[:-3],
            project_name(session.project),
            status_piece(session.status),
            _mode(session),
            session.model,
            *(f"{count:,}" for count in (session.threads, session.totals.model_calls, session.totals.tokens)),
            session.totals.cost_text,
            "(Codex makes up a title)" if session.title_session else clipped(session.prompt, PROMPT_CHARACTERS),
        ]
        for session in sessions
    ]
    return table(heads, rows)


def _mode(session: ListedSession) -> str:
    notes = [session.mode if session.origin == "live" else session.origin]
    if session.transforms:
        notes.append("transformed")
    if session.redacted:
        notes.append("redacted")
    return ", ".join(notes)


def exchange_lines(numbered: Sequence[NumberedExchange], limit: int | None, *, everything: bool) -> Iterator[Line]:
    """Unless everything is asked for, the bridge steps and prewarms are only counted."""
    shown = [each for each in numbered if everything or not each.exchange.is_routine] or numbered
    heads = (">#", "EXCHANGE", "TIME", "AGENT", "MODEL", ">ITEMS", "ENDING", ">MS", ">IN", ">CACHED", ">OUT", "NOTE")
    yield from table(heads, [_exchange_cells(each) for each in shown[-(limit or 0) :]])
    if len(shown) < len(numbered):
        kinds = Counter(each.exchange.kind.replace("_", " ") for each in numbered if each.exchange.is_routine)
        yield [
            (f"Not listed without --all: {' and '.join(counted(count, kind) for kind, count in kinds.items())}.", "dim")
        ]


def _exchange_cells(each: NumberedExchange) -> Line:
    exchange, tokens = each.exchange, each.exchange.tokens or Tokens()
    notes = (
        exchange.kind.replace("_", " ") if exchange.kind != "turn" else "",
        "rewritten" if exchange.rewritten else "",
        exchange.transport if exchange.transport != "http" else "",
        treatment(exchange.origin, exchange.transforms),
        clipped(each.failure, REASON_CHARACTERS),
    )
    return [
        str(each.number or ""),
        (exchange.id[:SHORT_ID], "bold"),
        clock(exchange.started_at)[-8:],
        each.agent.label if each.agent else "",
        exchange.model.name,
        str(len(raw_input(exchange.client.request.body)) or ""),
        (exchange.ending.replace("_", " "), ENDING_STYLES.get(exchange.ending, "")),
        "" if exchange.duration_ms is None else f"{exchange.duration_ms:,.0f}",
        *(f"{count:,}" if count else "" for count in (tokens.input, tokens.cached, tokens.output)),
        (", ".join(filter(None, notes)), "dim"),
    ]


def hit_lines(hits: Sequence[Hit], query: str) -> Iterator[Line]:
    words = "|".join(map(re.escape, sorted(query.split(), key=len, reverse=True)))
    pattern = re.compile(f"({words})", re.I)
    for hit in hits:
        text = in_a_line(hit.text)
        found = re.search(re.escape(in_a_line(query)), text, re.I) or pattern.search(text)
        start, end = found.span() if found else (0, 0)
        start, end = max(0, start - CHARACTERS_AROUND_A_HIT), end + CHARACTERS_AROUND_A_HIT
        excerpt = ("…" if start else "") + clipped(text[start:], end - start)
        place = f"  session {hit.session[:SHORT_SESSION]}  {clock(hit.started_at)}"
        yield [(hit.exchange[:SHORT_ID], "bold"), f"  {hit.label}", (place, "dim")]
        yield ["    ", *zip(pattern.split(excerpt), cycle(("", "yellow")))]
