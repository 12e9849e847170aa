"""How two sessions differ as wholes, such as the same task before and after an upgrade of Codex."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from threadtap.analysis.agents import ROOT, Agent
from threadtap.analysis.classify import classify_all
from threadtap.analysis.diff import Change, Section, changes_by_name, tools_by_name
from threadtap.analysis.session import Session, read_sessions
from threadtap.analysis.tree import roots_of
from threadtap.analysis.usage import Charge, Totals
from threadtap.analysis.waste import find_waste
from threadtap.analysis.wording import release_of, treatment
from threadtap.errors import ThreadtapError
from threadtap.prices import Prices
from threadtap.wire.exchange import Exchange, SideName
from threadtap.wire.history import Item
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text
from threadtap.wire.placeholders import TEXT_PLACEHOLDER

SECTIONS: tuple[Section, ...] = ("release", "model", "surface", "tool", "instructions", "team", "usage")
NAME_HASH = re.compile(r"_[0-9a-f]{6}$")  # ends a name that the bridge made, and differs in each run
OPENING_TAG = re.compile(r"\s*(<[\w -]{1,60}>)")
KEYED_PART = re.compile(r"(?<=, fp=)[0-9a-f]+|(?<=hidden_)[0-9a-f]{8}\b")  # of what redaction put in place of a text
PSEUDONYM = re.compile(r"name_[0-9a-f]{10}")
OF_CHILD = "first child: "
COUNTED = ("model_calls", "input_tokens", "cached_tokens", "output_tokens", "reasoning_tokens", "cost")


@dataclass(frozen=True, slots=True)
class SessionDiff:
    changes: list[Change]
    not_compared: list[str]  # what one of the captures does not record


@dataclass(slots=True)
class Profile:
    """What is compared of a session. A fact that the capture does not record is left out."""

    facts: dict[tuple[Section, str], JsonObject] = field(default_factory=dict)  # by section and by whose they are
    has_hidden_text: bool = False


def diff_sessions(before: Iterable[Exchange], after: Iterable[Exchange], side: str = "client") -> SessionDiff:
    """What differs in release, model, surface, tools, instructions, team and usage. `side` is whose tools count."""
    if side not in list(SideName):
        raise ThreadtapError(f"side is 'client' or 'server', not {side!r}")
    prices = Prices.load()
    old, new = (_profile(_only_session(exchanges), SideName(side), prices) for exchanges in (before, after))
    changes: list[Change] = []
    not_compared: list[str] = []
    for section in SECTIONS:
        shared = [key for key in old.facts if key[0] == section and key in new.facts]
        for key in shared:
            changes += changes_by_name(section, old.facts[key], new.facts[key])
        if not shared:
            not_compared.append("tools" if section == "tool" else section)
    if old.has_hidden_text or new.has_hidden_text:
        not_compared.append("the wording of redacted texts")
    if old.has_hidden_text != new.has_hidden_text:  # each text would differ from its placeholder
        changes = [each for each in changes if each.section not in ("tool", "instructions") or each.change != "changed"]
        changes = [each for each in changes if each.section != "instructions"]
    return SessionDiff(_each_once(changes), not_compared)


def _each_once(changes: list[Change]) -> list[Change]:
    """A child inherits its tools, instructions and model, so what changed for the root is not said again of it."""
    of_root = {(each.section, each.change, each.name): each for each in changes}
    model = of_root.get(("model", "changed", "model"))

    def is_said(change: Change) -> bool:
        if change.section == "team" and change.change == "changed" and model:
            before, after = as_object(change.before), as_object(change.after)
            return before.get("model") == model.before and before | {"model": model.after} == after
        same = of_root.get((change.section, change.change, change.name.removeprefix(OF_CHILD)))
        return same is not None and same is not change and set(change.lines()) <= set(same.lines())

    return [each for each in changes if not is_said(each)]


def _profile(session: Session, side: SideName, prices: Prices) -> Profile:
    exchanges = [call.exchange for call in session.calls if call.exchange.kind != "other"]
    roots, profile = roots_of(session), Profile()
    turns = [each for each in exchanges if each.kind == "turn"] or exchanges
    by_roots = [each for each in turns if not each.turn.parent_thread_id] or turns
    if releases := _distinct(map(release_of, exchanges)):
        profile.facts["release", ""] = {"Codex": releases}
    profile.facts["model", ""] = _models(by_roots)
    profile.facts["surface", ""] = _surface(by_roots)
    spawned = {child.thread for root in roots for child in root.children if not child.is_reviewer}
    by_children = [each for each in turns if each.turn.thread_id in spawned]
    for whose, own in (("", by_roots), (OF_CHILD, by_children)):
        if own and own[0].transport != "rollout":
            body = own[0].model_body if side is SideName.server else own[0].client.request.body or {}
            profile.has_hidden_text |= own[0].redacted and bool(TEXT_PLACEHOLDER.search(str(body)))
            profile.facts["tool", whose] = _of(whose, tools_by_name(body))
            profile.facts["instructions", whose] = _of(whose, _instructions(body))
    profile.facts["team", ""] = dict(member for root in roots for member in _team(root, ROOT))
    totals = Totals.of((Charge.of(each) for each in exchanges if each.is_model_call), prices)
    misses = sum(finding.is_cache_miss for finding in find_waste(session, roots))
    profile.facts["usage", ""] = {name: getattr(totals, name) for name in COUNTED} | {"cache_misses": misses}
    if exchanges[0].redacted:
        profile.facts = {key: as_object(_unkeyed(facts)) for key, facts in profile.facts.items()}
    return profile


def _only_session(exchanges: Iterable[Exchange]) -> Session:
    """A file of a TUI's traffic also holds the session that makes up its title."""
    sessions = [session for session in read_sessions(exchanges) if session.threads]
    sessions = [session for session in sessions if not session.is_title] or sessions
    if len(sessions) != 1:
        raise ThreadtapError(f"a source holds {len(sessions)} sessions; to compare two, name one on each side")
    return sessions[0]


def _distinct(values: Iterable[str | None]) -> str:
    return ", ".join(dict.fromkeys(filter(None, values)))


def _models(turns: Sequence[Exchange]) -> JsonObject:
    bodies = [each.client.request.body or {} for each in turns]
    found = {"model": _distinct(as_text(body.get("model")) for body in bodies)}
    if turns[0].transport != "rollout":
        found["reasoning effort"] = _distinct(
            as_text(as_object(body.get("reasoning")).get("effort")) for body in bodies
        )
    return {name: value for name, value in found.items() if value}


def _surface(turns: Sequence[Exchange]) -> JsonObject:
    verdicts = classify_all(turns)
    found = {
        "multi-agent version": _distinct(each.surface for each in verdicts),
        "version that the server saw": _distinct((each.server or each).surface for each in verdicts),
        "layout": _distinct(each.layout for each in verdicts),
        "transport": _distinct(each.transport for each in turns),
        "proxy mode": _distinct(each.mode for each in turns if each.transport != "rollout"),
    }
    treated = _distinct(treatment(each.origin, each.transforms) for each in turns) or "nothing"
    return {name: value or "not recorded" for name, value in found.items()} | {"done to it": treated}


def _instructions(body: JsonObject) -> JsonObject:
    """Those before the first prompt or task. A tagged part goes by its tag, so that a new one shifts no other."""
    opening = takewhile(lambda item: Item(item).kind not in ("prompt", "mail"), input_items(body))
    texts = [as_text(body.get("instructions"))]
    for item in (item for item in opening if item.get("role") in ("developer", "system")):
        texts += [as_text(part.get("text")) for part in as_objects(item.get("content"))] or [
            as_text(item.get("content"))
        ]
    found: dict[str, str] = {}
    for text in filter(None, texts):
        name = tag[1] if (tag := OPENING_TAG.match(text)) else "further text" if "base text" in found else "base text"
        found[name] = f"{found[name]}\n{text}" if name in found else text
    return found


def _of(whose: str, facts: JsonObject) -> JsonObject:
    return {whose + name: value for name, value in facts.items()}


def _unkeyed(value: object) -> object:
    """Fingerprints match only within one export, which leaves a redacted text's length to compare."""
    if isinstance(value, dict):
        return {KEYED_PART.sub("…", name): _unkeyed(member) for name, member in value.items()}
    if isinstance(value, list):
        return list(map(_unkeyed, value))
    return KEYED_PART.sub("…", value) if isinstance(value, str) else value


def _team(agent: Agent, name: str) -> Iterator[tuple[str, JsonObject]]:
    """A child whose name is new in each run, as a V1 id or a pseudonym is, goes by its place among its siblings."""
    facts = {"role": agent.role, "model": agent.model_label, "status": agent.status}
    yield name, {fact: value for fact, value in facts.items() if value}
    taken = set()
    for place, child in enumerate(agent.children, 1):
        own = child.path.rpartition("/")[2] if child.path.startswith("/") else ""
        own = NAME_HASH.sub("", own) if agent.mode == "v1" else own
        own = f"#{place}" if not own or own in taken or PSEUDONYM.fullmatch(own) else own
        taken.add(own)
        yield from _team(child, f"{name}/{own}")
