"""Real runs of Codex through `threadtap run`, and the commands that read them."""

import json
import subprocess
import sys
from dataclasses import dataclass

from support.player import Player
from support.plays import UNSANDBOXED
from threadtap.lab.offline import V2_MODEL, OfflineCodex
from threadtap.lab.server import scripted_server


@dataclass
class Session:
    codex: OfflineCodex
    report: str = ""

    def launch(self, model, *words, resume=False, fork=None, is_tapped=True):
        command = self.codex.command("Do the work.", model=model, flags=[*UNSANDBOXED, *words], resume=resume)
        if fork:
            command = [*command[:2], "fork", *command[2:-1], fork, command[-1]]
        options = {"cwd": self.codex.work, "env": self.codex.environment, "stdin": subprocess.DEVNULL, "text": True}
        tapped = [sys.executable, "-m", "threadtap", "run", "--", *command] if is_tapped else command
        return subprocess.Popen(tapped, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, **options)

    def play(self, scenario, model, *words, websocket=False, **how):
        with scripted_server(Player(scenario)) as server:
            self.codex.point_at(server.base_url, websocket)
            self.report = self.launch(model, *words, **how).communicate()[1]
        assert server.faults == []
        return self

    def read(self, *words):
        command = [sys.executable, "-m", "threadtap", *map(str, words)]
        done = subprocess.run(command, env=self.codex.environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def rows(self, *words):
        return [json.loads(line) for line in self.read(*words, "--json").splitlines()]


def new_session(binary, folder):
    codex = OfflineCodex(binary, folder)
    codex.environment["THREADTAP_HOME"] = str(folder / "threadtap")
    (folder / "threadtap").mkdir()
    (folder / "threadtap" / "prices.toml").write_text(f'["{V2_MODEL}"]\ninput = 100\ncached = 10\noutput = 1000\n')
    return Session(codex)
