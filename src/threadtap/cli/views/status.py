"""`status`, for people and for programs."""

import msgspec

from threadtap.always_on.setup import saved_options
from threadtap.always_on.status import Status
from threadtap.cli.terminal import say
from threadtap.cli.views.lines import print_lines
from threadtap.cli.views.usage import meter_lines
from threadtap.folders import data_folder
from threadtap.text import clock, sized
from threadtap.wire.jsondata import JsonObject


def status_record(status: Status) -> JsonObject:
    setup, options = status.setup, saved_options(status.setup)
    return {
        "ok": status.is_ok,
        "enabled": setup is not None,
        "running": status.proxy is not None,
        "pid": status.proxy and status.proxy.pid,
        "service": status.service and status.service.manager,
        "port": status.port,
        "config": setup and str(setup.config_path),
        "mode": status.mode,
        "upstream": status.upstream,
        "provider": setup and setup.provider,
        "login": setup and setup.login.kind,
        "routes": status.routes,
        "running_agents": status.running_agents,
        "plan": [meter.as_json() for meter in status.plan],
        "limits": status.limits and msgspec.to_builtins(status.limits),
        "last_traffic": status.last_traffic,
        "store": str(data_folder()),
        "store_bytes": status.store_bytes,
        "lost_captures": status.lost_captures,
        "max_age_seconds": options.retention.max_seconds,
        "max_size_bytes": options.retention.max_bytes,
        "problems": [vars(problem) for problem in status.problems],
    }


def print_status(status: Status) -> None:
    setup, proxy = status.setup, status.proxy
    service = f", as a {status.service.manager} service" if status.service else ""
    rows = {
        "enabled": f"yes, in {setup.config_path}" if setup else "no; `threadtap enable` turns it on",
        "running": f"yes, on port {status.port}{service} (process {proxy.pid})" if proxy else "no",
        "mode": status.mode,
        "upstream": status.upstream,
        "routes": ", ".join(status.routes) or ("none" if status.mode else None),
        "agents": f"{status.running_agents:,} running" + ("; see `threadtap top`" if status.running_agents else ""),
        "limits": status.limits and (str(status.limits) or "none"),
        "last traffic": clock(status.last_traffic) if status.last_traffic else "none",
        "store": f"{sized(status.store_bytes)} in {data_folder()}",
        "retention": _retention(status) if setup else None,
    }
    for name, value in rows.items():
        if value:
            say(f"{name:14}{value}")
    print_lines(meter_lines(status.plan))
    for problem in status.problems:
        say(f"\n{'PROBLEM' if problem.stops_codex else 'warning':14}{problem.summary}\n{'':14}{problem.fix}")


def _retention(status: Status) -> str:
    options = saved_options(status.setup)
    limits = []
    if options.retention.max_seconds:
        limits.append(f"after {options.max_age}")
    if options.retention.max_bytes:
        limits.append(f"beyond {options.max_size}")
    return f"sessions are deleted {' and '.join(limits)}" if limits else "none: nothing is deleted"
