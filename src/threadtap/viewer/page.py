"""The page itself, with its styles and scripts inside."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from threadtap.analysis.classify import classify_all
from threadtap.store.database import Store
from threadtap.viewer.detail import Details
from threadtap.viewer.overview import overview, session_list
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject, to_json

SCRIPTS = ("dom.js", "source.js", "timeline.js", "exchange.js", "app.js")


def page(data: JsonObject | None = None) -> str:
    """Without `data`, the page asks the server that it came from."""
    assets = files(__package__) / "assets"
    script = "\n".join((assets / name).read_text(encoding="utf-8") for name in SCRIPTS)
    style = (assets / "style.css").read_text(encoding="utf-8")
    connect = "'none'" if data else "'self'"
    return (
        (assets / "page.html")
        .read_text(encoding="utf-8")
        .format(
            policy=f"default-src 'none'; script-src {_pin(script)}; style-src {_pin(style)}; img-src data:; "
            f"connect-src {connect}; base-uri 'none'; form-action 'none'",
            style=style,
            script=script,
            data=to_json(data).replace("<", "\\u003c"),
        )
    )


def offline_page(exchanges: Sequence[Exchange], about: str) -> str:
    details, opened = Details(), {}
    latest: dict[tuple[str, str | None, bool], Exchange] = {}  # by thread, and whether bridge steps count
    for exchange, found in zip(exchanges, classify_all(exchanges), strict=True):
        opened[exchange.id] = details.of(exchange, found, latest.get((exchange.session, found.thread, exchange.local)))
        for with_steps in {True, exchange.local}:
            latest[exchange.session, found.thread, with_steps] = exchange
    with Store.in_memory(exchanges) as store:
        sessions = session_list(store, limit=None)
        overviews = {session["id"]: overview(store, session["id"]) for session in sessions}
    return page(
        {"about": about, "sessions": sessions, "overviews": overviews, "details": opened, "values": details.values()}
    )


def _pin(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
