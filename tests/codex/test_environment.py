from pathlib import Path

import pytest

from threadtap.codex.environment import POLICY, bypassing_proxies, kept_for_the_shell, through_proxy


@pytest.mark.parametrize(
    ("users", "expected"),
    [
        ({}, {"NO_PROXY": "127.0.0.1"}),
        ({"no_proxy": ".corp"}, {"no_proxy": ".corp,127.0.0.1"}),
        ({"NO_PROXY": "*"}, {}),
    ],
)
def test_loopback_joins_the_users_own_list(monkeypatch, users, expected):
    for name, value in users.items():
        monkeypatch.setenv(name, value)
    assert bypassing_proxies() == expected


def test_only_the_entries_that_cover_the_upstream_leave_no_proxy(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "localhost, .Corp.test,orp.test,llm.corp.test")
    assert through_proxy("p", Path("ca"), "https://llm.corp.test/v1")["NO_PROXY"] == "localhost,orp.test"


@pytest.mark.parametrize("policy", [{"inherit": "core"}, {"exclude": ["*_proxy"]}, {"set": {"HTTPS_PROXY": "x"}}])
def test_the_users_shell_policy_is_not_overruled(monkeypatch, policy):
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.test")
    assert kept_for_the_shell({"HTTPS_PROXY": "ours"}, {POLICY: policy}) == ([], {})


def test_a_proxy_password_stays_off_the_command_line(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", url := "http://me:made-up@proxy.test")
    assert kept_for_the_shell({"HTTPS_PROXY": "ours"}, {}) == ([f'{POLICY}.set.HTTPS_PROXY=""'], {"https_proxy": url})
