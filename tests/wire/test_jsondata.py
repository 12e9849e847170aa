import copy

import orjson
import pytest

from threadtap.wire.jsondata import same_json

LOOKALIKES = [(1, True), (1, 1.0), (0, False), (0.0, -0.0), ({"a": 1, "b": 2}, {"b": 2, "a": 1})]
SHARED = {"type": "message"}
PLACES = [
    lambda value: value,
    lambda value: [SHARED, value],
    lambda value: {"input": [SHARED, {"deep": [value]}]},
    lambda value: {"field": value},
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("a", "b"), LOOKALIKES)
def test_values_that_python_equates_are_not_the_same_json(a, b, place):
    assert place(a) == place(b)
    assert not same_json(place(a), place(b))
    assert same_json(place(a), copy.deepcopy(place(a)))


def test_a_longer_list_differs():
    assert not same_json([SHARED], [SHARED, SHARED])


def test_values_too_deep_to_write_are_still_compared():
    one, same, other = (orjson.loads("[" * 300 + leaf + "]" * 300) for leaf in ("1", "1", "true"))
    assert same_json(one, same)
    assert not same_json(one, other)
