"""The scripted server and its default model, as the real Codex meets them."""

import pytest

from threadtap.lab.delegator import ANSWER, NO_ANSWER, REPORT, TASK
from threadtap.wire.jsondata import to_json


def test_the_child_answers_and_the_root_reports_it(any_traffic):
    assert any_traffic.run.said == [REPORT.format(ANSWER)]
    assert len(any_traffic.rollouts) == 2
    assert len({exchange.session for exchange in any_traffic.exchanges if exchange.client.request.body}) == 1


def test_only_v2_hides_the_task(any_traffic):
    child = [exchange for exchange in any_traffic.exchanges if exchange.turn.parent_thread_id][-1]
    assert (TASK in to_json(child.client.request.body)) == (any_traffic.surface == "v1")
    assert child.transport == ("websocket" if any_traffic.websocket else "http")


def test_codex_records_the_expected_version(any_traffic):
    assert f'"multi_agent_version":"{any_traffic.surface}"' in any_traffic.rollouts[0].read_text()


@pytest.mark.parametrize("kind", ["none-lite", "none-standard"])
def test_without_agent_tools_the_model_gives_up(real_traffic, kind):
    assert real_traffic(kind).run.said == [NO_ANSWER]
