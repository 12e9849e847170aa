"""Everything that `doctor` looks at: Codex, the store, and a translation tried offline."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from threadtap.codex.binary import codex_version, find_codex
from threadtap.codex.checkup import Finding, check_setup
from threadtap.errors import ThreadtapError
from threadtap.lab.demo import rehearse, v2_model
from threadtap.store.connection import default_home
from threadtap.store.database import Store


def examine(named: str | None, words: Sequence[str]) -> Iterator[Finding]:
    try:
        binary = find_codex(named)
        release = codex_version(binary)
    except (ThreadtapError, OSError) as error:
        yield Finding("codex", str(error), "Put Codex on PATH, or name it with --codex PATH.")
        return
    yield Finding("codex", f"{release} at {binary}", facts={"path": str(binary), "release": release})
    yield from check_setup(binary, words)
    yield _store()
    yield _self_test(binary)


def _store() -> Finding:
    try:
        with Store.open(write=True):
            return Finding("store", f"captures go to {default_home()}")
    except ThreadtapError as error:
        return Finding("store", str(error), "Set THREADTAP_HOME to a folder of your own, or run with --keep nothing.")


def _self_test(binary: Path) -> Finding:
    fix = "Use --mode observe, or native V1 with `threadtap catalog -o FILE`, and update threadtap."
    try:
        model = v2_model(binary)
        for transport, websocket in (("HTTP", False), ("WebSocket", True)):
            notes: list[str] = []
            if fault := rehearse(binary, model, "v1", notes.append, websocket).fault:
                return Finding("self-test", "\n".join([f"translation fails over {transport}: {fault}", *notes]), fix)
    except ThreadtapError as error:
        return Finding("self-test", f"translation could not be tried: {error}", fix)
    return Finding("self-test", f"translation works over HTTP and WebSocket ({model}, offline, scripted server)")
