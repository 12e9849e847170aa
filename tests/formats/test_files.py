from dataclasses import replace

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.made_up import conversation, exchange, said
from support.saved_files import burp_xml, chunked, content, har, raw_request, raw_response, read, stream
from threadtap.errors import ThreadtapError
from threadtap.formats.threadtap_json import to_envelope
from threadtap.store.database import Store
from threadtap.wire.exchange import IMPORTED
from threadtap.wire.limits import MAX_NESTING

SAMPLE = exchange(text='计算 "17" \\ 👍', output=[said("三百二十三")])
BODY = SAMPLE.client.request.body
EXPORT = to_envelope([SAMPLE, exchange("e2")])
ROLLOUT = [
    {"type": "session_meta", "payload": {"id": "t1"}},
    {"type": "response_item", "payload": BODY["input"][0]},
    {"type": "response_item", "payload": said("done")},
    {"type": "event_msg", "payload": {"type": "task_complete"}},
]
KINDS = {
    "raw": raw_request(SAMPLE)
    + b"\n"
    + raw_response(SAMPLE, "Transfer-Encoding: chunked", body=chunked(stream(SAMPLE))),
    "sse": stream(SAMPLE),
    "json": orjson.dumps(BODY, option=orjson.OPT_INDENT_2),
    "burp": burp_xml([(raw_request(SAMPLE), raw_response(SAMPLE))], encoded=False),
    "har": har([SAMPLE]),
    "export": orjson.dumps(EXPORT),
    "rollout": b"\n".join(map(orjson.dumps, ROLLOUT)),
}


@pytest.fixture(scope="module")
def read_bytes(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "capture"

    def read_them(data):
        path.write_bytes(data)
        return read(path)

    return read_them


def nested(depth):
    return b'{"input":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def test_bare_bodies_and_streams(read_bytes):
    assert content(read_bytes(KINDS["json"])[0]) == [(BODY, [])]
    assert content(read_bytes(b"%b\n%b\n" % ((orjson.dumps(BODY),) * 2))[0]) == [(BODY, [])] * 2
    found, warnings = read_bytes(b": ping\n\n" + KINDS["sse"] + b"data: [DONE]\n\n")
    assert (content(found), warnings) == ([(None, SAMPLE.client.reply.events)], [])


@pytest.mark.parametrize("line_end", [b"\r\n", b"\r", b" \n"])
def test_a_stream_with_other_line_ends(read_bytes, line_end):
    assert content(read_bytes(KINDS["sse"].replace(b"\n", line_end))[0]) == [(None, SAMPLE.client.reply.events)]


def test_a_reply_that_was_not_streamed(read_bytes):
    response = {"id": "resp_1", "object": "response", "status": "completed", "output": [said("hi")]}
    (found,), _ = read_bytes(orjson.dumps(response))
    assert found.client.reply.events == [{"type": "response.completed", "response": response}]


def test_a_malformed_event_is_kept_as_text(read_bytes):
    (found,), (warning,) = read_bytes(b"data: {oops\n\n" + KINDS["sse"])
    assert (found.client.reply.events, found.client.reply.text) == (SAMPLE.client.reply.events, "data: {oops\n\n")
    assert "not valid JSON" in warning


def test_an_export_keeps_its_ids_but_not_its_origin(read_bytes):
    assert read_bytes(KINDS["export"]) == ([replace(each, origin="import") for each in (SAMPLE, exchange("e2"))], [])
    found, (warning,) = read_bytes(KINDS["export"][:-50])
    assert ([each.id for each in found], "cut off" in warning) == (["e1"], True)


def test_an_exported_playback_stays_one(read_bytes):
    played = replace(SAMPLE, origin="playback")
    assert read_bytes(orjson.dumps(to_envelope([played]))) == ([replace(played, stated={IMPORTED: True})], [])


def test_a_har_that_is_cut_within_a_reply_keeps_the_earlier_events(read_bytes):
    (found,), _ = read_bytes(KINDS["har"][:-60])
    assert content([found]) == [(BODY, SAMPLE.client.reply.events[:-1])]


def test_a_har_may_hold_binary_traffic_of_other_hosts(read_bytes):
    assert content(read_bytes(KINDS["har"].replace(b"[", b'[{"comment":"\\udc80"},', 1))[0]) == content([SAMPLE])


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"", "it is empty; expected raw HTTP"),
        (b"\x89PNG\r\n", "not a capture; expected raw HTTP"),
        (b'{"OPENAI_API_KEY": "x"}', "JSON without an `input`"),
        (b'{"model": "a", "api_key": "x"}', "JSON without an `input`"),
        (b"<items>" + b"<request " * 100_000, "XML is cut off; it holds no request"),
        (b'{"input": [1 2]}', "not valid JSON"),
        (b"GET / HTTP/1.1\n\n", "no request to a /responses endpoint"),
        (b"POST /responses HTTP/1.1\nHost: [\n\n{}", "malformed URL"),
        (b"99:4:type;", "first flow is cut off"),
        (orjson.dumps(EXPORT | {"version": 2}), "export of version 2"),
        (orjson.dumps(EXPORT | {"values": []}), "does not point into"),
        (KINDS["export"].replace(b"[[0,1]]", b"[[0,99999999999]]"), "limit of 50,000,000"),
        (KINDS["export"].replace(b"1000000000.0", b"1e300"), "not a time"),
        (KINDS["export"].replace(b'"status":200', b'"status":"ok"'), r"got `str` - at `\$.client.reply.status`"),
        (nested(MAX_NESTING + 1), "limit of 200 levels"),
        (b"data: %b\n\n" % nested(MAX_NESTING + 1), "limit of 200 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_say_what_is_wrong(read_bytes, data, complaint):
    with pytest.raises(ThreadtapError, match=f"capture: .*{complaint}"):
        read_bytes(data)


def test_the_deepest_body_can_be_stored(read_bytes):
    found, _ = read_bytes(nested(MAX_NESTING))
    with Store.in_memory(found) as store:
        assert store.exchange(found[0].id) == found[0]


def test_a_huge_file_is_refused_unread(tmp_path):
    with (path := tmp_path / "huge").open("wb") as file:
        file.truncate(2 << 30)
    with pytest.raises(ThreadtapError, match="limit of 1024 MiB"):
        read(path)


def test_a_folder_pairs_by_name_and_skips_the_rest(tmp_path):
    samples = {number: exchange(text=f"n{number}", output=[said(f"a{number}")]) for number in (2, 10)}
    for number, sample in samples.items():
        (tmp_path / f"Request-{number}.json").write_bytes(orjson.dumps(sample.client.request.body))
        (tmp_path / f"Reply-{number}.sse").write_bytes(stream(sample))
    (tmp_path / "notes.md").write_text("# Notes")
    (tmp_path / "broken.json").write_text('{"input": ]}')
    found, warnings = read(tmp_path)
    assert content(found) == content(samples.values())
    assert ["broken.json" in warnings[0], warnings[1]] == [True, "skipped 1 file without a capture"]


def test_two_named_halves_pair_whatever_their_names(tmp_path):
    (tmp_path / "a").write_bytes(KINDS["json"])
    (tmp_path / "b").write_bytes(KINDS["sse"])
    assert content(read(tmp_path / "a", tmp_path / "b")[0]) == content([SAMPLE])


@pytest.mark.parametrize("kind", KINDS)
@given(
    st.integers(0, 5000), st.integers(0, 40) | st.just(5000), st.sampled_from([b"", b"\n\n", b"\xff", b'"', b"[", b"9"])
)
def test_any_damage_gives_exchanges_that_can_be_stored_or_an_error(read_bytes, kind, at, removed, inserted):
    at %= len(KINDS[kind])
    try:
        found, _ = read_bytes(KINDS[kind][:at] + inserted + KINDS[kind][at + removed :])
    except ThreadtapError as error:
        assert "capture: " in str(error)
    else:
        with Store.in_memory(found) as store:
            assert [store.exchange(each.id) for each in found] == found


def test_a_har_with_the_latest_entry_first_reads_in_the_order_of_time(tmp_path):
    archive = orjson.loads(har(conversation(3)))
    for minute, entry in enumerate(archive["log"]["entries"]):
        entry["startedDateTime"] = f"2026-12-29T10:0{minute}:00Z"
    archive["log"]["entries"].reverse()
    (path := tmp_path / "reversed.har").write_bytes(orjson.dumps(archive))
    assert [len(each.client.request.body["input"]) for each in read(path)[0]] == [2, 5, 8]
