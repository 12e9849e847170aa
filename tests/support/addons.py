"""A stock mitmdump or mitmweb, as a process of its own."""

import contextlib
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

from support.crashes import assert_no_crash
from threadtap.lab.server import scripted_server

ADDONS = Path(__file__).parents[2] / "addons"


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def stock(program, scripts, folder, *flags, stop=signal.SIGTERM, upstream="", **server_options):
    """Gives the base URL for Codex. The upstream is a scripted server, unless one is named."""
    port = unused_port()
    command = [Path(sys.executable).with_name(program), "--set", f"confdir={folder}", *flags]
    command += [word for script in scripts for word in ("-s", script)]
    command += ["--no-web-open-browser", "--web-port", str(unused_port())] if program == "mitmweb" else []
    with scripted_server(**server_options) as server, (folder / "log").open("wb") as log:
        mode = f"reverse:{(upstream or server.base_url).removesuffix('/v1')}@127.0.0.1:{port}"
        with subprocess.Popen([*command, "--mode", mode], stdout=log, stderr=log) as process:
            try:
                while not is_open(port) and process.poll() is None:
                    time.sleep(0.05)
                yield f"http://127.0.0.1:{port}/v1"
            finally:
                process.send_signal(stop)
    assert_no_crash((folder / "log").read_text())
    assert process.returncode != -signal.SIGHUP
