"""A user with a home of their own, whose service manager is a stand-in and whose upstream is on loopback."""

import contextlib
import json
import os
import subprocess

import pytest

from support import service_manager
from support.addons import unused_port
from support.proxy import listening
from threadtap.lab.delegator import PROMPT
from threadtap.lab.offline import QUIET_CONFIG, V2_MODEL
from threadtap.lab.server import scripted_server


class User:
    def __init__(self, codex, threadtap, home, threadtap_home):
        self.codex, self._threadtap, self.home, self.port = codex, threadtap, home, unused_port()
        self.config, self.bin = codex.home / "config.toml", home / "bin"
        self.unit = home / ".config" / "systemd" / "user" / "threadtap.service"
        self.bin.mkdir(parents=True)
        self.install_codex(codex.binary)
        service_manager.install(self.bin, "systemctl", "loginctl")
        self.environment = codex.environment
        self.environment.update(
            HOME=str(home),
            XDG_CONFIG_HOME=str(home / ".config"),
            XDG_DATA_HOME=str(home / ".data"),
            THREADTAP_HOME=str(threadtap_home),
            PATH=f"{self.bin}{os.pathsep}{os.environ['PATH']}",
        )

    def install_codex(self, binary, first=""):
        """`first` is shell code, for a release that differs from the real one."""
        (draft := self.bin / "draft").write_text(f'#!/bin/sh\n{first}\nexec "{binary}" "$@"\n')
        draft.chmod(0o755)
        draft.replace(self.bin / "codex")

    def configure(self, text):
        self.config.write_text(QUIET_CONFIG + text)

    def tap(self, *words, **options):
        return self._threadtap(*words, env=self.environment, cwd=self.codex.work, **options)

    def enable(self, *words, **options):
        return self.tap("enable", "--port", self.port, *words, **options)

    def status(self, exit_code=0):
        found = json.loads(self.tap("status", "--json", exit_code=exit_code).stdout)
        return found | {"problems": [problem["code"] for problem in found["problems"]]}

    def serving(self, *words):
        return listening("serve", *words, env=self.environment)

    def exec(self, prompt=PROMPT, **options):
        """A plain `codex exec`."""
        return self.codex.run(self.codex.command(prompt, **options))

    def app_server_turn(self):
        """As an editor drives it. Gives what the agent said."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        with contextlib.ExitStack() as stack:
            command = [self.codex.binary, "app-server"]
            server = stack.enter_context(subprocess.Popen(command, env=self.environment, cwd=self.codex.work, **pipes))
            stack.callback(server.terminate)
            messages = map(json.loads, server.stdout)

            def ask(method, **params):
                print(json.dumps({"id": method, "method": method, "params": params}), file=server.stdin, flush=True)
                return next(each for each in messages if each.get("id") == method)["result"]

            ask("initialize", clientInfo={"name": "editor", "version": "1"})
            thread = ask("thread/start", model=V2_MODEL)["thread"]["id"]
            ask("turn/start", threadId=thread, input=[{"type": "text", "text": PROMPT}])
            said = []
            for message in (each for each in messages if each.get("params", {}).get("threadId") == thread):
                if message["method"] == "turn/completed":
                    break
                if message["method"] == "item/completed" and message["params"]["item"]["type"] == "agentMessage":
                    said.append(message["params"]["item"]["text"])
            return said

    def rollouts(self):
        return "".join(path.read_text() for path in self.codex.sessions.rglob("*.jsonl"))


@pytest.fixture
def free_port():
    return unused_port()


@pytest.fixture
def server():
    with scripted_server() as started:
        yield started


@pytest.fixture
def user(codex, threadtap, tmp_path, threadtap_home, server):
    codex.point_at(server.base_url, websocket=True)
    yield (made := User(codex, threadtap, tmp_path / "home 100%", threadtap_home))
    service_manager.stop(made.home)
