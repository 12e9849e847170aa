import json
import random

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadtap.errors import ThreadtapError
from threadtap.proxy.transports.body_cache import BodyCache
from threadtap.proxy.transports.growing_zstd import head_start
from threadtap.wire.compression import zstd
from threadtap.wire.recent import MOST_BYTES, Recent

TEXTS = st.sampled_from(["", "}]", '],"tail":1}', "你好", "\\"])
ITEMS = st.lists(
    st.dictionaries(st.sampled_from(["input", "a"]), TEXTS | st.lists(st.just({}), max_size=1)), max_size=3
)
TAILS = st.sampled_from([{}, {"tail": 1}, {"tail": [{}]}, {"tail": 1, "more": {"input": [{}]}}, {"tail": "a" * 5000}])


@given(st.lists(st.tuples(st.integers(0, 9), ITEMS, st.sampled_from("aab"), TAILS, st.booleans()), max_size=12))
def test_any_run_of_requests_reads_and_writes_as_if_each_came_alone(edits):
    body_cache, items = BodyCache(), []
    for kept, added, model, tail, is_compact in edits:
        items = [*items[:kept], *added]
        body = {"model": model, "input": items, **tail}
        data = orjson.dumps(body) if is_compact else json.dumps(body, indent=1).encode()
        assert list(body_cache.parse(data).items()) == list(body.items())
        assert body_cache.encode(body) == orjson.dumps(body)
        frame = zstd.ZstdDecompressor()
        assert frame.decompress(body_cache.encode(body, as_zstd=True)) == orjson.dumps(body)
        assert (frame.eof, frame.unused_data) == (True, b"")  # one whole frame, since a server may read no more


def test_known_items_are_not_parsed_again_and_a_bad_ending_is_still_refused():
    body_cache = BodyCache()
    first = body_cache.parse(b'{"input":[{"a":1}],"b":2}')
    assert body_cache.parse(b'{"input":[{"a":1},{}],"b":3}')["input"][0] is first["input"][0]
    with pytest.raises(ThreadtapError, match="not valid JSON"):
        body_cache.parse(b'{"input":[{"a":1},{}.5]}')


def as_codex_compresses(data):
    compressor = zstd.ZstdCompressor(3)
    return compressor.compress(data) + compressor.flush()


@pytest.mark.parametrize("seed", range(6))
def test_a_head_start_reads_most_of_the_next_request_and_never_changes_it(seed):
    chance = random.Random(seed)
    words = [chance.randbytes(4).hex().encode() for _ in range(chance.choice([50, 50_000]))]
    start = b" ".join(chance.choices(words, k=chance.randrange(100_000, 200_000)))
    first, second = start + b"an ending" * 100, start + b"a new turn" * 300
    ready = head_start(as_codex_compresses(first), first)
    assert not ready.fits(as_codex_compresses(b"another thread" + second))
    assert ready.fits(as_codex_compresses(second))
    assert len(ready.plain) > len(second) * 0.7
    assert ready.finish(as_codex_compresses(second)) == second


def test_what_is_kept_is_bounded_in_bytes():
    recent = Recent()
    for name, share in (("old", 0.5), ("new", 0.4), ("too large", 1.1), ("newest", 0.4)):
        recent.keep(name, share * MOST_BYTES)
    assert [recent.take(lambda name: True) for _ in range(3)] == ["newest", "new", None]
