"""A rollout can be imported at any length, and in any order: the store ends up as after one import of the whole."""

from dataclasses import replace

import pytest

from support.made_up_rollouts import child_head, event, head, turn, uuid7, write
from support.proxy import stored
from support.saved_files import read
from threadtap import build_tree, open_capture
from threadtap.importing import import_exchanges
from threadtap.redaction.exchanges import redact_for_the_store
from threadtap.store.database import Store
from threadtap.store.records import Records
from threadtap.store.running import RunningCall, RunningList
from threadtap.viewer.answers import Answers
from threadtap.wire.exchange import Request, Side


def imported(exchanges):
    with Store.open(write=True) as store:
        return import_exchanges(store, exchanges).added.total()


@pytest.mark.parametrize("step", [1, -1, 5])
def test_at_every_length(real_traffic, tmp_path, step):
    lines = real_traffic().rollouts[0].read_bytes().splitlines(keepends=True)
    whole, _ = read(real_traffic().rollouts[0])
    first_prompt = next(index for index, line in enumerate(lines) if b"17 * 19" in line)
    added = 0
    for length in [*range(first_prompt + 1, len(lines) + 1)[::step], len(lines)]:
        (path := tmp_path / "rollout.jsonl").write_bytes(b"".join(lines[:length]))
        added += imported(read(path)[0])
    assert (stored(), added) == (whole, len(whole))
    assert build_tree(stored())[0].model_calls == len(whole)


def test_what_the_first_release_imported_is_not_counted_again(tmp_path):
    whole, _ = read(write(tmp_path / "r.jsonl", [head(0), *turn(1, "First.", "One."), *turn(5, "Next.", "Two.")]))
    imported([replace(whole[0], id="another id")])
    assert (imported(whole), stored()) == (1, whole)


def test_a_thread_that_has_grown_leaves_the_others_whole_and_an_unchanged_one_opens_no_other(tmp_path, monkeypatch):
    root, _ = read(write(tmp_path / "root.jsonl", [head(0), *turn(1, "Delegate.", "Done.")]))
    lines = [child_head(3, uuid7(0)), *turn(3, "Count.", "Three.")]
    begun, _ = read(write(tmp_path / "child.jsonl", lines[:4]))
    child, _ = read(write(tmp_path / "child.jsonl", lines))
    assert [imported(each) for each in (root, begun, child)] == [1, 1, 0]
    assert stored() == root + child

    opened, open_record = [], Records.exchange
    monkeypatch.setattr(Records, "exchange", lambda *a, **k: opened.append(open_record(*a, **k)) or opened[-1])
    assert (imported(child), opened) == (0, child)


def test_a_turn_that_a_proxy_is_still_waiting_for_is_left_to_it(real_traffic, threadtap_home):
    traffic = real_traffic()
    first = next(each for each in traffic.exchanges if each.is_model_call)
    threadtap_home.mkdir()
    RunningList(threadtap_home).write([RunningCall.of(first)])
    assert imported(read(traffic.rollouts[0])[0]) == 0


def test_traffic_that_names_no_turn_may_be_of_any(real_traffic):
    first = real_traffic().exchanges[0]
    bare = replace(first, client=Side(Request(body={"input": []})))
    assert (imported([bare]), imported(read(real_traffic().sessions)[0])) == (1, 0)


def test_calls_that_an_earlier_reading_cut_differently_are_replaced(tmp_path):
    lines = [head(0), *turn(1, "First.", "One."), *turn(5, "Next.", "Two."), *turn(9, "Last.", "Three.")]
    first, second, third = whole = read(write(tmp_path / "r.jsonl", lines))[0]
    surplus = replace(first, id=second.id, started_at=first.ended_at)
    imported([first, surplus, replace(second, id=third.id), replace(third, id="one more")])
    assert (imported(whole), stored()) == (0, whole)


def test_a_session_that_was_kept_redacted_is_not_counted_again(real_traffic):
    traffic = real_traffic()
    with Store.open(write=True) as store:
        store.add_all(map(redact_for_the_store, traffic.exchanges))
    assert (imported(read(traffic.sessions)[0]), imported(traffic.exchanges)) == (0, 0)


def test_a_reply_that_was_imported_halfway_gets_its_ending_also_in_an_open_viewer(tmp_path):
    halfway = [head(0), *turn(1, "First.", "On")[:4]]
    with Store.open() as store:
        viewer, statuses = Answers(store), []
        for lines in (halfway, [*halfway, event(3, "task_complete", error={"message": "It broke."})]):
            imported(read(write(tmp_path / "r.jsonl", lines))[0])
            statuses += [(stored()[0].ending, viewer.answer("sessions", {})["sessions"][0]["status"])]
    assert statuses == [("cut_off", "interrupted"), ("failed", "errored")]


def test_a_replay_is_no_second_record_of_the_turn_that_it_repeats(real_traffic):
    rollouts, _ = read(real_traffic().sessions)
    first = next(each for each in real_traffic().exchanges if each.is_model_call)
    replays = [replace(first, id=name, session=name, origin="replay") for name in ("before", "after")]
    assert [imported(each) for each in (replays[:1], rollouts, replays[1:])] == [1, len(rollouts), 1]
    assert len(open_capture(["before", real_traffic().sessions])) == 1 + len(rollouts)
