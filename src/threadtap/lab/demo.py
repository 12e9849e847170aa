"""One delegation by the real Codex, through the real proxy, to the scripted server: the demo and the self-test."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from threadtap.analysis.classify import classify_all
from threadtap.codex.catalog import bundled_catalog, v2_models
from threadtap.lab.delegator import ANSWER, REPORT, TASK
from threadtap.lab.offline import FORCE_V2, V2_MODEL, OfflineCodex
from threadtap.lab.server import scripted_server
from threadtap.proxy.master import running_proxy
from threadtap.proxy.settings import ProxySettings
from threadtap.wire.exchange import Exchange, Mode
from threadtap.wire.jsondata import to_json


@dataclass(frozen=True)
class Rehearsal:
    exchanges: list[Exchange]  # as the proxy captured them
    fault: str  # empty if the child got its task, in the form that the mode promises, and the root its answer


def v2_model(binary: Path) -> str:
    return next(iter(v2_models(bundled_catalog(binary))), V2_MODEL)


def rehearse(binary: Path, model: str, mode: Mode, notify: Callable[[str], None], websocket: bool = False) -> Rehearsal:
    captured: list[Exchange] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, scripted_server() as server:
        codex = OfflineCodex(binary, Path(folder))
        with running_proxy(ProxySettings(server.base_url, mode, upstream_proxy=""), captured.append, notify) as proxy:
            codex.point_at(proxy.base_url, websocket)
            run = codex.run(codex.command(model=model, settings=[FORCE_V2]))
    to_children = [each.client.request.body for each in server.exchanges if each.turn.parent_thread_id]
    readable = TASK in to_json(to_children)
    faults = {
        run.failure: bool(run.failure),
        "Codex offered no V2 tools": all(found.surface != "v2" for found in classify_all(captured)),
        f"the child's task was {'' if readable else 'not '}readable": readable == (mode == "observe"),
        "the child's answer did not reach the root": run.said != [REPORT.format(ANSWER)],
    }
    return Rehearsal(captured, next((fault for fault, found in faults.items() if found), ""))
