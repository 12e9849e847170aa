"""The scripts in addons/, in the stock mitmdump and mitmweb."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.proxy import stored
from threadtap.analysis.tree import build_tree
from threadtap.lab.delegator import ANSWER, REPORT, TASK
from threadtap.lab.server import scripted_server

ADDONS = Path(__file__).parents[2] / "addons"
RELEASED = Path(__file__).parent / "released_addons"  # as version 1 shipped them; never edit these


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("program", "folder", "scripts", "websocket"),
    [
        ("mitmdump", ADDONS, ["translate", "capture"], False),
        ("mitmweb", ADDONS, ["capture", "translate"], True),
        ("mitmdump", ADDONS, ["capture"], True),
        ("mitmdump", RELEASED, ["translate", "capture"], True),
    ],
)
def test_a_delegation(codex, tmp_path, program, folder, scripts, websocket):
    port = free_port()
    command = [Path(sys.executable).with_name(program), "--set", f"confdir={tmp_path}"]
    command += [word for name in scripts for word in ("-s", folder / f"{name}.py")]
    command += ["--no-web-open-browser", "--web-port", str(free_port())] if program == "mitmweb" else []
    with scripted_server() as server, (tmp_path / "log").open("wb") as log:
        mode = f"reverse:{server.base_url.removesuffix('/v1')}@127.0.0.1:{port}"
        with subprocess.Popen([*command, "--mode", mode], stdout=log, stderr=log) as process:
            try:
                while not is_open(port) and process.poll() is None:
                    time.sleep(0.05)
                codex.point_at(f"http://127.0.0.1:{port}/v1", websocket)
                assert codex.run(codex.command()).said == [REPORT.format(ANSWER)]
            finally:
                process.terminate()
    assert "Traceback" not in (tmp_path / "log").read_text()
    [root] = build_tree(stored())
    assert root.children[0].events[0].text == (TASK if "translate" in scripts else "")
    assert root.status == "completed"
