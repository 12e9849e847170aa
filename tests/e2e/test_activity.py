"""`activity`, `usage`, `show AGENT` and statuses, after real runs of Codex through `threadtap run`."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.app_server import app_server
from support.player import Player, Scenario
from support.plays import HELPERS
from support.proxy import serve
from support.sessions import new_session
from support.waiting import Gate, eventually
from threadtap.lab.offline import V2_MODEL
from threadtap.lab.script import Step, call, run, say
from threadtap.lab.server import scripted_server

ADD = "*** Begin Patch\n*** Add File: notes.txt\n+one\n*** End Patch\n"
UPDATE = "*** Begin Patch\n*** Update File: notes.txt\n@@\n-one\n+two\n*** End Patch\n"
BROKEN = "*** Begin Patch\n*** Delete File: missing.txt\n*** End Patch\n"
ROOT_SCRIPT = f"""{HELPERS}
await sh('exit ' + (1 + 2)); if (0) await sh('never');
await tools.apply_patch({json.dumps(ADD)});
const editor = await spawn('Edit the notes', {{ fork_context: true }});
await wait(editor);
await tools.multi_agent_v1__close_agent({{ target: editor }});
await wait(await spawn('Fail at once'));
await sh('echo ' + 'afterwards');"""
TEAM = Scenario(
    [run(ROOT_SCRIPT), say("All done.", input_tokens=3_000)],
    {
        "Edit the notes": [run(f"await tools.apply_patch({json.dumps(UPDATE)})"), say("Edited.")],
        "Fail at once": [say("", fail=400)],
    },
)
RECORDS_COMMANDS = (0, 169)


@pytest.fixture(scope="session", params=[V2_MODEL, "gpt-5.6-luna"], ids=["bridged", "native"])
def team(request, codex_binary, tmp_path_factory):
    """With the rollouts moved away, so that the store has to hold everything."""
    session = new_session(codex_binary, tmp_path_factory.mktemp("team")).play(TEAM, request.param)
    session.model, session.rollouts = request.param, session.codex.work.parent / "rollouts"
    shutil.move(session.codex.sessions, session.rollouts)
    return session


def gist(row):
    return row["kind"], Path(row["text"]).name if row["kind"] == "file" else row["text"], row["exit_code"]


@pytest.mark.parametrize("source", ["store", "rollouts"])
def test_only_what_really_ran_is_listed(team, source, codex_release):
    rows = team.rows("activity", *[team.rollouts] * (source == "rollouts"))
    roots, others = ([row for row in rows if (row["agent"] == "/root") is is_root] for is_root in (True, False))
    notes = ("file", "notes.txt", None)
    if codex_release >= RECORDS_COMMANDS:
        assert list(map(gist, roots)) == [("command", "exit 3", 3), notes, ("command", "echo afterwards", 0)]
        assert list(map(gist, others)) == [notes]
    else:
        assert list(map(gist, roots)) == [("script", ROOT_SCRIPT, None), notes]
        assert "does not say" in roots[0]["note"]
    assert (roots[1]["also_changed_by"], others[-1]["also_changed_by"]) == ([others[-1]["agent"]], ["/root"])
    assert len({row["exchange"] for row in roots}) == 1


def test_a_closed_child_and_a_failed_one(team, codex_release):
    root, editor, failing = team.rows("tree")
    is_close_known = team.model == V2_MODEL or codex_release >= RECORDS_COMMANDS
    assert [each["status"] for each in (root, editor, failing)] == [
        *("completed", "closed" if is_close_known else "completed", "errored")
    ]
    [error] = [event for event in failing["events"] if event["kind"] == "error"]
    [failed_call] = [row["id"] for row in team.rows("ls", root["session"]) if row["status"] == 400]
    assert (error["exchange"], error["text"]) == (failed_call, "HTTP 400: scripted failure")
    assert f"v{2 if team.model == V2_MODEL else 1} · {editor['status']}" in team.read("export", "--format", "md")


def test_an_agents_conversation_has_only_its_own_part(team):
    editor = team.rows("tree")[1]
    shown = team.read("show", editor["path"])
    assert shown.index("Edit the notes") < shown.index("Update File") < shown.index("Edited.")
    assert [text for text in ("Do the work", "environment_context", "threadtapJob") if text in shown] == []
    assert "threadtap" not in team.read("show", "/root").replace(str(team.codex.work), "")


def test_the_cost_in_usage_and_at_the_end_of_the_run(team):
    root, editor, failing = team.rows("usage")
    assert [each["model_calls"] for each in (root, editor, failing)] == [2, 2, 1]
    assert [[each["kind"] for each in row["waste"]] for row in (root, editor, failing)] == [
        *([], ["inherited_history"], [])
    ]
    assert f"threadtap view {root['session']}" in team.report
    if team.model == V2_MODEL:
        assert (root["cost"], failing["cost"]) == (pytest.approx((3_000 * 100 + 100 * 10 + 3 * 1000) / 1e6), None)
        assert f"${root['cost'] + editor['cost']:.4f}" in team.report


def test_the_report_has_activity_and_usage_without_their_text(team, codex_release):
    report = team.read("export", "--format", "md")
    assert ("| command | `exit 3` |" in report) is (codex_release >= RECORDS_COMMANDS)
    assert [
        text for text in ("changed by more than one agent", "| Team | 5 |", "inherited") if text not in report
    ] == []
    assert [text for text in ("notes", "afterwards", str(team.codex.work)) if text in report] == []
    assert "notes.txt" in team.read("export", "--format", "md", "--include", "text")


def patch(text):
    return Step(lambda view: [{"type": "custom_tool_call", "name": "apply_patch", "input": text}])


def test_direct_calls_need_no_rollout(codex_binary, tmp_path):
    def poll(seen):
        return {"session_id": int(seen[-1].split("session ID ")[1].split()[0]), "chars": "\n", "yield_time_ms": 30_000}

    steps = [
        call("exec_command", {"cmd": "echo Process exited with code 9; exit 3", "login": False}),
        call("exec_command", {"cmd": "read line; exit 5", "login": False, "tty": True, "yield_time_ms": 250}),
        call("write_stdin", poll),
        call("exec_command", {"cmd": "never", "workdir": "/no/such/folder"}),
        *(patch(ADD), patch(BROKEN), say("done")),
    ]
    session = new_session(codex_binary, tmp_path).play(Scenario(steps), "gpt-5.5", "--ephemeral")
    first, second, polled, refused, added, failed = session.rows("activity")
    assert [(row["kind"], row["exit_code"]) for row in (first, second, polled)] == [
        *(("command", 3), ("command", 5), ("tool", None))
    ]
    assert (refused["kind"], refused["text"]) == ("tool", "exec_command never")
    assert refused["note"].startswith(("Codex did not run it: ", "failed: "))
    assert (added["kind"], added["text"]) == ("file", os.path.realpath(session.codex.work / "notes.txt"))
    assert (failed["kind"], failed["text"], failed["note"]) == ("tool", "apply_patch missing.txt", "failed")


@pytest.mark.parametrize("model", [V2_MODEL, "gpt-5.6-luna"])
def test_a_child_is_running_and_then_unfinished(codex_binary, tmp_path, model):
    session, root_may_end, child_may_end = new_session(codex_binary, tmp_path), Gate(), Gate()
    scenario = Scenario(
        [run(f"{HELPERS} await spawn('Take long')"), say("Leaving.", gate=root_may_end)],
        {"Take long": [say("Too late.", gate=child_may_end)]},
    )

    def statuses(*source):
        return [row["status"] for row in session.rows("tree", *source)]

    with scripted_server(Player(scenario)) as server:
        session.codex.point_at(server.base_url)
        process = session.launch(model)
        try:
            eventually(lambda: session.rows("ls") and statuses() == ["running", "running"])
            calls = session.rows("ls", session.codex.sessions)
            assert [row["ending"] for row in calls if row["agent"] != "/root"] == ["running"]
        finally:
            root_may_end.set()
            process.communicate()
            child_may_end.set()
    assert statuses() == statuses(session.codex.sessions) == ["completed", "unfinished"]


def test_a_team_between_calls_and_after_esc(codex_binary, tmp_path):
    """The child's command ends when the test says so. Codex leaves children running when their root is interrupted."""
    session = new_session(codex_binary, tmp_path)
    started, may_end = session.codex.work / "started", session.codex.work / "may-end"
    command = f"touch {started}; until [ -e {may_end} ]; do sleep 0.1; done"
    waits = run(f"await tools.exec_command({json.dumps({'cmd': command, 'login': False, 'yield_time_ms': 30_000})})")
    scenario = Scenario(
        [run(f"{HELPERS} await wait(await spawn('Take long'))"), say("Done.")],
        {"Take long": [waits, run("text(1)"), say("Too late.")]},
    )

    def statuses():
        return [row["status"] for row in session.rows("tree")]

    with (
        scripted_server(Player(scenario)) as server,
        serve(server.base_url, env=session.codex.environment) as proxy,
    ):
        session.codex.point_at(proxy.url)
        with app_server(session.codex) as editor:
            options = {"model": V2_MODEL, "sandbox": "danger-full-access", "approvalPolicy": "never"}
            thread = editor.ask("thread/start", **options)["thread"]["id"]
            turn = editor.start_turn(thread, "Do the work.")
            eventually(started.exists)
            eventually(lambda: statuses() == ["running", "running"])
            assert session.read("show", "take_long").splitlines()[0].endswith("running")
            editor.ask("turn/interrupt", threadId=thread, turnId=turn)
            editor.end_of_turn(thread)
            eventually(lambda: statuses() == ["interrupted", "running"])
            assert [row["status"] for row in session.rows("ls")] == ["running"]
            may_end.touch()
            eventually(lambda: statuses() == ["interrupted", "completed"])
    for source in ([], [session.codex.sessions]):
        _, child = session.rows("usage", *source)
        [orphaned] = [each for each in child["waste"] if each["kind"] == "orphaned"]
        assert "model call" in orphaned["detail"]


@pytest.mark.parametrize("root_calls", [False, True])
def test_esc_while_calls_are_in_flight(codex_binary, tmp_path, root_calls):
    """Codex 0.146 leaves the root's own call running on its socket."""
    session, may_end = new_session(codex_binary, tmp_path), Gate()
    script = "await spawn('Think long')" if root_calls else "await wait(await spawn('Think long'))"
    scenario = Scenario(
        [run(HELPERS + script), say("Unseen.", gate=may_end)], {"Think long": [say("Late.", gate=may_end)]}
    )

    def statuses():
        return [row["status"] for row in session.rows("tree")]

    with scripted_server(Player(scenario)) as server, serve(server.base_url, env=session.codex.environment) as proxy:
        session.codex.point_at(proxy.url, websocket=True)
        with app_server(session.codex) as editor:
            thread = editor.ask("thread/start", model=V2_MODEL)["thread"]["id"]
            turn = editor.start_turn(thread, "Do the work.")
            try:
                eventually(lambda: [row["model_calls"] for row in session.rows("ls")] == [2 + root_calls])
                editor.ask("turn/interrupt", threadId=thread, turnId=turn)
                editor.end_of_turn(thread)
                eventually(lambda: statuses() == ["interrupted", "running"])
            finally:
                may_end.set()
            eventually(lambda: [row["status"] for row in session.rows("ls")] == ["interrupted"])
            assert statuses() == ["interrupted", "completed"]
    counts = [[row["model_calls"] for row in session.rows("tree", *each)] for each in ([], [session.codex.sessions])]
    assert counts == [[1 + root_calls, 1]] * 2


def test_a_redacted_export_still_tells_what_did_not_run(codex_binary, tmp_path):
    steps = [call("no_such_tool", {}), run("this is no JavaScript"), say("Done.")]
    session = new_session(codex_binary, tmp_path).play(Scenario(steps), V2_MODEL)
    session.read("export", "-o", export := tmp_path / "export.json")
    stored, exported = (
        [(row["kind"], row["note"].partition(":")[0]) for row in session.rows("activity", *source)]
        for source in ([], [export])
    )
    assert (exported, stored[0], len(stored)) == (stored, ("tool", "Codex did not run it"), 2)


def test_a_killed_team_is_unfinished(codex_binary, tmp_path):
    session = new_session(codex_binary, tmp_path)
    steps = [call("exec_command", {"cmd": "kill -9 $PPID", "login": False}), say("Never.")]
    assert [row["status"] for row in session.play(Scenario(steps), "gpt-5.5").rows("tree")] == ["unfinished"]


@pytest.mark.parametrize("model", [V2_MODEL, "gpt-5.6-luna"])
def test_repeating_and_polling_are_waste(codex_binary, tmp_path, model):
    same = run("text(await tools.exec_command({cmd: 'echo same', login: false}))")
    child_may_end = Gate()

    def release(seen):
        child_may_end.set()
        return "text('last')"

    start = run(f"{HELPERS} store('child', await spawn('Take long'))")
    poll = run("text(await tools.multi_agent_v1__wait_agent({targets: [load('child')], timeout_ms: 10000}))")
    scenario = Scenario(
        [*[same] * 4, run("text(1)"), *[same] * 6, start, poll, run(release), say("Done.")],
        {"Take long": [say("Late.", gate=child_may_end)]},
    )
    root, _ = new_session(codex_binary, tmp_path).play(scenario, model).rows("usage")
    assert {each["kind"]: each["tokens"] // 100 for each in root["waste"]} == {"repeated": 5, "polling": 1}


def test_who_changed_a_file(team):
    rows = team.rows("activity", "--since", "1d", "--file", "notes.txt")
    assert [(row["kind"], row["agent"] == "/root") for row in rows if row["kind"] == "file"] == [
        *(("file", True), ("file", False))
    ]
    assert "+two" in team.read("activity", "--file", "notes.txt", "--full")
    assert team.rows("activity", "--file", "otes.txt") == []
