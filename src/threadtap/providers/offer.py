"""Tells a parent which routes it can ask for. Codex itself lists only its first few models, if any."""

from threadtap.providers.routes import Route, Routes
from threadtap.wire.items import message
from threadtap.wire.jsondata import JsonObject


def offer_text(routes: Routes) -> str:
    if route := routes.for_all_children:
        return f"Every subagent that you spawn runs on this model, whichever you ask for:\n{_line(route)}"
    heading = "When you spawn a subagent, you can also set its `model` to one of these:"
    return "\n".join([heading, *map(_line, routes)])


def with_offer(items: list[JsonObject], text: str) -> list[JsonObject]:
    """Before the first user message, where it keeps its place as the history grows."""
    first = next((index for index, item in enumerate(items) if item.get("role") == "user"), None)
    return items if first is None else [*items[:first], message("developer", text), *items[first:]]


def _line(route: Route) -> str:
    facts = f"{route.model}, with a context window of {route.context_window} tokens"
    return f'- "{route.name}": {facts}. {route.description}'.rstrip()
