"""A plan as the replies of the parent's model: scripts in the Lite layout, direct calls in the standard one."""

import itertools
import random
import re

from conformance.generated.plans import NAMES, Call
from threadtap.lab.script import Step, call, run, say, together
from threadtap.wire.jsondata import to_json

AGENT_ID = re.compile(r'"agent_id": ?"([^"]+)"')
PRELUDE = """// @exec: {"yield_time_ms": 55000}
const ids = load("ids") ?? {};
const brief = (_, value) => (typeof value === "string" && value.length > 400 ? value.length + value.slice(-30) : value);
const show = (...results) => results.forEach((result) => text(JSON.stringify(result, brief)));
const v1 = (tool, args) => tools["multi_agent_v1__" + tool](args).catch((error) => error);
const named = (name) => (result) => { ids[name] = result.agent_id; store("ids", ids); return result; };
const raced = (ms, work) => new Promise((done) => {
  const timer = setTimeout(() => done("timer"), ms);
  work.then((result) => { clearTimeout(timer); done(result); });
});
const cue = (n) => tools.exec_command({
  cmd: `touch ../cues/${n}; until [ -e ../cues/${n}.done ]; do sleep 0.02; done`, login: false, yield_time_ms: 30000,
});
"""


def ids_in(outputs):
    """Children are spawned in the order of their names."""
    return dict(zip(NAMES, AGENT_ID.findall("\n".join(outputs)), strict=False))


def replies(plan, seed, stage):
    """Each with the number of calls that it makes."""
    rng = random.Random(seed)
    parts = _grouped(plan.actions, rng)
    return [*(_scripts(parts, rng, stage) if plan.is_lite else _direct_calls(parts, stage))]


def _grouped(actions, rng):
    """Lists of cues, and lists of calls that are made at once. Those are for different children, so any order does."""
    parts = []
    for is_call, run_of in itertools.groupby(actions, lambda action: isinstance(action, Call)):
        if not is_call:
            parts.append(list(run_of))
            continue
        group = []
        for each in run_of:
            is_apart = all(not set(each.children) & set(other.children) and not other.raced_ms for other in group)
            if not (group and is_apart and not each.raced_ms and rng.random() < 0.6):
                group = []
                parts.append(group)
            group.append(each)
    return parts


def _arguments(each, id_of):
    ids = [] if each.tool == "spawn_agent" else [id_of(name) for name in each.children]
    match each.tool:
        case "spawn_agent":
            return {"message": str(each.message)}
        case "send_input":
            return {"target": ids[0], "message": str(each.message), "interrupt": each.interrupt}
        case "wait_agent":
            return {"targets": ids, "timeout_ms": each.timeout_ms}
    return {"id" if each.tool == "resume_agent" else "target": ids[0]}


def _expression(each):
    arguments = re.sub(r'"@(\w)"', r"ids.\1", to_json(_arguments(each, lambda name: f"@{name}")))
    code = f'v1("{each.tool}", {arguments})'
    if each.tool == "spawn_agent":
        return f'{code}.then(named("{each.children[0]}"))'
    return f"raced({each.raced_ms}, {code})" if each.raced_ms else code


def _scripts(parts, rng, stage):
    chance_of_new_cell = rng.choice([0, 0, 0.2, 0.6])
    lines = []
    for part in parts:
        is_calls = isinstance(part[0], Call)
        if is_calls:
            lines.append(f"show(...await Promise.all([{', '.join(map(_expression, part))}]));")
        else:
            lines.append(f"await cue({stage.numbered(part)});")
        # A wait that lost a race holds up every later call of its script.
        if (is_calls and part[0].raced_ms) or rng.random() < chance_of_new_cell:
            yield run(PRELUDE + "\n".join(lines)), 1
            lines = []
    yield run(PRELUDE + "\n".join(lines)), 1
    yield say("done"), 0


def _direct_calls(parts, stage):
    gate = None
    for part in parts:
        if not isinstance(part[0], Call):
            gate = stage.gate_for(part)
            continue
        thinking = Step(lambda view: [{"type": "reasoning"}])
        yield together(thinking, *map(_direct_call, part), gate=gate), len(part)
        gate = None
    yield say("done", gate=gate), 0


def _direct_call(each):
    return call(each.tool, lambda seen: _arguments(each, ids_in(seen).get), "multi_agent_v1")
