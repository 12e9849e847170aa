import pytest

from threadtap.codex.launch import UsersCodex
from threadtap.lab.offline import QUIET_CONFIG


@pytest.fixture
def inspect(codex, monkeypatch):
    monkeypatch.chdir(codex.work)

    def run(config="", *words):
        (codex.home / "config.toml").write_text(QUIET_CONFIG + config)
        return UsersCodex.inspect(codex.binary, words)

    return run


@pytest.fixture
def tap(threadtap, threadtap_home):
    """`threadtap run OPTIONS -- codex exec WORDS`."""

    def run(codex, *words, options=(), **keywords):
        environment = codex.environment | {"THREADTAP_HOME": str(threadtap_home)}
        command = [codex.binary, "exec", "--skip-git-repo-check", *words]
        return threadtap("run", *options, "--", *command, cwd=codex.work, env=environment, **keywords)

    return run
