"""The limits on the store, as a real `serve` applies them."""

import json
import random
import time

import pytest

from support.proxy import serve
from support.waiting import eventually
from threadtap.always_on import status
from threadtap.errors import ThreadtapError
from threadtap.store.database import Store
from threadtap.store.retention import Retention, store_bytes
from threadtap.wire.exchange import Exchange, Request, Side

NOWHERE = "http://127.0.0.1:1/v1"


def add_session(name, days_ago, kilobytes=1):
    item = {"type": "reasoning", "encrypted_content": random.Random(name).randbytes(kilobytes * 1000).hex()}
    with Store.open(write=True) as store:
        store.add(Exchange(name, name, time.time() - days_ago * 86_400, Side(Request(body={"input": [item]}))))


def sessions():
    with Store.open() as store:
        return [session.id for session in reversed(store.sessions())]


@pytest.mark.slow
def test_only_a_limit_deletes():
    add_session("old", 400)
    add_session("recent", 29)
    with serve(NOWHERE):
        pass
    assert sessions() == ["old", "recent"]
    with serve(NOWHERE, "--max-age", "30d") as proxy:
        eventually(lambda: "deleted 1 session" in proxy.stderr)
    assert sessions() == ["recent"]


@pytest.mark.slow
def test_a_store_that_outgrows_its_size_loses_no_more_than_its_oldest_sessions():
    add_session("large", 9, 600)
    for number in range(5):
        add_session(f"small-{number}", 8 - number, 20)
    with serve(NOWHERE, "--max-size", "1MB") as proxy:
        add_session("latest", 0, 400)
        eventually(lambda: "deleted 1 session" in proxy.stderr)
    assert sessions() == [*(f"small-{number}" for number in range(5)), "latest"]
    assert store_bytes() < 1_000_000


def test_the_latest_session_stays_whatever_its_size():
    add_session("old", 2, 100)
    add_session("latest", 1, 100)
    with Store.open() as store:
        assert Retention(max_bytes=1000).surplus(store) == ["old"]


@pytest.mark.parametrize(("size", "expected"), [("2GB", 2 * 10**9), ("1.5 mib", 3 << 19), ("9k", 9000), ("Off", None)])
def test_sizes(size, expected):
    assert Retention.parse(None, size).max_bytes == expected


@pytest.mark.parametrize(("age", "size"), [("0d", None), (None, "0MB"), ("30", None), (None, "-1GB")])
def test_a_limit_that_may_be_a_slip_is_refused(age, size):
    with pytest.raises(ThreadtapError):
        Retention.parse(age, size)


def test_status_warns_of_a_large_store(threadtap, monkeypatch):
    add_session("one", 0, 50)
    found = json.loads(threadtap("status", "--json").stdout)
    assert (found["enabled"], found["problems"], found["store_bytes"] > 50_000) == (False, [], True)
    monkeypatch.setattr(status, "LARGE_STORE_BYTES", 50_000)
    assert [(each.code, each.stops_codex) for each in status.read_status().problems] == [("large-store", False)]
