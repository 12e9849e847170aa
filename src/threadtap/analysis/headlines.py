"""An exchange in one line, for logs."""

import re
from collections.abc import Callable

from threadtap.analysis.classify import Classification, classify
from threadtap.wire.events import last_response
from threadtap.wire.exchange import Exchange, header
from threadtap.wire.jsondata import as_text

SHORT_ID = 8
RELEASE = re.compile(r"[^/]*/(\d\S*)")  # in a user agent


def describe(exchange: Exchange, judge: Callable[[Exchange], Classification] = classify) -> str:
    """Holds no prompt or token, but names that the traffic chose: pass it through `inert`."""
    request = exchange.client.request
    if request.body is None:
        subject = f"{request.method} {request.url.partition('?')[0]}"
    elif exchange.local:
        # A script can take thousands of bridge steps, and to classify one is to read its whole history.
        subject = f"{exchange.turn.agent_name} {as_text(request.body.get('model'))}"
    else:
        subject = headline(judge(exchange))
    timing = "" if exchange.duration_ms is None else f" in {exchange.duration_ms / 1000:.2f} s"
    return " ".join(f"{exchange.id[:SHORT_ID]} {subject} | {outcome(exchange)}{timing}".split())


def headline(found: Classification) -> str:
    who = [found.agent if found.agent != "unknown" else "", found.model]
    who.append(found.request_kind if found.request_kind != "turn" else "")
    told = found.server or found
    parts = [
        " ".join(filter(None, who)),
        " -> ".join(_surface(side) for side in (found, found.server) if side),
        f"task: {told.child_task}" if told.child_task else "",
        *dict.fromkeys(f"spawn: {call}" for call in told.new_spawn_calls),
        *found.warnings,
    ]
    return " | ".join(filter(None, parts))


def outcome(exchange: Exchange) -> str:
    reply = exchange.client.reply
    if exchange.cut_short:
        return f"cut short: {exchange.cut_short}"
    if exchange.local:
        return f"refused with {reply.status}" if (reply.status or 0) >= 400 else "bridge step"
    status = as_text(last_response(reply.events).get("status"))
    return status or (f"HTTP {reply.status}" if reply.status else "no reply")


def release_of(exchange: Exchange) -> str:
    """Codex's release number, or else how the client calls itself; empty if the capture does not say."""
    client = header(exchange.client.request.headers, "user-agent")
    number = RELEASE.match(client)
    return as_text(exchange.stated.get("cli_version")) or (number[1] if number else client)


def _surface(found: Classification) -> str:
    markers = len(found.encrypted_markers)
    marked = f", {markers} encrypted marker{'s' * (markers > 1)}" if markers else ""
    return f"{found.surface} {found.layout or ''}".strip() + marked
