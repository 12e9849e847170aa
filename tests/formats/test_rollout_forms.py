"""The forms that rollouts have had, and those that people give them."""

import gzip

import orjson
import pytest

from support.made_up_rollouts import (
    START,
    agents_of,
    child_head,
    count,
    event,
    head,
    item,
    line,
    numbered,
    request_texts,
    said,
    told,
    turn,
    uuid7,
    write,
)
from support.saved_files import read
from threadtap.formats import decoding
from threadtap.formats.rollout.lines import MEANINGS, TABLE
from threadtap.formats.saved_calls import content_id
from threadtap.translate.from_rollouts import fold_rollouts
from threadtap.wire import compression
from threadtap.wire.bridge_data import packed
from threadtap.wire.compression import zstd
from threadtap.wire.jsondata import to_json

TOKEN = "gAAAAAB" + "x" * 133
FIRST = [head(0), *turn(1, "First.", "One.")]
ORIGIN = numbered([*FIRST, *turn(3, "Left behind.", "Gone.")])
BASE = {"thread_id": uuid7(0), "end_ordinal_exclusive": len(FIRST)}
FORK = numbered([head(10, forked_from_id=uuid7(0), history_base=BASE), *turn(11, "Next.", "Two.")], len(FIRST))


@pytest.fixture
def read_lines(tmp_path):
    def run(lines):
        found, warnings = read(write(tmp_path / "lines.jsonl", lines))
        assert warnings == []
        return found

    return run


def totals(exchanges):
    return [(agent.model_calls, agent.input_tokens) for agent in agents_of(exchanges)]


def without_turn_events(lines):
    return [each for each in lines if not each["payload"].get("type", "").startswith("task_")]


@pytest.mark.parametrize("place", ["sessions/2026/09/21", "sessions/2025/01/01", "archived_sessions"])
def test_a_fork_by_reference_finds_its_origin(tmp_path, place):
    origin = write(tmp_path / place / f"rollout-a-{uuid7(0)}.jsonl", ORIGIN)
    origin.with_suffix(".jsonl.zst").write_bytes(zstd.compress(origin.read_bytes()))
    origin.unlink()
    [call], warnings = read(write(tmp_path / "sessions/2026/09/21" / f"rollout-b-{uuid7(10)}.jsonl", FORK))
    assert (request_texts(call), warnings) == (["First.", "One.", "Next."], [])


def test_a_fork_by_reference_in_a_joined_file(read_lines):
    for lines, index in ((ORIGIN + FORK, -1), (FORK + ORIGIN, 0)):
        assert request_texts(read_lines(lines)[index]) == ["First.", "One.", "Next."]


@pytest.mark.parametrize("name", ["fork.jsonl", f"refers-to-itself-{uuid7(0)}.jsonl"])
def test_a_missing_origin_is_named(tmp_path, name):
    [call], [warning] = read(write(tmp_path / name, FORK))
    assert request_texts(call) == ["Next."]
    assert f"begins in the rollout {uuid7(0)}" in warning


@pytest.mark.parametrize("has_origin", [False, True])
def test_a_fork_without_turn_events(read_lines, has_origin):
    origin, fork_head = without_turn_events(FIRST), head(10, forked_from_id=uuid7(0))
    copied = [each | {"timestamp": fork_head["timestamp"]} for each in origin]
    found = read_lines([fork_head, *copied, *without_turn_events(turn(20, "Next.", "Two.", 200)), *origin * has_origin])
    assert sorted(totals(found)) == [(1, 100)] * has_origin + [(1, 200)]
    assert request_texts(found[0]) == ["First.", "One.", "Next."]


def test_a_fork_that_copied_nothing(read_lines):
    lines = [head(10, forked_from_id=uuid7(0)), *without_turn_events(turn(20, "Next.", "Two."))]
    assert totals(read_lines(lines)) == [(1, 100)]


def test_a_review_is_no_call_of_the_root(read_lines):
    review = [
        event(5, "entered_review_mode"),
        event(6, "task_started", turn_id=uuid7(6)),
        item(7, said("user", "<user_action>Fine.</user_action>")),
        event(7, "exited_review_mode"),
        item(7, said("assistant", "Fine.")),
        event(7, "task_complete"),
    ]
    _, after = read_lines([*FIRST, *review, *turn(9, "Next.", "Two.")])
    assert request_texts(after)[-2:] == ["Fine.", "Next."]


MAIL = {"author": "/root", "recipient": "/root/tally", "other_recipients": [], "trigger_turn": True}


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        (line(6, "inter_agent_communication", MAIL | {"content": "", "encrypted_content": TOKEN}), "a token"),
        (line(6, "inter_agent_communication", MAIL | {"content": "Count."}), "Count."),
        (item(6, said("assistant", orjson.dumps(MAIL | {"content": "Count."}).decode())), "Count."),
    ],
)
def test_older_forms_of_a_task(read_lines, task, expected):
    own_head = child_head(5, uuid7(0), forked_from_id=uuid7(0), agent_path="/root/tally")
    child = agents_of(read_lines([own_head, *FIRST[:4], *turn(6, task, "Seven.")]))[-1]
    assert (told(child, "task"), told(child, "answer"), child.model_calls) == ([expected], ["Seven."], 1)


def test_joined_files_and_a_repeated_head(read_lines):
    other = [head(10), *turn(11, "Other.", "Two.", 200)]
    assert totals(read_lines([*FIRST, *other, *FIRST])) == [(1, 100), (1, 200)]
    updated = line(5, "session_meta", FIRST[0]["payload"] | {"memory_mode": "polluted"})
    assert request_texts(read_lines([*FIRST, updated, *turn(6, "Next.", "Two.")])[-1]) == ["First.", "One.", "Next."]


def test_a_grandchild_without_a_session_id_is_in_the_roots_session(read_lines):
    child = [child_head(3, uuid7(0)), *turn(4, "Ask on.", "Done.")]
    grandchild = [child_head(6, uuid7(3), depth=2), *turn(7, "Count.", "Seven.")]
    assert {each.session for each in read_lines([*FIRST, *child, *grandchild])} == {uuid7(0)}


def test_the_formats_of_2025(read_lines):
    bare_head, state = (
        {"id": uuid7(0), "timestamp": "2025-08-20T10:00:00Z", "instructions": None},
        {"record_type": "state"},
    )
    items = [said("user", "First."), said("assistant", "One.")]
    for lines in ([bare_head, state, items[0], state, items[1]], [{"session": bare_head, "items": items}]):
        [root] = agents_of(read_lines(lines))
        assert (told(root, "prompt"), told(root, "answer")) == (["First."], ["One."])


def test_what_codex_keeps_for_itself_is_in_no_request(read_lines):
    found = read_lines([*FIRST, item(3, {"type": "ghost_snapshot"}), *turn(4, "Next.", "Two.")])
    assert request_texts(found[-1]) == ["First.", "One.", "Next."]


def test_counts_that_are_no_calls(read_lines):
    estimate = event(3, "token_count", info={"total_token_usage": {"total_tokens": 9}, "last_token_usage": {"x": 1}})
    assert totals(read_lines([*FIRST, count(3, 100, 1), event(3, "token_count", info=None), estimate])) == [(1, 100)]


def test_totals_alone_give_each_calls_usage(read_lines):
    lines = [*FIRST, *turn(3, "Next.", "Two.")]
    for index, total in ((5, 100), (11, 350)):
        lines[index] = event(3, "token_count", info={"total_token_usage": {"input_tokens": total}})
    assert totals(read_lines(lines)) == [(2, 350)]


def test_an_error_event_ends_the_turn(read_lines):
    [root] = agents_of(read_lines([*FIRST[:4], event(2, "error", message="Over the limit."), FIRST[-1]]))
    assert (root.status, told(root, "error")) == ("errored", ["Over the limit."])


def test_unknown_lines_are_counted_and_reported(tmp_path):
    strange = [line(3, "hologram", {}), line(3, "hologram", {}), event(3, "teleported")]
    found, [warning] = read(write(tmp_path / "r.jsonl", [*FIRST, *strange]))
    assert totals(found) == [(1, 100)]
    assert warning.endswith("3 lines of a type that threadtap does not know: hologram (2), event_msg/teleported (1)")


def test_no_type_has_two_meanings():
    assert len(MEANINGS) == sum(len(names.split()) for row in TABLE.values() for names in row)


def test_a_rollout_without_its_start(tmp_path):
    path = write(tmp_path / "tail.jsonl", FIRST)
    path.write_bytes(path.read_bytes()[30:])
    found, warnings = read(path)
    assert totals(found) == [(1, 100)]
    assert ["line 1 is" in warnings[0], "does not start with" in warnings[1]] == [True, True]


def pretty(value):
    return orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


SAVED_AGAIN = {
    "gzip": gzip.compress,
    "two gzip members": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "powershell": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda data: ("\ufeff" + data.decode()).encode("utf-16-be"),
    "utf-16 in zstd": lambda data: zstd.compress(data.decode().encode("utf-16")),
    "jq": lambda data: b"".join(pretty(orjson.loads(each)) for each in data.splitlines()),
    "jq -s": lambda data: pretty([orjson.loads(each) for each in data.splitlines()]),
}


@pytest.mark.parametrize("way", SAVED_AGAIN)
def test_saved_again(tmp_path, way):
    clean = write(tmp_path / "clean", [*FIRST, *turn(3, "Größe 大小 🙂?" * 9_000, "Two.")])
    (copy := tmp_path / "copy").write_bytes(SAVED_AGAIN[way](clean.read_bytes()))
    assert read(copy) == read(clean)


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_compressed_file_has_the_limit_of_a_file(tmp_path, monkeypatch, pack):
    path = write(tmp_path / "packed", [*FIRST, *turn(3, "x" * 300_000, "Two.")])
    path.write_bytes(pack(path.read_bytes()))
    monkeypatch.setattr(compression, "MAX_DECOMPRESSED_BYTES", 1_000)
    assert totals(read(path)[0]) == [(2, 200)]
    monkeypatch.setattr(decoding, "MAX_FILE_BYTES", 200_000)
    with pytest.raises(decoding.ThreadtapError, match="over the limit"):
        read(path)


def test_a_compressed_file_that_is_cut_off(tmp_path):
    path = write(tmp_path / "packed", [*FIRST, *turn(3, str(list(range(50_000))), "Two.")])
    path.write_bytes(gzip.compress(path.read_bytes())[:-2_000])
    found, warnings = read(path)
    assert totals(found) == [(1, 100)]
    assert "compressed data is cut off" in warnings[0]


def dated(lines, first):
    return [each | {"timestamp": first["timestamp"]} for each in lines]


@pytest.mark.parametrize("has_parent", [False, True])
@pytest.mark.parametrize("keeps_times", [False, True])
@pytest.mark.parametrize("has_turn_events", ["all", "own", "none"])
@pytest.mark.parametrize("task_at", [10, 15])
def test_a_child_that_repeats_its_parent_unannounced(read_lines, has_parent, keeps_times, has_turn_events, task_at):
    parent, own_head = [*FIRST, *turn(3, "Second.", "Two.")], child_head(10, uuid7(0))
    task = turn(task_at, "Count.", "Seven.", 200)
    parent = parent if has_turn_events == "all" else without_turn_events(parent)
    task = task if has_turn_events != "none" else without_turn_events(task)
    copy = parent[1:] if keeps_times else dated(parent[1:], own_head)
    [own] = [each for each in read_lines([own_head, *copy, *task, *parent * has_parent]) if each.turn.parent_thread_id]
    assert request_texts(own) == ["First.", "One.", "Second.", "Two.", "Count."]
    assert (own.tokens.input, own.turn.forked_from_thread_id) == (200, uuid7(0))
    assert own.id == content_id(uuid7(10), float(START + 10), 2)  # as stores hold it


def test_a_childs_copy_that_leaves_lines_out(read_lines):
    parent = without_turn_events([*FIRST, *turn(3, "Second.", "Two."), *turn(5, "Third.", "Three.")])
    own_head, task = child_head(10, uuid7(0)), without_turn_events(turn(10, "Count.", "Seven.", 200))
    copy = dated([*parent[1:6], *parent[7:]], own_head)
    assert totals(read_lines([*parent, own_head, *copy, *task])) == [(3, 300), (1, 200)]


def test_a_slow_copy_is_known_by_its_parent(read_lines):
    parent = without_turn_events(FIRST)
    copy = [line(11 + number, each["type"], each["payload"]) for number, each in enumerate(parent[1:])]
    child = [child_head(10, uuid7(0)), *copy, *without_turn_events(turn(20, "Count.", "Seven.", 200))]
    assert totals(read_lines([*parent, *child])) == [(1, 100), (1, 200)]


@pytest.mark.parametrize("has_turn_events", [False, True])
def test_a_quick_child_that_repeats_nothing(read_lines, has_turn_events):
    own_head, own = child_head(10, uuid7(0)), turn(10, "First.", "Seven.")
    lines = [*FIRST, own_head, *dated(own, own_head), *turn(15, "Go on.", "Eight.")]
    found = read_lines(lines if has_turn_events else without_turn_events(lines))
    assert (totals(found), found[1].turn.forked_from_thread_id) == ([(1, 100), (2, 200)], "")


@pytest.mark.parametrize(
    "call",
    [
        {"type": "custom_tool_call", "name": "exec", "input": 'const threadtapJob = {"a":1};\ntext(1)'},
        {"type": "function_call", "name": "list_agents", "arguments": to_json({"path_prefix": packed({"call": 1})})},
    ],
)
def test_a_call_that_only_looks_like_the_bridges_stays_the_models(tmp_path, call):
    lines = [head(0), *turn(1, "First.", "One.")]
    lines.insert(4, item(2, call | {"call_id": "c"}))
    found, _ = read(write(tmp_path / "r.jsonl", lines))
    assert list(fold_rollouts([found])) == [found]


def test_a_new_prompt_without_a_reply_ends_the_error_before_it(read_lines):
    failed = [*turn(1, "First.", "")[:3], event(2, "task_complete", error={"message": "It broke."})]
    assert [agent.status for agent in agents_of(read_lines([head(0), *failed]))] == ["errored"]
    killed = turn(5, "Next.", "")[:3]
    assert [agent.status for agent in agents_of(read_lines([head(0), *failed, *killed]))] == ["unfinished"]


def test_a_call_in_which_codex_was_killed_stays_after_a_resume(read_lines):
    killed = turn(1, "First.", "")[:3]
    calls = read_lines([head(0), *killed, *turn(5, "Next.", "Two.")])
    assert [(request_texts(each), each.ending) for each in calls] == [
        (["First."], "unanswered"),
        (["First.", "Next."], "completed"),
    ]
