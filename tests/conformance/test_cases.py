"""Each case, over each transport."""

import functools

import pytest

from conformance import strict
from conformance.cases import CASES
from conformance.strict import ROOT, assert_like_native, assert_same, play
from threadtap.codex.catalog import bundled_catalog, find_model
from threadtap.lab.offline import OfflineCodex


@pytest.fixture(scope="session")
def catalog(codex_binary, tmp_path_factory):
    return bundled_catalog(codex_binary, OfflineCodex(codex_binary, tmp_path_factory.mktemp("catalog")).environment)


@pytest.mark.parametrize("transport", ["http", "websocket"])
@pytest.mark.parametrize("name", CASES)
def test_like_native(codex_binary, catalog, tmp_path, name, transport):
    case = CASES[name]
    if not find_model(catalog, case.model):
        pytest.skip(f"this release does not know {case.model}")
    outcome = assert_like_native(codex_binary, tmp_path, case, websocket=transport == "websocket")
    assert transport in outcome.transports
    # Two scripts that fail alike would be equal too.
    assert len(outcome.agents) == 1 + len(case.scenario.children) * (name != "no_agents")


def test_the_comparison_notices_untranslated_v2(codex_binary, tmp_path, monkeypatch):
    monkeypatch.setattr(strict, "ProxySettings", functools.partial(strict.ProxySettings, mode="observe"))
    native, observed = (play(codex_binary, tmp_path, CASES["spawn_and_wait"], native=each) for each in (True, False))
    assert '{"completed":"42"}' in native.agents[ROOT].heard[-1]
    assert "V2's tools reached the server" in observed.failures
    with pytest.raises(AssertionError):
        assert_same(native, observed)
