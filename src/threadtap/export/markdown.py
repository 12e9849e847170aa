"""The Markdown lab report."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple
from importlib.metadata import version

from threadtap.analysis.activity import activity_of, shared_files
from threadtap.analysis.agents import SHORT_ID, USER, Agent, Event, all_agents, events_in_order
from threadtap.analysis.classify import Classification, classify_all
from threadtap.analysis.diff import diff_sides
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tokens import find_tokens
from threadtap.analysis.tree import roots_of
from threadtap.analysis.usage import Totals, dollars
from threadtap.analysis.variants import variants_of
from threadtap.analysis.wording import outcome, release_of, treatment
from threadtap.export import notice
from threadtap.ledger.sums import AgentUsage, CacheMiss, Waste, in_all, losses_of, usage_of
from threadtap.prices import Prices
from threadtap.redaction import Include
from threadtap.text import clipped, in_a_line
from threadtap.wire.credentials import SecretsNote
from threadtap.wire.exchange import Exchange, Side, header
from threadtap.wire.placeholders import TEXT_PLACEHOLDER, read_redacted_text

MOST_ROWS = 40  # a bug tracker takes some 64,000 characters
MOST_ARROWS, MOST_DIFFERENCES = 80, 6
SESSION_HEADS = ("Session", "Mode", "Model", "Codex", "Surface", "Done to it", "Agents", "Tasks", "Calls", "Input")
EXCHANGE_HEADS = ("Exchange", "Kind", "Surface", "Markers", "Ending", "ms", "Input", "Cached", "Output")
LONGEST_LABEL, LONGEST_CELL, LONGEST_MESSAGE = 80, 200, 2_000
Sections = dict[str, Iterable[str]]  # the lines under each title


def lab_report(exchanges: Sequence[Exchange], include: Include) -> str:
    """Of exchanges that are redacted already. Several sessions get a part each, after a table that compares them."""
    verdicts, prices = {found.exchange: found for found in classify_all(exchanges)}, Prices.load()
    reports = [SessionReport(session, verdicts) for session in read_sessions(exchanges)]
    blocks = ["# threadtap report"]
    if include:
        blocks.append(f"> {notice.caution(include)}")
    if len(reports) == 1:
        blocks += _blocks(reports[0].sections(prices, include), "##")
    else:
        overview = [(number, *each.setup().values(), *each.results()) for number, each in enumerate(reports, 1)]
        blocks += _blocks({"Sessions": table(SESSION_HEADS, overview)}, "##")
        for number, report in enumerate(reports, 1):
            labelled = (f"{label} {value}".strip() for label, value in report.setup().items() if value)
            blocks.append(f"## Session {number}: {', '.join(labelled)}")
            blocks += _blocks(report.sections(prices, include), "###")
    withheld = [*(f"- {what}" for what in notice.withheld(include)), "", notice.PSEUDONYMS]
    return "\n\n".join([*blocks, *_blocks({"Withheld": withheld}, "##")]) + "\n"


def _blocks(sections: Sections, level: str) -> Iterator[str]:
    """A line that opens with `#` is a heading one level further down."""
    for title, lines in sections.items():
        if text := "\n".join(level + line if line.startswith("#") else line for line in lines).strip():
            yield from (f"{level} {title}", text)


class SessionReport:
    def __init__(self, session: Session, verdicts: Mapping[str, Classification]) -> None:
        self._session, self._verdicts = session, verdicts
        self._exchanges = [call.exchange for call in session.calls]
        roots = roots_of(session)
        self._agents = all_agents(roots)
        # Replays are alternatives, so they are counted as variants, and not drawn as conversations.
        self._teams = [root for root in roots if root.origin != "replay"]

    def sections(self, prices: Prices, include: Include) -> Sections:
        return {
            "Versions": self._versions(),
            "Variants": self._variants(),
            "Threads": self._threads(),
            "Activity": _activity(self._session, self._teams) if self._teams else (),
            "Usage": _usage(self._session, prices, by_agent=bool(self._teams)),
            "Secrets": (f"- {sentence}" for sentence in _secrets(self._exchanges)),
            "Spawn and task forms": self._forms() if self._teams else (),
            "Tokens": _tokens(self._exchanges),
            "Sequence": (line for root in self._teams for line in _sequence(root)),
            "Messages": _messages(events_in_order(self._agents)) if include else (),
        }

    def setup(self) -> dict[str, str]:
        """What tells this session from another, each under its label in a heading."""
        turns = [each for each in self._exchanges if each.kind == "turn"] or self._exchanges
        by_root = [each for each in turns if not each.turn.parent_thread_id] or turns
        return {
            "mode": _modes(by_root),
            "model": _listed(str(each.model) for each in by_root),
            "Codex": _listed(map(release_of, by_root)),
            "surface": _listed(map(self._surfaces, by_root)),
            "": "made up a title" if self._session.is_title else _listed(map(_treatment, turns)),
        }

    def results(self) -> tuple[object, ...]:
        agents = self._agents
        tasks = Counter("encrypted" if one.token else "plain" for one in events_in_order(agents) if one.kind == "task")
        calls, tokens = sum(agent.model_calls for agent in agents), sum(agent.input_tokens for agent in agents)
        return (
            len(self._session.threads),
            ", ".join(f"{count} {form}" for form, count in tasks.items()),
            calls,
            f"{tokens:,}",
        )

    def _sides(self, exchange: Exchange) -> list[Classification]:
        """Codex's, and the server's if the proxy came between them."""
        found = self._verdicts[exchange.id]
        return [found, found.server] if found.server else [found]

    def _surfaces(self, exchange: Exchange) -> str:
        return " → ".join(f"{side.surface} {side.layout or ''}".strip() for side in self._sides(exchange))

    def _versions(self) -> Iterator[str]:
        exchanges = self._exchanges
        clients = (header(each.client.request.headers, "user-agent") or release_of(each) for each in exchanges)
        is_unsure = any(each.transport == "rollout" for each in exchanges)  # it keeps no trace of a transform
        facts = {
            "Codex": _listed(clients),
            "Model": _listed(str(each.model) for each in exchanges),
            "Multi-agent version": _listed(self._verdicts[each.id].surface for each in exchanges),
            "Layout": _listed(self._verdicts[each.id].layout for each in exchanges),
            "Transport": _listed(each.transport for each in exchanges),
            "Proxy mode": _modes(exchanges),
            "Done to the traffic": _listed(map(_treatment, exchanges)) or ("" if is_unsure else code("nothing")),
            "threadtap": code(version("threadtap")),
        }
        return table(("What", "Version"), ((name, values or "not recorded") for name, values in facts.items()))

    def _variants(self) -> Iterator[str]:
        if not (variants := variants_of(self._exchanges)):
            return
        described = []
        for each in variants:
            changes = _listed(map(_shortened, each.changes)) or "nothing"
            against_first = _listed(_differences(variants[0].exchanges[0], each.exchanges[0]))
            described.append((each.name, code(each.model), changes, against_first, len(each.exchanges)))
        yield from table(("Variant", "Model", "Changed for it", "Against variant 1", "Queries"), described)
        counts = [(each.name, *map(_listed, each.results().values())) for each in variants]
        yield from table(("Variant", *map(str.capitalize, variants[0].results())), counts)
        yield from ("A figure is the median, with the range. Only a completed reply has a first call and a time.", "")
        queries = [(each.name, *self._cells(one)) for each in variants for one in each.exchanges]
        yield from table(("Variant", *EXCHANGE_HEADS), queries)

    def _threads(self) -> Iterator[str]:
        for agent in all_agents(self._teams):
            treated = treatment(agent.origin, agent.transforms)
            facts = [agent.version, agent.status, *map(code, (agent.model_label, agent.role, agent.thread, treated))]
            yield from (f"# {code(agent.label)}", "", " · ".join(filter(None, facts)), "")
            thread = self._session.thread_of(agent)
            rows = [self._cells(call.exchange) for call in thread.calls] if thread else []
            yield from table(EXCHANGE_HEADS, rows) if rows else ("The capture holds none of its requests.", "")

    def _cells(self, exchange: Exchange) -> tuple[object, ...]:
        tokens, unstated = exchange.tokens, "?" if exchange.is_model_call else ""
        return (
            code(exchange.id[:SHORT_ID]),
            code(exchange.kind),
            self._surfaces(exchange),
            " → ".join(str(len(side.encrypted_markers)) for side in self._sides(exchange)),
            code(outcome(exchange)),
            "" if exchange.duration_ms is None else f"{exchange.duration_ms:,.0f}",
            *((tokens.input, tokens.cached, tokens.output) if tokens else (unstated,) * 3),
        )

    def _forms(self) -> Iterable[str]:
        forms: Counter[tuple[str, ...]] = Counter()
        for exchange in self._exchanges:
            for seen_by, side in zip(("Codex", "the server"), self._sides(exchange), strict=False):
                for call in side.new_spawn_calls or (side.spawn_calls if len(self._exchanges) == 1 else ()):
                    forms["spawn call", seen_by, code(call.form), call.message] += 1
                if task := side.child_task:
                    forms["child's task", seen_by, code(task.form), task.message] += 1
        rows = [(*cells, count) for cells, count in forms.items()]
        return table(("What", "Seen by", "Form", "Message", "Exchanges"), rows) if rows else ["No agent was spawned."]


def _modes(exchanges: Sequence[Exchange]) -> str:
    """Neither a rollout nor a replay passed the proxy."""
    return _listed(each.mode for each in exchanges if each.transport != "rollout" and each.origin != "replay")


def _treatment(exchange: Exchange) -> str:
    """The changes of a replay stand with its variant."""
    return treatment(exchange.origin, () if exchange.origin == "replay" else exchange.transforms)


def _listed(values: Iterable[str | None]) -> str:
    return ", ".join(map(code, dict.fromkeys(filter(None, values))))


def _differences(before: Exchange, after: Exchange) -> list[str]:
    """Read from the requests, since redaction may hide the program. A namespace stands for its tools."""
    changes = diff_sides(Side(before.client.request), Side(after.client.request))
    whole = {(each.change, each.name) for each in changes if each.section == "tool" and each.change != "changed"}
    named = [
        f"{each.section} {each.name} {each.change}"
        for each in changes
        if "." not in each.name or (each.change, each.name.partition(".")[0]) not in whole
    ]
    more = len(named) - MOST_DIFFERENCES
    return [*named[:MOST_DIFFERENCES], f"{more:,} more"] if more > 0 else named


def _secrets(exchanges: Sequence[Exchange]) -> Iterable[str]:
    notes = dict.fromkeys(map(SecretsNote.of, exchanges))
    quoted = (SecretsNote(*(tuple(map(_cell, names)) for names in astuple(note))) for note in notes)
    return dict.fromkeys(sentence for note in quoted for sentence in note.sentences())


def _activity(session: Session, roots: Sequence[Agent]) -> Iterator[str]:
    team = activity_of(session, roots)
    labels = {each.agent.path: code(each.agent.label) for each in team}
    rows = []
    for each in team:
        for action in each.actions:
            where = code(each.agent.label), code(action.exchange[:SHORT_ID])
            rows.append((*where, action.kind, code(action.outcome), _cell(action.text), _cell(action.note or "")))
    if not rows:
        yield "The capture records no command, file change or other tool call."
        return
    yield from table(("Agent", "Exchange", "Kind", "Outcome", "What", "Note"), rows)
    if changers := shared_files(action for each in team for action in each.actions):
        shared = [(_cell(file), ", ".join(labels[path] for path in paths)) for file, paths in changers.items()]
        yield from table(("File changed by more than one agent", "Agents"), shared)


def _usage(session: Session, prices: Prices, *, by_agent: bool) -> Iterator[str]:
    rows, by_model = usage_of(session, prices)
    if not by_model:
        yield "The capture holds no call to a model."
        return
    team = in_all(rows).totals
    cells = [(code(row.keys["label"]), *_figures(row.totals)) for row in rows if by_agent]
    cells.append(("Team" if by_agent else "All", *_figures(team)))
    cells += [(f"All of {code(row.models)}", *_figures(row.totals)) for row in by_model]
    yield from table(("Agent", "Calls", "Input", "Cached", "Output", "Reasoning", "Seconds", "Cost"), cells)
    yield from (*team.caveats(quoted=code), "")
    yield from _findings(rows)


def _figures(totals: Totals) -> tuple[str, ...]:
    return f"{totals.model_calls:,}", *totals.token_texts, f"{totals.seconds:,.1f}", code(totals.cost_text)


def _findings(rows: Sequence[AgentUsage]) -> Iterator[str]:
    for title, kind in (("Cache miss", CacheMiss), ("Waste", Waste)):
        cells = []
        for _, label, loss in losses_of(rows, kind):
            where = code(label), code(loss.exchange[:SHORT_ID])
            lost = "?" if loss.tokens is None else f"{loss.tokens:,}"
            cells.append((loss.what, *where, lost, code(dollars(loss.cost)), _cell(loss.detail)))
        if cells:
            yield from table((title, "Agent", "Exchange", "Tokens", "Cost", "Detail"), cells)


def _tokens(exchanges: Sequence[Exchange]) -> Iterable[str]:
    rows = []
    for token, place in sorted(find_tokens(exchanges), key=lambda found: found[1].position != "agent_message"):
        where = map(code, (token.fingerprint, place.position, place.holder))
        sizes = token.decoded_bytes or "", token.ciphertext_bytes or "", "-".join(map(str, token.plaintext_bytes or ()))
        rows.append((*where, token.issued_at or "not Fernet", *sizes))
    heads = ("Fingerprint", "Position", "In", "Issued", "Bytes", "Ciphertext", "Plaintext")
    return table(heads, rows) if rows else ["The capture holds no token."]


def _gist(event: Event) -> str:
    if event.token:
        return f"encrypted, {event.token.summary()}"
    hidden = read_redacted_text(event.text)
    return f"plain text, {hidden.characters:,} characters, {hidden.fingerprint}" if hidden else event.text


def _label(text: str) -> str:
    """Mermaid's entity codes, for all that could be its syntax."""
    line = in_a_line(text, LONGEST_LABEL)
    return re.sub(r"[^\w ,./*?!…-]", lambda found: f"#{ord(found[0])};", line)


def _sequence(root: Agent) -> Iterator[str]:
    agents = list(root.walk())
    events = events_in_order(agents)
    labels = {USER: USER} | {agent.path: agent.label for agent in agents}
    for event in events[:MOST_ARROWS]:  # a damaged capture may name an agent that is not in this tree
        for path in (event.sender, event.recipient):
            labels.setdefault(path, path)
    actors = {path: f"a{index}" for index, path in enumerate(labels)}
    yield from ("```mermaid", "sequenceDiagram")
    yield from (f"    participant {actors[path]} as {_label(label) or 'agent'}" for path, label in labels.items())
    for event in events[:MOST_ARROWS]:
        arrow = "-->>" if event.kind in ("answer", "error") else "->>"
        gist = f" ({_label(text)})" if (text := _gist(event)) else ""
        yield f"    {actors[event.sender]}{arrow}{actors[event.recipient]}: {event.kind}{gist}"
    if len(events) > MOST_ARROWS:
        yield f"    Note over a0: {len(events) - MOST_ARROWS} more"
    yield from ("```", "")


def _messages(events: Sequence[Event]) -> Iterator[str]:
    for event in (event for event in events if event.text and not read_redacted_text(event.text)):
        text = clipped(event.text, LONGEST_MESSAGE)
        yield from (f"{event.kind.capitalize()} from {code(event.sender)} to {code(event.recipient)}:", "")
        yield from (*(f"    {line}" for line in text.splitlines()), "")


def _cell(text: str) -> str:
    return code(_shortened(text))


def _shortened(text: str) -> str:
    shown = TEXT_PLACEHOLDER.sub(lambda hidden: f"[{int(hidden[1]):,} characters, {hidden[2]}]", text)
    return clipped(shown, LONGEST_CELL)


def code(value: object) -> str:
    """Only a code span keeps a tracker from making links, mentions and markup of a text."""
    text = in_a_line(str(value))
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padded = f" {text} " if "`" in text else text
    return f"{ticks}{padded}{ticks}" if text else ""


def table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Cells are Markdown already."""
    lines = [" | ".join(str(cell).replace("|", "\\|") for cell in row) for row in rows]
    if len(lines) > MOST_ROWS:
        lines[MOST_ROWS // 2 : -MOST_ROWS // 2] = [f"… {len(lines) - MOST_ROWS:,} more"]
    yield from (f"| {line} |" for line in (" | ".join(heads), " | ".join(["---"] * len(heads)), *lines))
    yield ""
