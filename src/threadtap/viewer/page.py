"""The page itself, with its styles and scripts inside."""

import base64
import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files

from threadtap.analysis.classify import classify_all
from threadtap.analysis.usage import Prices
from threadtap.progress import tracked
from threadtap.viewer.accounts import Accounts
from threadtap.viewer.detail import Details
from threadtap.viewer.overview import Overview
from threadtap.viewer.search import Messages
from threadtap.viewer.sessions import exported_session
from threadtap.viewer.shared import Shared
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import JsonObject, to_json

ASSETS = files(__package__) / "assets"
IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def served_page(file: str) -> str:
    """It asks the server that it came from. `file` names what is shown, unless that is the store."""
    return _page({"file": file}, connect="'self'")


def offline_page(exchanges: Sequence[Exchange], about: str) -> str:
    shared, messages, prices = Shared(), Messages(), Prices.load()
    details, opened = Details(shared), {}
    overviews: defaultdict[str, Overview] = defaultdict(lambda: Overview(Accounts(prices)))
    members: defaultdict[str, list[Exchange]] = defaultdict(list)
    for exchange, found in zip(tracked(exchanges, "Writing"), classify_all(exchanges), strict=True):
        opened[exchange.id] = details.of(exchange, found)
        overviews[exchange.session].add(exchange)
        members[exchange.session].append(exchange)
        messages.add(exchange)
    sessions = {id: exported_session(own) for id, own in members.items()}
    drawn = {id: overview.as_json() for id, overview in overviews.items()}
    labels = {(id, agent["thread"] or ""): agent["label"] for id in drawn for agent in drawn[id]["agents"]}
    findable = [
        message.place(labels.get((message.session, message.thread), ""), sessions[message.session].title)
        | {"value": shared.values.index(message.item)}
        for message in messages.latest_first()
    ]
    data = {
        "about": about,
        "sessions": list(sessions.values()),
        "overviews": drawn,
        "details": opened,
        "messages": findable,
        "shared": shared.as_json(),
    }
    return _page(data, connect="'none'")


def _page(data: JsonObject, connect: str) -> str:
    script, style = _bundled("app.js", set()), _asset("style.css")
    return _asset("page.html").format(
        policy=f"default-src 'none'; script-src {_pin(script)}; style-src {_pin(style)}; img-src data:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'",
        style=style,
        script=script,
        data=to_json(data).replace("<", "\\u003c"),
    )


def _bundled(name: str, included: set[str]) -> str:
    """A module after all that it imports, as one module. So no two files may declare the same top-level name."""
    if name in included:
        return ""
    included.add(name)
    source = _asset(name)
    return "".join(_bundled(imported, included) for imported in IMPORT.findall(source)) + IMPORT.sub("", source)


def _asset(name: str) -> str:
    return (ASSETS / name).read_text(encoding="utf-8")


def _pin(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
