"""`run` with the releases in THREADTAP_TEST_OLD_CODEX, which are too old for the other tests."""

import os
from pathlib import Path

import pytest

from support.logins import log_in_with_key
from threadtap import open_capture
from threadtap.codex.release import codex_release
from threadtap.importing import import_exchanges
from threadtap.lab.offline import QUIET_CONFIG, OfflineCodex
from threadtap.lab.script import call, say
from threadtap.lab.server import scripted_server
from threadtap.proxy.master import running_proxy
from threadtap.proxy.settings import ProxySettings
from threadtap.redaction.exchanges import redact_for_the_store
from threadtap.store.database import Store

BINARIES = [Path(path) for path in os.environ.get("THREADTAP_TEST_OLD_CODEX", "").split(os.pathsep) if path]


@pytest.fixture(params=BINARIES)
def old(request, tmp_path, server):
    codex = OfflineCodex(request.param, tmp_path)
    # Whatever its provider, 0.98 asks the built-in one for a list of models.
    codex.environment["OPENAI_BASE_URL"] = server.base_url
    return codex


@pytest.fixture
def server():
    with scripted_server(lambda view: say("hello")) as started:
        yield started


def assert_captured(done):
    assert done.stdout == "hello\n"
    assert "answer  hello" in done.stderr


def test_a_custom_provider(old, tap, server):
    old.point_at(server.base_url)
    assert_captured(tap(old, "Hi."))


def test_the_built_in_provider(old, tap, server):
    log_in_with_key(old.home)
    (old.home / "config.toml").write_text(f'{QUIET_CONFIG}openai_base_url = "{server.base_url}"')
    assert_captured(tap(old, "Hi."))


@pytest.mark.parametrize("words", [[], ["-p", "work"]])
def test_a_profile_inside_the_config(old, tap, server, words):
    if codex_release(old.binary) > (0, 130):
        pytest.skip("this release keeps profiles in files of their own")
    old.point_at("http://127.0.0.1:1")
    config = old.home / "config.toml"
    other = f'[profiles.work]\nmodel_provider = "o"\n[model_providers.o]\nname = "o"\nbase_url = "{server.base_url}"'
    config.write_text('profile = "work"\n' * (not words) + config.read_text() + other)
    assert_captured(tap(old, *words, "Hi."))


def test_the_agents_commands_are_not_pointed_at_the_proxy(old, tap):
    if codex_release(old.binary) >= (0, 130):
        pytest.skip("this release is not redirected with a variable")

    def model(view):
        return say(view.seen[-1]) if view.seen else call("exec_command", {"cmd": "echo $OPENAI_BASE_URL"})

    log_in_with_key(old.home)
    (old.home / "config.toml").write_text(QUIET_CONFIG)
    with scripted_server(model) as server:
        old.environment["OPENAI_BASE_URL"] = server.base_url
        done = tap(old, "--dangerously-bypass-approvals-and-sandbox", "Hi.")
    assert server.base_url in done.stdout


@pytest.mark.filterwarnings("ignore:skipped 1 file", "ignore:left out 1 exchange")
@pytest.mark.parametrize("first", ["traffic", "redacted traffic", "rollouts"])
def test_a_review_counts_once_as_traffic_and_in_its_rollout(old, server, first):
    captured = []
    command = [old.binary, "exec", "--json", "--skip-git-repo-check", "-m", "gpt-5.2", "review", "Look."]
    with running_proxy(ProxySettings(server.base_url), captured.append) as proxy:
        old.point_at(proxy.base_url)
        assert old.run(command).failure == ""
    traffic, rollouts = [each for each in captured if each.is_model_call], open_capture(old.sessions)
    forms = {"traffic": traffic, "redacted traffic": list(map(redact_for_the_store, traffic)), "rollouts": rollouts}
    with Store.open(write=True) as store:
        added = [import_exchanges(store, each).added.total() for each in (forms[first], rollouts, traffic)]
    assert added == [1, 0, 0]
    if first == "traffic":
        assert [each.id for each in open_capture([traffic[0].session, old.sessions])] == [traffic[0].id]
