import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from support.made_up import exchange
from support.player import Player, Scenario
from support.plays import HELPERS
from support.proxy import serve
from support.waiting import Gate, eventually
from threadtap import list_sessions
from threadtap.lab.script import run, say
from threadtap.lab.server import scripted_server
from threadtap.store.database import Store
from threadtap.store.running import STALE_SECONDS, RunningCall, RunningList

CALL = RunningCall("e1", "s1", "s1", "", "", "made-up", "turn", 1e9)


@pytest.mark.parametrize("websocket", [False, True])
def test_a_childs_call_is_listed_until_it_is_stored(codex, threadtap_home, websocket):
    gate = Gate()
    scenario = Scenario([run(HELPERS + "text(await ask('Count'))"), say("ok")], {"Count": [say("3", gate=gate)]})
    with scripted_server(Player(scenario)) as server, serve(server.base_url) as proxy, Store.open() as store:
        codex.point_at(proxy.url, websocket)
        with ThreadPoolExecutor() as pool:
            done = pool.submit(codex.run, codex.command())
            [call] = eventually(
                lambda: [each for each in store.in_flight() if each.turn.parent_thread_id and each.kind == "turn"]
            )
            gate.set()
            assert done.result().failure == ""
        assert call.turn.agent_name.startswith("/root/count")
        assert (call.transport, call.stated["cwd"]) == ("websocket" if websocket else "http", str(codex.work.resolve()))
        eventually(lambda: not store.in_flight())
        assert store.exchange(call.id).turn.thread_id == call.turn.thread_id
    assert list(threadtap_home.glob("running*")) == []


def test_a_stored_call_is_no_longer_running(threadtap_home):
    RunningList(threadtap_home).write([CALL])
    with Store.open(write=True) as store:
        assert (store.in_flight(), store.in_flight("s1"), store.in_flight("s2")) == (
            [CALL.exchange()],
            [CALL.exchange()],
            [],
        )
        store.add(exchange("e1"))
        assert store.in_flight() == []


def test_the_list_of_a_killed_proxy_expires_and_is_cleared_away(threadtap_home):
    RunningList(threadtap_home).write([CALL])
    [path] = threadtap_home.iterdir()
    os.utime(path, (0, time.time() - STALE_SECONDS - 1))
    with Store.open() as store:
        assert store.in_flight() == []
    RunningList(threadtap_home)
    assert not path.exists()


def test_a_first_call_has_its_project_and_an_export_says_that_it_lacks_one(threadtap_home, threadtap):
    with Store.open(write=True) as store:
        RunningList(threadtap_home).write([replace(CALL, folder="/work/a")])
        assert [row["id"] for row in list_sessions(project="/work/a")] == ["s1"]
        store.add(exchange("e0"))
    assert "lacks 1 call in flight" in threadtap("export").stderr
