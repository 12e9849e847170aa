"""The ledger's tables, and how a session becomes rows in them.

A session's rows are always written whole, from its `Session`, so no rule here has to know of an earlier state. They
hold tokens and no prices, so that a corrected price corrects the past.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import astuple

import orjson

from threadtap.analysis.agents import Agent, all_agents
from threadtap.analysis.session import Session
from threadtap.analysis.tokens import masked_text
from threadtap.analysis.tree import MID_TURN, roots_of, status_of_team
from threadtap.analysis.waste import find_waste
from threadtap.ledger.selection import project_of
from threadtap.progress import tracked
from threadtap.store.database import Store
from threadtap.text import clipped, in_a_line
from threadtap.wire.exchange import Exchange, Model, Substitution

# Count up whenever the tables change, or any rule in wire/ or analysis/ that fills them. Each ledger is then rebuilt.
RULES = 5
TABLES = """
    CREATE TABLE sessions (
        key INTEGER PRIMARY KEY, id TEXT UNIQUE, mark TEXT, started_at REAL, updated_at REAL, ended_at REAL, mode TEXT,
        origin TEXT, redacted INTEGER, model TEXT, title TEXT, prompt TEXT, folder TEXT, project TEXT, is_title INTEGER,
        threads INTEGER, exchanges INTEGER, status TEXT, is_open INTEGER, transforms TEXT);
    CREATE INDEX sessions_by_time ON sessions (updated_at);
    CREATE TABLE agents (
        key INTEGER PRIMARY KEY, session INTEGER, above INTEGER, thread TEXT, path TEXT, label TEXT, status TEXT,
        origin TEXT, model TEXT);
    CREATE INDEX agents_by_session ON agents (session);
    CREATE TABLE models (key INTEGER PRIMARY KEY, json TEXT UNIQUE, name TEXT, provider TEXT);
    CREATE TABLE calls (
        key INTEGER PRIMARY KEY, session INTEGER, agent INTEGER, model INTEGER, started_at REAL, seconds REAL,
        input INTEGER, cached INTEGER, output INTEGER, reasoning INTEGER, cache_writes INTEGER, stated_cost REAL,
        is_metered INTEGER, origin TEXT, exchange TEXT, kind TEXT, ending TEXT, reason TEXT);
    CREATE INDEX calls_by_session ON calls (session);
    CREATE TABLE losses (
        session INTEGER, agent INTEGER, finding INTEGER, kind TEXT, is_cache_miss INTEGER, exchange TEXT, detail TEXT,
        call INTEGER, input INTEGER, cached INTEGER);
    CREATE INDEX losses_by_agent ON losses (session, agent);
    CREATE TABLE readings (session INTEGER, at REAL, used REAL, minutes INTEGER, resets_at INTEGER, name TEXT);
    CREATE INDEX readings_by_time ON readings (name, at);
    CREATE INDEX readings_by_session ON readings (session)"""
LONGEST_PROMPT, LONGEST_REASON = 120, 2_000


def read_stored(store: Store, id: str, *, deltas: bool = False) -> Session:
    read_on(store, session := Session(id), deltas=deltas)
    return session


def read_on(store: Store, session: Session, *, deltas: bool = False) -> None:
    """Adds the exchanges that were stored since, and sets the calls in flight."""
    in_flight = store.in_flight(session.id)  # first, so that a call that ends meanwhile is not missed by both
    last = session.calls[-1].exchange.id if session.calls else None
    for exchange in tracked(store.exchanges(session.id, after=last, deltas=deltas), "Analysing"):
        session.add(exchange)
    session.set_in_flight(in_flight)


def remove_session(db: sqlite3.Connection, id: str) -> None:
    for (key,) in db.execute("SELECT key FROM sessions WHERE id = ?", (id,)).fetchall():
        db.execute("DELETE FROM sessions WHERE key = ?", (key,))
        for table in ("agents", "calls", "losses", "readings"):
            db.execute(f"DELETE FROM {table} WHERE session = ?", (key,))


def write_session(db: sqlite3.Connection, session: Session, mark: str = "") -> None:
    """`mark` says from which state of the store it was read."""
    roots = roots_of(session)
    findings = list(find_waste(session, roots))
    remove_session(db, session.id)
    key = _insert(db, "sessions", session.id, mark, *_session_row(session, roots))
    agents: dict[int, int] = {}  # keys, by identity
    calls: dict[str, int] = {}
    models: dict[Model, int] = {}
    above = {id(child): id(agent) for agent in all_agents(roots) for child in agent.children}
    metered = {call.exchange.model.host for call in session.calls if call.exchange.meters}
    for agent in all_agents(roots):
        described = agent.thread, agent.path, agent.label, agent.status, agent.origin, agent.model
        agents[id(agent)] = _insert(db, "agents", key, agents.get(above.get(id(agent), 0)), *described)
        thread = session.thread_of(agent)
        for exchange in (call.exchange for call in (thread.model_calls if thread else ())):
            if exchange.model not in models:
                models[exchange.model] = _model_key(db, exchange.model)
            row = _call_row(exchange, is_metered=exchange.model.host in metered and not exchange.routing)
            calls[exchange.id] = _insert(db, "calls", key, agents[id(agent)], models[exchange.model], *row)
    for number, finding in enumerate(findings):
        named = key, agents[id(finding.agent)], number, finding.kind, finding.is_cache_miss, finding.exchange
        for exchange, part in finding.losses:
            counts = (part.input, part.cached) if part else (None, None)
            loss = (*named, clipped(finding.detail, LONGEST_REASON), calls[exchange.id], *counts)
            db.execute("INSERT INTO losses VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", loss)
    db.executemany(f"INSERT INTO readings VALUES ({key}, ?, ?, ?, ?, ?)", _readings(session))


def read_model(json: str) -> Model:
    name, host, route, tier, substitutions = orjson.loads(json)
    return Model(name, host, route, tier, tuple(Substitution(*each) for each in substitutions))


def _insert(db: sqlite3.Connection, table: str, *values: object) -> int:
    return db.execute(f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})", values).lastrowid or 0


def _model_key(db: sqlite3.Connection, model: Model) -> int:
    json = orjson.dumps(astuple(model), default=list).decode()
    found = db.execute("SELECT key FROM models WHERE json = ?", (json,)).fetchone()
    return int(found[0]) if found else _insert(db, "models", json, model.name, model.provider)


def _session_row(session: Session, roots: Sequence[Agent]) -> tuple[object, ...]:
    exchanges = [call.exchange for call in (*session.calls, *session.in_flight)]
    latest = max(reversed(exchanges), key=lambda exchange: exchange.started_at)
    calls_first = sorted(exchanges, key=lambda exchange: (not exchange.is_model_call, exchange.started_at))
    agents = all_agents(roots)
    prompts = [event.text for root in roots for event in root.events if event.kind == "prompt" and event.text.strip()]
    first_prompt, last_prompt = (_start_of(prompts[end]) if prompts else "" for end in (0, -1))
    return (
        min(exchange.started_at for exchange in exchanges),
        latest.started_at,
        max(exchange.ended_at for exchange in exchanges),
        (session.calls[-1].exchange if latest.ending == "running" and session.calls else latest).mode,
        exchanges[0].origin,
        all(exchange.redacted for exchange in exchanges),
        next((each.model.name for each in calls_first if each.model.name), ""),
        first_prompt,
        last_prompt,
        session.folder,
        project_of(session.folder, session.repository) or None,
        session.is_title,
        len(session.threads),
        len(session.calls),
        status_of_team(roots),
        any(agent.status in MID_TURN for agent in agents),
        orjson.dumps(list(dict.fromkeys(name for agent in agents for name in agent.transforms))).decode(),
    )


def _start_of(prompt: str) -> str:
    return in_a_line(prompt[: 10 * LONGEST_PROMPT])[:LONGEST_PROMPT]


def _call_row(exchange: Exchange, *, is_metered: bool) -> tuple[object, ...]:
    tokens = exchange.tokens
    counts: tuple[float | None, ...] = (None,) * 6
    if tokens:
        counts = tokens.input, tokens.cached, tokens.output, tokens.reasoning, tokens.cache_writes, tokens.stated_cost
    reason = exchange.reason and clipped(masked_text(exchange.reason), LONGEST_REASON)
    described = exchange.origin, exchange.id, exchange.kind, exchange.ending, reason
    return exchange.started_at, (exchange.duration_ms or 0) / 1000, *counts, is_metered, *described


def _readings(session: Session) -> Iterator[tuple[object, ...]]:
    """Each time that the plan's meters had moved, and the last time that they were stated."""
    stating = sorted(
        (call.exchange for call in session.calls if call.exchange.meters), key=lambda each: each.started_at
    )
    earlier = None
    for exchange in stating:
        used = [(meter.limit, meter.used_percent) for meter in exchange.meters]
        if used != earlier or exchange is stating[-1]:
            yield from ((exchange.started_at, *astuple(meter)) for meter in exchange.meters)
        earlier = used
