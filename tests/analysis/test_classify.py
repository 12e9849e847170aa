import re
from dataclasses import replace

import pytest

from threadtap.analysis.classify import classify, classify_all
from threadtap.analysis.wording import log_line
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.items import message
from threadtap.wire.jsondata import to_json
from threadtap.wire.metadata import LITE_HEADER, LITE_OVER_WEBSOCKET
from threadtap.wire.tools import agent_surface


def versions_in_rollouts(traffic):
    found = {}
    for path in traffic.rollouts:
        [version] = set(re.findall(r'"multi_agent_version":"(\w+)"', path.read_text()))
        found[path.stem[-36:]] = "none" if version == "disabled" else version
    return found


def asking(body, headers=(), **fields):
    return Exchange("e1", "s1", 0, Side(Request(body=body, headers=headers)), **fields)


def in_thread(thread, parent="", **body):
    turn = to_json({"thread_id": thread, "parent_thread_id": parent})
    return replace(asking({"input": [], "client_metadata": {"x-codex-turn-metadata": turn}, **body}), id=thread)


def check_against_rollouts(traffic):
    versions = versions_in_rollouts(traffic)
    for exchange, found in zip(traffic.exchanges, classify_all(traffic.exchanges), strict=True):
        assert (found.surface, found.layout, found.warnings) == (versions[found.thread], traffic.layout, [])
        assert all(found.evidence[verdict] for verdict in ("surface", "layout", "agent"))
        assert classify(exchange).surface in (found.surface, "unknown")
        # A bare body, as `fresh-request` leaves it, may decide less but never wrongly.
        body = {name: value for name, value in exchange.client.request.body.items() if name != "client_metadata"}
        if found.agent == "root":
            assert classify(asking(body)).surface in (found.surface, "unknown")


def test_every_verdict_is_the_version_in_the_rollout(any_traffic):
    check_against_rollouts(any_traffic)


@pytest.mark.parametrize("kind", ["none-lite", "none-standard"])
def test_disabled_agents_are_none_though_the_model_tries_them(real_traffic, codex_release, kind):
    if kind == "none-lite" and (0, 169) <= codex_release < (0, 177):  # these defer tools without naming them
        assert {found.surface for found in classify_all(real_traffic(kind).exchanges)} == {"unknown"}
    else:
        check_against_rollouts(real_traffic(kind))


def test_the_forms_of_the_spawn_and_of_the_task(any_traffic):
    found = classify_all(any_traffic.exchanges)
    [spawn] = [call for each in found for call in each.new_spawn_calls]
    [task] = [each.child_task for each in found if each.child_task]
    expected = {
        ("v2", "lite"): ("encrypted, direct", "encrypted, agent message"),
        ("v2", "standard"): ("encrypted, direct", "encrypted, agent message"),
        ("v1", "lite"): ("plain, exec-nested", "plain, user message"),
        ("v1", "standard"): ("plain, direct", "plain, user message"),
    }
    assert (str(spawn), str(task)) == expected[any_traffic.surface, any_traffic.layout]
    assert spawn.fingerprint == task.fingerprint
    assert {each.agent for each in found} == {"root", "child"}


def test_marker_paths_are_jq_paths(real_traffic):
    import jq

    first = real_traffic("v2-lite").exchanges[0]
    values = [jq.first(path, first.client.request.body) for path in classify(first).encrypted_markers]
    assert values == [True, True, True]


def test_a_request_stripped_of_its_namespace_is_not_called_v2(real_traffic):
    body = real_traffic("v2-lite").exchanges[0].client.request.body
    items = [
        item | {"tools": [tool for tool in item["tools"] if not agent_surface(tool)]} if "tools" in item else item
        for item in body["input"]
    ]
    found = classify(asking(body | {"input": items}))
    assert (found.surface, found.layout, found.encrypted_markers) == ("unknown", "lite", [])


LITE = {"input": [{"type": "additional_tools", "tools": []}]}
STANDARD = {"input": [], "instructions": "Be brief."}


@pytest.mark.parametrize(
    ("body", "headers", "warning"),
    [
        (STANDARD, ((LITE_HEADER.upper(), "True"),), "header is set"),
        (STANDARD | {"client_metadata": {LITE_OVER_WEBSOCKET: "true"}}, (), "header is set"),
        (LITE, (("host", "example"),), "header is not set"),
        (LITE, ((LITE_HEADER, "false"),), "header is not set"),
        (LITE, ((LITE_HEADER, "true"),), None),
        (LITE, (), None),
    ],
)
def test_a_lite_header_that_disagrees_is_reported(body, headers, warning):
    found = classify(asking(body, headers))
    assert found.layout == ("standard" if "instructions" in body else "lite")
    assert [warning in each for each in found.warnings] == ([True] if warning else [])


def test_an_unknown_is_sharpened_only_by_witnesses_that_agree():
    v1, v2 = ({"tools": [{"type": "namespace", "name": name}]} for name in ("multi_agent_v1", "collaboration"))
    mixed = [in_thread("mixed"), in_thread("mixed", **v1), in_thread("mixed", **v2)]
    parent = [in_thread("parent"), in_thread("child", "parent", input=[message("user", "a task")])]
    found = classify_all([*mixed, *parent, in_thread("stranger"), asking({"input": []}), asking(v2)])
    assert [each.surface for each in found] == ["unknown", "v1", "v2", "v1", "v1", "unknown", "unknown", "v2"]
    assert found[3].evidence["surface"][-1] == "exchange child of the child's thread is v1"


def test_a_compacted_child_is_not_taken_for_v1():
    history = [message("user", "the user's prompt, from a fork"), {"type": "compaction"}]
    assert classify(in_thread("child", "parent", input=history)).surface == "unknown"


def test_a_renamed_namespace_is_known_and_an_mcp_tool_is_not():
    call = {"type": "function_call", "arguments": to_json({"task_name": "a", "message": "Add."})}
    found = [
        classify(asking({"input": [call | {"name": name}]})) for name in ("team.spawn_agent", "mcp__x__spawn_agent")
    ]
    assert [(each.surface, len(each.spawn_calls)) for each in found] == [("v2", 1), ("unknown", 0)]


def test_one_line_names_the_surface_and_holds_no_content(real_traffic):
    first = real_traffic("v2-lite").exchanges[0]
    expected = "/root gpt-5.6-sol | v2 lite, 3 encrypted markers | spawn: encrypted, direct | completed in "
    assert log_line(first).startswith(f"{first.id[:8]} {expected}")
    other = Exchange("e1", "s1", 0, Side(Request("GET", "http://h/v1/models?key=x"), Reply(200)), cut_short="a\nb")
    assert log_line(other) == "e1 GET http://h/v1/models | cut off: a b"


def test_a_log_line_names_the_surface_only_as_a_turn_begins_and_with_a_spawn(real_traffic):
    calls = sorted(real_traffic("v2-lite").exchanges, key=lambda each: (each.turn.parent_thread_id, each.started_at))
    spawn, wait, *_, child = map(log_line, calls)
    assert "| v2 lite" in spawn
    assert "| task: encrypted" in child
    assert re.fullmatch(r"\w+ /root gpt-5.6-sol \| completed in .* s \| [\d,]+ tokens in .* out", wait)
    spawning_later = replace(calls[1], client=Side(calls[1].client.request, calls[0].client.reply))
    assert "| spawn: encrypted, direct" in log_line(spawning_later)
