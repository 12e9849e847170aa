"""What kind of request each exchange holds, with the evidence for every verdict."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from threadtap.analysis.agent_items import read_agent_item
from threadtap.analysis.classify import forms
from threadtap.analysis.classify.forms import Form, Layout
from threadtap.analysis.classify.outline import Outline, Placed
from threadtap.analysis.classify.surface import Surface, declared_tools, judge_surface
from threadtap.progress import tracked
from threadtap.wire.events import output_items
from threadtap.wire.exchange import Exchange, Request, Side, SideName, header
from threadtap.wire.jsondata import JsonObject, as_object, as_text, embedded_object
from threadtap.wire.metadata import TURN_METADATA, Turn, read_turn
from threadtap.wire.phrases import SPAWNED_KINDS, TASK_KINDS

RootOrChild = Literal["root", "child", "unknown"]
IN_REPLY = "output"
SUBAGENT_HEADER = "x-openai-subagent"


@dataclass(frozen=True, slots=True)
class Classification:
    exchange: str
    session: str
    thread: str | None
    parent_thread: str | None
    model: str | None
    request_kind: str | None
    local: bool
    surface: Surface
    layout: Layout | None
    lite_header: bool | None
    encrypted_markers: list[str]
    agent: RootOrChild
    spawned: bool
    spawn_calls: list[Form]  # in the history, then in the reply
    child_task: Form | None
    warnings: list[str]
    evidence: dict[str, list[str]]
    server: "Classification | None" = None  # of what went upstream, where the proxy changed it

    @property
    def new_spawn_calls(self) -> list[Form]:
        return [call for call in self.spawn_calls if call.path.startswith(IN_REPLY)]

    def verdicts(self) -> JsonObject:
        """Without what grows with the history."""
        named = ("exchange", "surface", "layout", "agent", "encrypted_markers")
        return {name: getattr(self, name) for name in named} | {"server": self.server and self.server.verdicts()}

    def as_json(self) -> JsonObject:
        fields = {name: value for name, value in asdict(replace(self, server=None)).items() if name != "spawned"}
        return fields | {"server": self.server and self.server.as_json()}


class Classifier:
    """Judges each exchange alone, but reads a thread's shared items once. It keeps each thread's latest request."""

    def __init__(self) -> None:
        self._outlines: defaultdict[tuple[str, str, SideName], Outline] = defaultdict(Outline)

    def __call__(self, exchange: Exchange) -> Classification:
        thread = exchange.session, exchange.turn.thread_id
        client = _classify_side(exchange, exchange.client, self._outlines[*thread, SideName.client])
        if not exchange.rewritten:
            return client
        server = _classify_side(exchange, exchange.rewritten, self._outlines[*thread, SideName.server])
        return replace(client, server=server)


def classify(exchange: Exchange) -> Classification:
    """Which multi-agent surface a request uses, and why, judged from this exchange alone."""
    return Classifier()(exchange)


def classify_all(exchanges: Sequence[Exchange]) -> list[Classification]:
    """In the same order, with what one request leaves open settled by the others."""
    alone = list(map(Classifier(), tracked(exchanges, "Classifying")))
    servers = iter(_sharpened([each.server for each in alone if each.server]))
    return [replace(each, server=next(servers)) if each.server else each for each in _sharpened(alone)]


def turn_metadata(request: Request) -> JsonObject:
    in_body = as_object((request.body or {}).get("client_metadata")).get(TURN_METADATA)
    return embedded_object(in_body or header(request.headers, TURN_METADATA))


def _classify_side(exchange: Exchange, side: Side, outline: Outline) -> Classification:
    request, body, metadata = side.request, side.request.body or {}, turn_metadata(side.request)
    outline.move_to(body)
    turn, tools = read_turn(body, header(request.headers, TURN_METADATA)), declared_tools(body, outline)
    history = outline.agent_items
    reply = [(f"{IN_REPLY}[{at}]", read_agent_item(item)) for at, item in enumerate(output_items(side.reply.events))]
    subagent = as_text(metadata.get("subagent_kind")) or header(request.headers, SUBAGENT_HEADER)
    agent, why_agent = _judge_agent(turn, subagent, history)
    spawned = agent == "child" and subagent in ("", *SPAWNED_KINDS)
    stated = as_text(exchange.stated.get("multi_agent_version"))
    surface, why_surface = judge_surface(tools, history, reply, metadata, stated, spawned=spawned)
    layout, why_layout = forms.judge_layout(request, exchange.transport, outline)
    lite, markers = forms.lite_header(request, exchange.transport), forms.encrypted_markers(tools)
    calls = list(forms.spawn_calls([*history, *reply], surface))
    task = forms.child_task(history, surface) if agent == "child" else None
    return Classification(
        exchange=exchange.id,
        session=exchange.session,
        thread=turn.thread_id or None,
        parent_thread=turn.parent_thread_id or None,
        model=as_text(body.get("model")) or None,
        request_kind=turn.request_kind or None,
        local=exchange.local,
        surface=surface,
        layout=layout,
        lite_header=lite,
        encrypted_markers=[path for path, _ in markers],
        agent=agent,
        spawned=spawned,
        spawn_calls=calls,
        child_task=task,
        warnings=list(filter(None, [forms.header_conflict(layout, lite)])),
        evidence={
            "surface": why_surface,
            "layout": [why_layout],
            "encrypted_markers": [f"{tool} has {path}" for path, tool in markers],
            "agent": [why_agent],
            "spawn_calls": [_form_evidence(call) for call in calls],
            "child_task": [_form_evidence(task)] if task else [],
        },
    )


def _judge_agent(turn: Turn, subagent: str, history: Placed) -> tuple[RootOrChild, str]:
    if turn.parent_thread_id:
        return "child", "the turn metadata names a parent thread"
    if subagent:
        return "child", f"the request says it is from a subagent of the kind {subagent}"
    if turn.thread_id:
        return "root", "the turn metadata names a thread and no parent"
    for path in (path for path, about in history if about.mail and about.mail.kind in TASK_KINDS):
        return "child", f"{path} is a task from another agent"
    return "unknown", "there is no turn metadata"


def _form_evidence(form: Form) -> str:
    if form.form == "exec-nested":
        return f"{form.path} is an exec script that names spawn_agent, and a script's text is never encrypted"
    holder = "a call" if form.form == "direct" else f"the {form.form.replace('_', ' ')}"
    return f"{form.path} is {holder} with " + (f"the token {form.fingerprint}" if form.fingerprint else "plain text")


def _sharpened(alone: list[Classification]) -> list[Classification]:
    """A thread's other requests decide where they agree; failing that, a parent and its children share a version."""
    own: defaultdict[str | None, dict[Surface, str]] = defaultdict(dict)
    of_children: defaultdict[str | None, dict[Surface, str]] = defaultdict(dict)
    layouts: defaultdict[str | None, dict[Layout, str]] = defaultdict(dict)
    for each in (each for each in alone if each.thread):
        if each.layout:
            layouts[each.thread].setdefault(each.layout, each.exchange)
        if each.surface != "unknown":
            own[each.thread].setdefault(each.surface, each.exchange)
            if each.spawned and each.parent_thread:
                of_children[each.parent_thread].setdefault(each.surface, each.exchange)

    def sharpen(each: Classification) -> Classification:
        parent = own[each.parent_thread] if each.spawned else {}
        witnesses = {"same": own[each.thread], "parent's": parent, "child's": of_children[each.thread]}
        whose, verdicts = next(((whose, found) for whose, found in witnesses.items() if found), ("", {}))
        if each.surface == "unknown" and len(verdicts) == 1:
            [(surface, witness)] = verdicts.items()
            each = replace(each, surface=surface, evidence=_with_witness(each, "surface", witness, whose, surface))
        if not each.layout and len(layouts[each.thread]) == 1:
            [(layout, witness)] = layouts[each.thread].items()
            each = replace(each, layout=layout, evidence=_with_witness(each, "layout", witness, "same", layout))
        return each

    return [sharpen(each) for each in alone]


def _with_witness(each: Classification, verdict: str, witness: str, whose: str, value: str) -> dict[str, list[str]]:
    return each.evidence | {verdict: [*each.evidence[verdict], f"exchange {witness} of the {whose} thread is {value}"]}
