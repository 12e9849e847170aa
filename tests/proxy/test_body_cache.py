import json

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from threadtap.errors import ThreadtapError
from threadtap.proxy.transports.body_cache import BodyCache

TEXTS = st.sampled_from(["", "}]", '],"tail":1}', "你好", "\\"])
ITEMS = st.lists(
    st.dictionaries(st.sampled_from(["input", "a"]), TEXTS | st.lists(st.just({}), max_size=1)), max_size=3
)
TAILS = st.sampled_from([{}, {"tail": 1}, {"tail": [{}]}, {"tail": 1, "more": {"input": [{}]}}])


@given(st.lists(st.tuples(st.integers(0, 9), ITEMS, st.sampled_from("aab"), TAILS, st.booleans()), max_size=12))
def test_any_run_of_requests_reads_and_writes_as_if_each_came_alone(edits):
    body_cache, items = BodyCache(), []
    for kept, added, model, tail, is_compact in edits:
        items = [*items[:kept], *added]
        body = {"model": model, "input": items, **tail}
        data = orjson.dumps(body) if is_compact else json.dumps(body, indent=1).encode()
        assert list(body_cache.parse(data).items()) == list(body.items())
        assert body_cache.encode(body) == orjson.dumps(body)


def test_known_items_are_not_parsed_again_and_a_bad_ending_is_still_refused():
    body_cache = BodyCache()
    first = body_cache.parse(b'{"input":[{"a":1}],"b":2}')
    assert body_cache.parse(b'{"input":[{"a":1},{}],"b":3}')["input"][0] is first["input"][0]
    with pytest.raises(ThreadtapError, match="not valid JSON"):
        body_cache.parse(b'{"input":[{"a":1},{}.5]}')
