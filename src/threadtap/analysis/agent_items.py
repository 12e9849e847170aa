"""What one item of a conversation reveals about agents."""

from dataclasses import dataclass

from threadtap.wire.agent_calls import AgentCall, Version, nested_tools, read_agent_call
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.items import Mail, read_mail, read_notification, text_of
from threadtap.wire.jsondata import JsonObject, as_objects, as_text
from threadtap.wire.phrases import SUMMARY, TOOLS_TAG, TURN_ABORTED, V2_ROLES
from threadtap.wire.placeholders import opens_with
from threadtap.wire.tools import V1_NAMESPACE

V1_SPAWN = f"{V1_NAMESPACE}__spawn_agent"


@dataclass(frozen=True, slots=True)
class AgentItem:
    call: AgentCall | None = None
    nested: tuple[tuple[Version, str], ...] = ()
    mail: Mail | None = None
    mail_is_item: bool = False  # an `agent_message`, where the plain mode sends a user message
    notification: JsonObject | None = None
    said: str = ""  # by the user, or by a V1 parent, which looks the same
    answered: str = ""  # by the agent itself, and not as a comment on its work
    aborted: bool = False
    compacted: bool = False
    lists_deferred: bool = False  # the developer message that names every deferred namespace
    offers_v1: bool = False
    v2_role: bool = False


NOTHING = AgentItem()


def read_agent_item(item: JsonObject) -> AgentItem:
    kind, role = item.get("type"), item.get("role")
    if call := read_agent_call(item):
        return AgentItem(call=call)
    if nested := nested_tools(item):
        return AgentItem(nested=tuple(nested))
    if mail := read_mail(item):
        return AgentItem(mail=mail, mail_is_item=kind == "agent_message")
    if kind in ("compaction", "compaction_summary"):
        return AgentItem(compacted=True)
    if role == "assistant" and item.get("phase") != "commentary":
        return AgentItem(answered=text_of(item))
    if role == "user":
        return _from_user(item)
    return _from_developer(item) if role == "developer" else NOTHING


def _from_user(item: JsonObject) -> AgentItem:
    text = text_of(item)
    if is_typed_by_user(item):
        return AgentItem(said=text)
    if notification := read_notification(item):
        return AgentItem(notification=notification)
    return AgentItem(aborted=opens_with(text, TURN_ABORTED), compacted=opens_with(text, SUMMARY))


def _from_developer(item: JsonObject) -> AgentItem:
    parts = [as_text(part.get("text")) for part in as_objects(item.get("content"))] or [text_of(item)]
    listings = [part for part in parts if TOOLS_TAG in part]
    return AgentItem(
        aborted=opens_with(parts[0], TURN_ABORTED),
        lists_deferred=bool(listings),
        offers_v1=any(V1_NAMESPACE in part for part in listings) or any(V1_SPAWN in part for part in parts),
        v2_role=any(opens_with(part, V2_ROLES) for part in parts),
    )
