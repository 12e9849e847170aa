"""What a rollout states beside the conversation, against what the real Codex sent and got."""

import itertools
from dataclasses import replace

import orjson
import pytest

from support.app_server import app_server
from support.made_up_rollouts import START, event, head, turn, write
from support.player import Player, Scenario
from support.plays import UNSANDBOXED
from support.proxy import serve
from support.saved_files import read
from threadtap import redact
from threadtap.lab.offline import FORCE_V2, V2_MODEL
from threadtap.lab.script import call, run, say
from threadtap.lab.server import Responder, scripted_server
from threadtap.lab.server.listener import Listener, Wiring
from threadtap.wire.jsondata import to_json
from threadtap.wire.tool_actions import RAN, read_action, recorded_actions
from threadtap.wire.usage import read_tokens


def meters(exchange):
    return [each for each in exchange.client.reply.events if each["type"] == "codex.rate_limits"]


def metered(model):
    responder, percents = Responder(model, (), "", final_output=True), itertools.count(40)

    def respond(request):
        answer = responder(request)
        if not answer.events or "usage" not in answer.events[-1]["response"]:
            return answer
        answer.events[-1]["response"]["usage"]["input_tokens_details"]["cache_write_tokens"] = 7
        windows = {
            "primary": {"used_percent": next(percents) + 0.5, "window_minutes": 300, "reset_at": 1_799_000_000},
            "secondary": {"used_percent": 4.0, "window_minutes": 10_080, "reset_at": 1_799_500_000},
        }
        stated = {"type": "codex.rate_limits", "plan_type": "plus", "rate_limits": windows}
        return replace(answer, events=[stated, *answer.events])

    return Listener(respond, Wiring())


def test_settings_tokens_and_meters_are_those_of_the_wire(codex):
    server = metered(lambda view: say("Done.") if view.seen else call("update_plan", {"plan": []}))
    # Codex 0.146 writes the tier only when it changes, so the first turn has none.
    changes = [{"effort": "high"}, {"serviceTier": "fast"}, {}, {"serviceTier": None, "effort": "low"}]
    with server.listening() as port:
        codex.point_at(f"http://127.0.0.1:{port}/v1", websocket=True)
        with app_server(codex) as editor:
            thread = editor.ask("thread/start", model=V2_MODEL)["thread"]["id"]
            for change in changes:
                editor.ask("turn/start", threadId=thread, input=[{"type": "text", "text": "Go."}], **change)
                editor.end_of_turn(thread)

    def told(exchange):
        body, events = exchange.client.request.body, exchange.client.reply.events
        return body.get("service_tier"), body["reasoning"]["effort"], read_tokens(events), meters(exchange)

    found, warnings = read(codex.sessions)
    assert (list(map(told, found)), warnings) == ([told(each) for each in server.exchanges if meters(each)], [])
    assert [told(each)[0] for each in found] == [None, None, "priority", "priority", None]
    assert {each.client.reply.events[-1]["type"] for each in found} == {"response.completed"}
    assert {(each.stated["cwd"], each.stated["model_provider"]) for each in found} == {(str(codex.work), "scripted")}


def test_a_tier_that_is_set_during_a_turn_holds_from_the_next(tmp_path):
    def setting(tier):
        return event(1, "thread_settings_applied", thread_settings={"service_tier": tier})

    started, context, prompt, *rest = turn(1, "First.", "One.")
    lines = [head(0), started, context, setting("flex"), prompt, setting("priority"), *rest, *turn(3, "Next.", "Two.")]
    found, _ = read(write(tmp_path / "r.jsonl", lines))
    assert [each.client.request.body["service_tier"] for each in found] == ["flex", "priority"]


WINDOW = {"used_percent": 12.0, "window_minutes": 299}


@pytest.mark.parametrize(
    ("limits", "reset_at"),
    [
        ({"primary_used_percent": 12.0, "primary_window_minutes": 299}, None),
        ({"primary": WINDOW | {"resets_in_seconds": 60}, "secondary": None}, START + 62),
        ({"primary": WINDOW | {"resets_at": "2026-09-21T15:13:20Z"}}, START + 3600),
        ({"limit_id": "codex", "primary": WINDOW | {"resets_at": START + 9}}, START + 9),
    ],
)
def test_each_form_of_the_meters(tmp_path, limits, reset_at):
    lines = [head(0), *turn(1, "First.", "One.")]
    lines[-2]["payload"]["rate_limits"] = limits
    [exchange], _ = read(write(tmp_path / "r.jsonl", lines))
    assert [each["rate_limits"] for each in meters(exchange)] == [{"primary": WINDOW | {"reset_at": reset_at}}]


def test_meters_that_come_with_a_refusal_are_that_calls(tmp_path):
    limits = {"limit_id": "codex_other", "primary": WINDOW | {"used_percent": 100.0}}
    ending = [event(4, "token_count", rate_limits=limits), event(4, "task_complete", error={"message": "Used up."})]
    lines = [head(0), *turn(1, "First.", "One."), *turn(3, "Next.", "")[:3], *ending]
    [answered, refused], _ = read(write(tmp_path / "r.jsonl", lines))
    assert meters(answered) == []
    assert [(meter.limit, meter.used_percent) for meter in refused.meters] == [("codex_other", 100)]
    assert refused.client.reply.events[-1]["type"] == "error"


def patching(*lines):
    patch = "\n".join(["*** Begin Patch", *lines, "*** End Patch"])
    return run(f"await tools.apply_patch({to_json(patch)})")


def test_a_scripts_patches_and_refused_calls(codex):
    steps = [
        patching("*** Add File: a.txt", "+plum-tree"),
        patching("*** Update File: a.txt", "@@", "-plum-tree", "+pear-tree"),
        patching("*** Update File: a.txt", "@@", "-absent", "+x"),
        patching("*** Update File: missing.txt", "@@", "-absent", "+x"),
        patching("*** Add File: a.txt/below.txt", "+x"),
        run("await tools.exec_command({cmd: 'echo hi', workdir: '/no/such/folder'})"),
        run("await tools.exec_command({cmd: 'echo hi', sandbox_permissions: 'require_escalated', justification: 'x'})"),
        run("throw new Error('its own fault')"),
    ]
    with scripted_server(Player(Scenario([*steps, say("Done.")]))) as server:
        codex.point_at(server.base_url)
        assert codex.run(codex.command(flags=UNSANDBOXED)).said == ["Done."]
    found, _ = read(codex.sessions)
    actions = [action for each in found for action in recorded_actions(each) if action.kind != "script"]
    assert [(each.text.replace(f"{codex.work}/", ""), each.failed, each.patch) for each in actions] == [
        ("a.txt", False, "plum-tree\n"),
        ("a.txt", False, "@@ -1 +1 @@\n-plum-tree\n+pear-tree\n"),
        ("apply_patch a.txt", True, ""),
        ("apply_patch missing.txt", True, ""),
        ("apply_patch a.txt/below.txt", True, ""),
        ("exec_command echo hi", True, ""),
        ("exec_command", True, ""),
    ]
    assert all(each.reason for each in actions if each.failed)
    for include in (None, "messages"):
        shared = orjson.dumps([each.stated for each in redact(found, include)]).decode()
        assert [text for text in ("plum-tree", "missing.txt", codex.work.name, "scripted") if text in shared] == []
    # A capture of the release before has the same action without its patch.
    [stored] = [row for row in found[0].stated[RAN] if row["type"] == "file"]
    assert read_action({name: value for name, value in stored.items() if name != "patch"}) == actions[0]


def test_the_rollouts_of_the_plain_mode_do_not_claim_that_nothing_was_done(codex, threadtap):
    with scripted_server() as server, serve(server.base_url, "--mode", "plain") as proxy:
        codex.point_at(proxy.url)
        assert codex.run(codex.command(settings=[FORCE_V2])).failure == ""
    assert "this is what Codex sent" in threadtap("show", codex.sessions, "--side", "server").stderr
    assert "| Done to the traffic | not recorded |" in threadtap("export", codex.sessions, "--format", "md").stdout
