"""Asks `codex app-server` for its config layers, since only Codex knows which files apply in a folder."""

import contextlib
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path
from threading import Timer

from threadtap.codex.arguments import as_flags
from threadtap.codex.binary import ANSWER_SECONDS, complaint
from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, as_object, as_objects, embedded_object, to_json

# Without the login it starts no token refresh, which being stopped halfway would lose.
KEEP_IDLE = ('cli_auth_credentials_store="ephemeral"', "features.plugins=false", "features.apps=false")
HELLO, QUESTION = 0, 1


def config_layers(codex: Path, folder: Path) -> list[JsonObject]:
    """From the weakest to the strongest. They hold secrets, so never show one."""
    messages = [
        {"id": HELLO, "method": "initialize", "params": {"clientInfo": {"name": "threadtap", "version": "0"}}},
        {"method": "initialized"},
        {"id": QUESTION, "method": "config/read", "params": {"includeLayers": True, "cwd": str(folder)}},
    ]
    with tempfile.TemporaryFile("w+", errors="replace") as stderr:
        command = [str(codex), "app-server", *as_flags(KEEP_IDLE)]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=stderr, bufsize=0) as server:
            assert server.stdin and server.stdout
            (deadline := Timer(ANSWER_SECONDS, server.kill)).start()
            try:
                with contextlib.suppress(BrokenPipeError):
                    server.stdin.write("".join(to_json(message) + "\n" for message in messages).encode())
                reply = _reply_in(server.stdout)
            finally:
                deadline.cancel()
                server.terminate()
        if "result" not in reply:
            stderr.seek(0)
            reason = as_object(reply.get("error")).get("message") or complaint(stderr.read()) or "it gave no answer"
            raise ThreadtapError(f"`{codex} app-server` could not read Codex's config: {reason}")
    return as_objects(as_object(reply["result"]).get("layers"))[::-1]


def _reply_in(lines: Iterable[bytes]) -> JsonObject:
    replies = (reply for reply in map(embedded_object, lines) if "method" not in reply)
    return next((reply for reply in replies if reply.get("id") == QUESTION or "error" in reply), {})
