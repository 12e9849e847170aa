import codecs
import gzip

import brotli
import orjson
import pytest

from support.made_up import exchange, said
from support.saved_files import burp_xml, chunked, content, raw_request, raw_response, read, stream
from threadtap.errors import ThreadtapError
from threadtap.lab.offline import KEY
from threadtap.wire.compression import zstd

SAMPLE = exchange(text="计算 17 * 19", output=[said("三百二十三\nHTTP/1.1 200 OK")])
BODY, STREAM = orjson.dumps(SAMPLE.client.request.body), stream(SAMPLE)
CHUNKED = "Transfer-Encoding: chunked"
TEXT_EDITS = {
    "as saved": lambda data: data,
    "LF": lambda data: data.replace(b"\r\n", b"\n"),
    "CRLF": lambda data: data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"),
    "BOM": lambda data: codecs.BOM_UTF8 + data,
    "blank lines around": lambda data: b"\n\n" + data + b"\r\n\n",
    "no last newline": bytes.rstrip,
    "HTTP/2": lambda data: data.replace(b"HTTP/1.1 200 OK\r", b"HTTP/2 200\r").replace(b"es HTTP/1.1", b"es HTTP/2"),
}
FRAMINGS = {
    "bare": ((), lambda body: body),
    "stale length": (("Content-Length: 7",), lambda body: body),
    "chunked": ((CHUNKED,), chunked),
    "already decoded": ((CHUNKED, "Content-Encoding: gzip"), lambda body: body),
}
COMPRESSORS = {"gzip": gzip.compress, "zstd": zstd.compress, "br": brotli.compress}


@pytest.fixture
def pair(tmp_path):
    def save(request, response):
        (tmp_path / "query1.txt").write_bytes(request)
        (tmp_path / "resp1.txt").write_bytes(response)
        return tmp_path / "query1.txt"

    return save


@pytest.mark.parametrize("edit", TEXT_EDITS.values(), ids=TEXT_EDITS)
@pytest.mark.parametrize(("headers", "frame"), FRAMINGS.values(), ids=FRAMINGS)
def test_every_way_to_save_it_gives_the_same_exchange(pair, edit, headers, frame):
    (clean,), _ = read(pair(raw_request(SAMPLE), raw_response(SAMPLE)))
    request = raw_request(SAMPLE, *headers, body=frame(BODY))
    found, warnings = read(pair(edit(request), edit(raw_response(SAMPLE, *headers, body=frame(STREAM)))))
    assert (content(found), warnings) == (content([SAMPLE]), [])
    assert (found[0].id, found[0].client.request.url) == (clean.id, "https://models.example/v1/responses")


@pytest.mark.parametrize("encoding", COMPRESSORS)
@pytest.mark.parametrize("ending", [b"", b"\n", b"\r\n\r\n"])
def test_compressed_bodies(pair, encoding, ending):
    compress, named = COMPRESSORS[encoding], f"content-encoding: {encoding}"
    request = raw_request(SAMPLE, named, body=compress(BODY)) + ending
    found, warnings = read(pair(request, raw_response(SAMPLE, named, CHUNKED, body=chunked(compress(STREAM)))))
    assert (content(found), warnings) == (content([SAMPLE]), [])


@pytest.mark.parametrize(("length", "gap"), [(len(BODY), b""), (3, b"\n\n")])
def test_several_messages_in_one_file(tmp_path, length, gap):
    login = b'POST /oauth/token HTTP/1.1\n\n{"model":"x"}\nHTTP/1.1 200 OK\n\n{"access_token":"secret"}\n'
    one = raw_request(SAMPLE, f"Content-Length: {length}") + gap + b"HTTP/1.1 100 Continue\n\n" + raw_response(SAMPLE)
    (path := tmp_path / "log.txt").write_bytes(one + login + one)
    found, warnings = read(path)
    assert (content(found), warnings) == (content([SAMPLE] * 2), [])
    assert found[0].id != found[1].id


def test_real_traffic_loses_only_its_credentials(pair, real_traffic):
    sent = real_traffic().exchanges[0]
    (found,), _ = read(pair(raw_request(sent), raw_response(sent, "Set-Cookie: id=made-up-1234")))
    assert (content([found]), found.session, found.origin) == (content([sent]), sent.session, "import")
    assert KEY in repr(sent)
    assert KEY not in repr(found)
    assert "made-up-1234" not in repr(found)


def test_a_cut_off_pair_gives_its_whole_items_and_events(pair):
    longer = exchange(items=[said("one"), said("two")])
    request, response = raw_request(longer), raw_response(SAMPLE, CHUNKED, body=chunked(STREAM))
    (found,), warnings = read(pair(request[: request.index(b"two")], response[:-100]))
    assert found.client.request.body == {"model": "made-up", "input": [said("one")]}
    assert found.client.reply.events == SAMPLE.client.reply.events[:-1]
    assert found.cut_short
    assert ["cut off" in warning for warning in warnings] == [True, True]


def test_headers_that_slipped_into_a_body_lose_their_credentials(pair):
    request = raw_request(SAMPLE, "Authorization: Bearer made-up-1").replace(b"\r\n", b"\n\n")
    found, warnings = read(pair(request, b"HTTP/1.1 401 No\n\nSet-Cookie: made-up-2\n\nError: no"))
    assert "made-up" not in repr(found)
    assert found[0].client.reply.text == "Set-Cookie: withheld\n\nError: no"
    assert "is not JSON" in warnings[0]


def test_an_error_page_is_kept_as_text(pair):
    (found,), warnings = read(pair(raw_request(SAMPLE), b"HTTP/1.1 502 Bad Gateway\n\n<html>down</html>"))
    assert (found.client.reply.status, found.client.reply.text, warnings) == (502, "<html>down</html>", [])


@pytest.mark.parametrize(
    ("response", "complaint"),
    [
        (raw_response(SAMPLE, CHUNKED, body=b"5\r\nmuch too long\r\n0\r\n\r\n"), "chunk sizes"),
        (raw_response(SAMPLE, "Content-Encoding: gzip", body=b"\x1f\x8b broken"), "not valid gzip"),
        (raw_response(SAMPLE, "Content-Encoding: zstd", body=zstd.compress(bytes(129 << 20))), "limit of 128 MiB"),
    ],
    ids=["chunks", "gzip", "bomb"],
)
def test_a_damaged_body_is_named_with_its_file(pair, response, complaint):
    with pytest.raises(ThreadtapError, match=rf"resp1\.txt: .*{complaint}"):
        read(pair(raw_request(SAMPLE), response))


@pytest.mark.parametrize("encoded", [True, False])
def test_burp_xml(tmp_path, encoded):
    pairs = [(raw_request(SAMPLE), raw_response(SAMPLE)), (b"GET / HTTP/1.1\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\nhi")]
    (path := tmp_path / "burp").write_bytes(burp_xml(pairs, encoded))
    found, warnings = read(path)
    assert (content(found), warnings) == (content([SAMPLE]), [])

    path.write_bytes(burp_xml(pairs[:1], encoded)[:-100])
    (found,), warnings = read(path)
    assert found.client.request.body == SAMPLE.client.request.body
    assert found.client.reply.events == SAMPLE.client.reply.events[:-1]
    assert "the XML is cut off" in warnings[0]


def test_xml_entities_are_refused(tmp_path):
    (path := tmp_path / "burp.xml").write_text('<!DOCTYPE items [<!ENTITY a "b">]><items>&a;</items>')
    with pytest.raises(ThreadtapError, match="entities"):
        read(path)
