"""What real sessions cost and who belongs to them is the same in the store, the rollouts and an export."""

import base64
import json
import random

import pytest

from support.made_up import said
from support.player import Scenario
from support.plays import HELPERS
from support.proxy import serve
from support.routing import PROVIDER_KEY, in_turn, routed_play
from support.sessions import new_session
from support.waiting import Gate, eventually
from threadtap import build_tree, classify, measure_usage, open_capture, read_conversation
from threadtap.analysis.diff import diff_sides
from threadtap.formats.threadtap_json import to_envelope
from threadtap.lab.offline import V2_MODEL
from threadtap.lab.script import Step, run, say
from threadtap.lab.server import scripted_server
from threadtap.lab.server.listener import Answer, Listener, Wiring
from threadtap.lab.server.streaming import stream_of
from threadtap.store.database import Store
from threadtap.wire.credentials import without_credentials
from threadtap.wire.events import INCOMPLETE

MODELS = pytest.mark.parametrize("model", [V2_MODEL, "gpt-5.6-luna"], ids=["bridged", "native"])
PLAN = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "update_plan", "arguments": "{}"}


def inherited(rows):
    return [[each["tokens"] for each in row["waste"] if each["kind"] == "inherited_history"] for row in rows]


@MODELS
def test_an_interrupted_child_has_inherited_nothing(codex_binary, tmp_path, model):
    session, never = new_session(codex_binary, tmp_path), Gate()
    called = session.codex.work / "called"
    script = f"""{HELPERS} const child = await spawn('First');
    await sh('until [ -e {called} ]; do sleep 0.1; done');
    await tools.multi_agent_v1__send_input({{ target: child, message: 'Second', interrupt: true }});
    text(await wait(child));"""

    async def hang():
        called.touch()
        await never()

    ending = Step(lambda view: never.set() or say("Done.").items(view))
    session.play(Scenario([run(script), ending], {"First": [say("Late.", gate=hang), say("Yes.")]}), model)
    for source in ([], [session.codex.sessions]):
        assert inherited(session.rows("usage", *source)) == [[], []]
        _, child = session.rows("tree", *source)
        assert [each["text"] for each in child["events"] if each["kind"] in ("task", "message")] == ["First", "Second"]


@MODELS
def test_a_users_fork_has_neither_the_children_nor_the_calls_of_its_origin(
    codex_binary, codex_release, tmp_path, model
):
    if codex_release < (0, 169):
        pytest.skip("this Codex has no `exec fork`")
    session = new_session(codex_binary, tmp_path)
    session.play(Scenario([run(f"{HELPERS} text(await ask('Help'))"), say("Done.")], {"Help": [say("Yes.")]}), model)
    [origin] = session.rows("ls")
    session.play(Scenario([say("Forked.")]), model, fork=origin["id"])
    for source in (["--since", "1d"], [session.codex.sessions]):
        assert [row["model_calls"] for row in session.rows("usage", *source)] == [2, 1, 1]
    assert [len(row["children"]) for row in session.rows("tree", session.codex.sessions)] == [1, 0, 0]
    assert [row["children"] for row in session.rows("tree")] == [[]]


@MODELS
@pytest.mark.parametrize("tapped", ["-+", "+-+"])
def test_a_thread_that_ran_with_and_without_the_proxy_counts_each_call_once(codex_binary, tmp_path, model, tapped):
    session, traffic = new_session(codex_binary, tmp_path), tmp_path / "traffic.json"
    for number, sign in enumerate(tapped):
        work = f"{HELPERS} text(await ask('Help'))" if sign == "+" else f"{HELPERS} text(await sh('echo {number}'))"
        steps = [run(work, input_tokens=1000 + number), say(f"Done {number}.")]
        session.play(Scenario(steps, {"Help": [say("Yes.")]}), model, resume=number > 0, is_tapped=sign == "+")

    def account(*source):
        calls = [(row["agent"], row["input_tokens"]) for row in session.rows("usage", "--by", "call", *source)]
        events = [[each["kind"] for each in row["events"]] for row in session.rows("tree", *source)]
        return sorted(calls), events, [row["kind"] for row in session.rows("activity", *source)]

    whole = account(session.codex.sessions)
    assert len(whole[0]) == 2 * len(tapped) + tapped.count("+")
    with Store.open(tmp_path / "threadtap") as store:
        traffic.write_text(json.dumps(to_envelope(store.exchanges(store.sessions()[0].id))))
    assert account(traffic, session.codex.sessions) == whole
    added = [session.rows("import", session.codex.sessions)[0]["added"] for _ in range(2)]
    assert (added, account()) == ([2, 0], whole)

    session.read("prune", "--older-than", "0d")
    session.read("import", session.codex.sessions)
    assert (session.rows("import", traffic)[0]["added"], account()) == (0, whole)


@pytest.mark.parametrize("ending", [[INCOMPLETE], []], ids=["incomplete", "ends-early"])
@pytest.mark.parametrize("items", [[said("Once")], [PLAN], []], ids=["text", "tool", "nothing"])
def test_a_rollout_has_a_broken_reply_as_one_call_that_was_cut_off(codex, ending, items):
    usage = {"input_tokens": 70, "output_tokens": 7, "total_tokens": 77}
    *begun, completed = stream_of("resp_1", items, usage=usage)
    response = completed["response"] | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    events = [*begun, *({"type": each, "response": response} for each in ending)]
    listener = Listener(lambda request: Answer(events=events), Wiring())
    with listener.listening() as port:
        codex.point_at(f"http://127.0.0.1:{port}/v1")
        assert codex.run(codex.command(settings=["model_providers.scripted.stream_max_retries=0"])).failure
    for exchanges in (listener.exchanges, open_capture(codex.sessions)):
        assert [each.ending for each in exchanges] == ["cut_off"]
        assert [root.status for root in build_tree(exchanges)] == ["interrupted"]


def test_a_failed_review_is_one_call(codex):
    with scripted_server(lambda view: say("", fail=400)) as server:
        codex.point_at(server.base_url)
        codex.run([codex.binary, "exec", "--skip-git-repo-check", "review", "Look at it."])
    assert [each.ending for each in open_capture(codex.sessions)] == [each.ending for each in server.exchanges] != []


def test_an_import_leaves_out_the_call_that_a_redacting_proxy_is_still_to_store(codex_binary, tmp_path):
    session, may_end = new_session(codex_binary, tmp_path), Gate()
    with (
        scripted_server(lambda view: say("Done.", gate=may_end)) as server,
        serve(server.base_url, "--keep", "redacted", env=session.codex.environment) as proxy,
    ):
        session.codex.point_at(proxy.url)
        process = session.launch(V2_MODEL, is_tapped=False)
        try:
            eventually(lambda: server.exchanges)
            session.read("import", session.codex.sessions)
        finally:
            may_end.set()
            process.communicate()
    [listed] = session.rows("ls")
    assert len(session.rows("usage", listed["id"], session.codex.sessions, "--by", "call")) == 1


def test_a_routed_answer_that_reached_the_output_limit_is_cut_off_but_no_waste(codex):
    chunk = {"choices": [{"index": 0, "delta": {"content": "Once"}, "finish_reason": "length"}]}
    play = routed_play(codex, in_turn(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()))
    assert play.status["completed"].startswith("Once")
    assert [each.ending for each in play.captured if each.routing and each.is_model_call] == ["cut_off"]
    assert [row.waste for row in measure_usage(play.captured)] == [[], []]


def test_a_thread_that_is_resumed_and_compacted_tells_each_item_once(codex_binary, tmp_path):
    """Over a WebSocket the bridge's items have no ids until the resume."""
    session = new_session(codex_binary, tmp_path)
    steps = [run(f"{HELPERS} text(await ask('Help'))"), say("Done.", input_tokens=50_000)]
    session.play(Scenario(steps, {"Help": [say("Yes.")]}), V2_MODEL, websocket=True)
    settings = ("-c", "model_auto_compact_token_limit=40000", "-c", 'developer_instructions="Mind the zebra."')
    session.play(Scenario([say("Again.")]), V2_MODEL, *settings, resume=True)
    with Store.open(tmp_path / "threadtap") as store:
        steps = read_conversation(store.exchanges(store.sessions()[0].id), "/root", "client").steps
    assert [len(step.heard) for step in steps if step.exchange.kind == "compaction"] == [1]
    assert len(session.rows("search", "zebra")) == 1


def test_an_export_with_text_has_the_same_tokens_and_waste(codex_binary, tmp_path):
    session, export = new_session(codex_binary, tmp_path), tmp_path / "export.json"
    picture = f"data:image/png;base64,{base64.b64encode(random.Random(0).randbytes(30_000)).decode()}"
    steps = [run(f"image({json.dumps(picture)}); text('word '.repeat(4000))"), say("Seen.")]
    session.play(Scenario(steps), V2_MODEL)
    fork = run(f"{HELPERS} text(await ask('Help', {{ fork_context: true }}))")
    session.play(Scenario([fork, say("Done.")], {"Help": [say("Yes.", input_tokens=30_000)]}), V2_MODEL, resume=True)
    session.read("export", "--include", "text", "-o", export)
    [_, [stored]], [_, [exported]] = (inherited(session.rows("usage", *source)) for source in ([], [export]))
    assert exported == pytest.approx(stored, rel=0.2)
    positions = [[row["position"] for row in session.rows("token", *source)] for source in ([], [export])]
    assert positions[0] == positions[1]


def test_the_two_sides_of_a_routed_call(codex):
    [routed] = [
        without_credentials(each)
        for each in routed_play(codex, in_turn("Yes.")).captured
        if each.routing and each.is_model_call
    ]
    changes = {each.name: each for each in diff_sides(routed.client, routed.rewritten, is_routed=True)}
    assert [changes[name].change for name in ("url", "authorization", "x-codex-turn-metadata")] == [
        *("changed", "changed", "removed")
    ]
    assert "host" not in changes
    assert PROVIDER_KEY not in str(changes)


def test_v3_is_named(real_traffic):
    exchanges = real_traffic("v3-lite").exchanges
    assert {classify(each).surface for each in exchanges if each.is_model_call} == {"v3"}
    assert [agent.version for root in build_tree(exchanges) for agent in root.walk()] == ["v3", "v3"]
