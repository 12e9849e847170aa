"""`doctor`, with the real Codex."""

import json

from support.logins import log_in_with_key
from threadtap.lab.offline import KEY, QUIET_CONFIG, V2_MODEL


def findings(done):
    return {finding["check"]: finding for finding in map(json.loads, done.stdout.splitlines())}


def test_a_healthy_setup_says_why_v2_is_still_on(threadtap, codex):
    log_in_with_key(codex.home)
    route = 'openai_base_url = "http://127.0.0.1:1/v1?key=made-up"\nfeatures.multi_agent = false'
    (codex.home / "config.toml").write_text(QUIET_CONFIG + route)
    report = threadtap("doctor", "--", codex.binary, "-m", V2_MODEL).stdout
    assert f"{V2_MODEL} gets V2" in report
    assert "features.multi_agent=false does not switch it off" in report
    assert "provider openai, an API key" in report
    assert "translation works" in report
    assert (KEY[-5:] in report, "made-up" in report) == (False, False)


def test_each_problem_comes_with_its_fix(threadtap, codex, threadtap_home, monkeypatch):
    codex.point_at("http://127.0.0.1:1/v1")
    threadtap_home.write_text("not a folder")
    monkeypatch.setenv("CODEX_CA_CERTIFICATE", "/no/ca.pem")
    found = findings(threadtap("doctor", "--codex", codex.binary, "--json", exit_code=1))
    fixes = {check: finding["fix"] for check, finding in found.items() if not finding["ok"]}
    assert fixes.keys() == {"login", "route", "store"}
    assert "SCRIPTED_KEY" in fixes["login"]
    assert "/no/ca.pem" in fixes["route"]
    assert "THREADTAP_HOME" in fixes["store"]


def test_a_broken_config_does_not_stop_the_self_test(threadtap, codex):
    (codex.home / "config.toml").write_text("not toml")
    found = findings(threadtap("doctor", "--codex", codex.binary, "--json", exit_code=1))
    assert "config.toml" in found["config"]["summary"]
    assert found["self-test"]["ok"]


def test_a_program_that_is_not_codex(threadtap):
    assert "is not the Codex CLI" in threadtap("doctor", "--codex", "true", exit_code=1).stdout
