import pytest

from threadtap.wire.addresses import COMPACT, RESPONSES, endpoint_of, looks_local
from threadtap.wire.exchange import Exchange, Request, Side


@pytest.mark.parametrize(
    ("url", "endpoint"),
    [
        ("https://example.test/v1/responses", RESPONSES),
        ("/v1/responses/?api-version=1", RESPONSES),
        ("/v1/Responses/Compact/", COMPACT),
        ("/v1/models?next=/responses", ""),
        ("/v1/responses/resp_1", ""),
    ],
)
def test_an_endpoint_is_known_however_its_url_is_spelled(url, endpoint):
    assert endpoint_of(url) == endpoint
    exchange = Exchange("e", "s", 0, Side(Request(url=url, body={"input": []})))
    assert exchange.kind == ("compaction" if endpoint == COMPACT else "turn")


def test_a_name_that_only_starts_like_this_machine_is_not_local():
    local = ["127.0.0.1:8080", "127.1", "LocalHost", "api.localhost.:1", "[::1]:80", "0.0.0.0"]
    others = ["127.0.0.1.example.test", "localhost.example.test", "notlocalhost", ""]
    assert list(filter(looks_local, local + others)) == local
