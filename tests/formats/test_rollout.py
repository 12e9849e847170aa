from dataclasses import replace

import pytest

from support.saved_files import read
from threadtap.lab.offline import OfflineCodex
from threadtap.lab.script import Step, call_v2, say
from threadtap.lab.server import scripted_server
from threadtap.wire.compression import zstd
from threadtap.wire.events import last_response, output_items

EVENTFUL_ROOT = [
    call_v2("spawn_agent", {"task_name": "fails", "message": "fail", "fork_turns": "none"}),
    call_v2("spawn_agent", {"task_name": "fork", "message": "take long", "fork_turns": "all"}),
    call_v2("interrupt_agent", {"target": "/root/fork"}, delay=0.7),
    call_v2("list_agents", {}, input_tokens=900_000),
]


def eventful(view):
    if view.turn.parent_thread_id:
        return Step(lambda view: [], fail=400) if "fail" in view.heard else say("late", delay=30)
    if "summary so far" in "".join(view.heard):
        return say("compacted")
    # Without the reasoning item: mail that arrives after one makes Codex drop the rest of the reply.
    step = EVENTFUL_ROOT[len(view.seen)]
    return replace(step, items=lambda view: step.items(view)[1:])


def replies(exchanges):
    """By thread: the items that the model wrote, and the tokens it read."""
    return sorted(
        (each.session, each.turn.thread_id, each.turn.parent_thread_id, usage["input_tokens"], ids)
        for each in exchanges
        if (usage := last_response(each.client.reply.events).get("usage"))
        if (ids := [item.get("id") for item in output_items(each.client.reply.events)])
    )


def test_rollouts_agree_with_the_wire(any_traffic):
    found, warnings = read(any_traffic.sessions)
    assert warnings == []
    assert replies(found) == replies(any_traffic.exchanges)
    assert {each.stated["multi_agent_version"] for each in found} == {any_traffic.surface}
    assert [each.stated["status"] for each in found if "status" in each.stated] == ["completed"] * 2


def test_a_fork_an_error_an_interrupt_and_a_compaction(codex_binary, tmp_path):
    codex = OfflineCodex(codex_binary, tmp_path)
    with scripted_server(eventful) as server:
        codex.point_at(server.base_url)
        assert codex.run(codex.command()).said == ["compacted"]
    found, _ = read(codex.sessions)
    outcomes = {each.stated.get("agent_path"): each.stated["status"] for each in found if "status" in each.stated}
    assert outcomes == {None: "completed", "/root/fails": "errored", "/root/fork": "interrupted"}
    # What the fork inherited is its history, not its own replies.
    assert replies(found) == replies(each for each in server.exchanges if not each.turn.parent_thread_id)
    *_, before, after = (each.client.request.body["input"] for each in found if not each.turn.parent_thread_id)
    assert len(after) < len(before)


def test_a_growing_rollout_keeps_its_ids(real_traffic, tmp_path):
    root = real_traffic().rollouts[0]
    data = root.read_bytes()
    (early := tmp_path / "early.jsonl").write_bytes(data[: data.rindex(b'"role":"assistant"')])
    (partial, warnings), (whole, _) = read(early), read(root)
    assert [each.id for each in partial[:2]] == [each.id for each in whole[:2]]
    assert len(warnings) == 1
    assert "cut off" in warnings[0]


@pytest.mark.parametrize("edit", [zstd.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n")])
def test_compressed_or_saved_again(real_traffic, tmp_path, edit):
    root = real_traffic().rollouts[0]
    (copy := tmp_path / "copy").write_bytes(edit(root.read_bytes()))
    assert read(copy) == read(root)
