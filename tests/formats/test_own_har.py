"""threadtap's own HAR reopens as the exchanges that were written."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import orjson

from support.made_up_rollouts import said
from support.saved_files import read
from threadtap.formats.har import har_pieces
from threadtap.wire.exchange import Exchange, Request, Side

SAMPLE = Path(__file__).parent.parent.parent / "captures" / "translated.json"


def without_headers(exchange):
    """A HAR's are those of a whole, decoded HTTP message."""

    def bare(side):
        return side and Side(replace(side.request, headers=()), replace(side.reply, headers=()))

    return replace(exchange, client=bare(exchange.client), rewritten=bare(exchange.rewritten))


def test_every_field_comes_back(threadtap, tmp_path):
    written, _ = read(SAMPLE)
    (path := tmp_path / "own.har").write_text("".join(har_pieces(written, "")), encoding="utf-8")
    found, warnings = read(path)
    assert (list(map(without_headers, found)), warnings) == (list(map(without_headers, written)), [])
    assert threadtap("diff", path).stdout == threadtap("diff", SAMPLE).stdout


def test_one_of_the_first_release_has_both_sides(tmp_path):
    written, _ = read(SAMPLE)
    document = orjson.loads("".join(har_pieces(written, "")))
    for entry in document["log"]["entries"]:
        del entry["_threadtap"]
    (path := tmp_path / "own.har").write_bytes(orjson.dumps(document))

    def story(exchanges):
        return [(each.id, each.session, each.mode, each.server and each.server.request.body) for each in exchanges]

    assert story(read(path)[0]) == story(written)


def test_memory_does_not_grow_with_the_output():
    history = [said("user", "x" * 1_000)] * 100
    exchanges = [Exchange(str(number), "s", 1, Side(Request(body={"input": history}))) for number in range(300)]
    tracemalloc.start()
    try:
        size = sum(map(len, har_pieces(exchanges, "")))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size / 8
