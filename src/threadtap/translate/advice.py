"""What the user should know about a thread: what is not translated, and whether it needs another mode."""

from threadtap.translate.mail import delivered_mail
from threadtap.translate.surface import V2Surface
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_objects, as_text
from threadtap.wire.tools import V2_TOOLS

BRIDGED = "this thread was begun in mode v1, and the model now sees the bridge's own calls. Resume it with --mode v1"
UNSEALED = (
    "this thread holds plain text where OpenAI's servers expect ciphertext, and they are reported to refuse it. "
    "Resume it with --mode v1 or --mode plain, which repair it"
)
FLAT_V2 = (
    "this Codex declares V2's tools in no namespace, as releases before 0.146 do, and threadtap cannot translate that. "
    "Its requests pass unchanged, so its tasks stay encrypted. Update Codex to make them readable"
)
UNKNOWN_TOOL = (
    "Codex offers the V2 tool {name}, which V1 does not have, so the model does not get it. --mode plain keeps it"
)


def surface_notices(surface: V2Surface, *, to_v1: bool) -> list[str]:
    """The same for each request. The proxy tells the user each notice once."""
    if surface.is_flat_v2:
        return [FLAT_V2]
    unknown = sorted(surface.v2_tools.difference(V2_TOOLS)) if to_v1 else []
    return [UNKNOWN_TOOL.format(name=name) for name in unknown]


def mode_advice(body: JsonObject | None) -> str:
    """Empty if the thread is fine as it is."""
    for item in input_items(body):
        if as_text(item.get("call_id")).startswith(PROXY_CALL):
            return BRIDGED
        mail = delivered_mail(item)
        if mail and not mail.encrypted and any("encrypted_content" in part for part in as_objects(item.get("content"))):
            return UNSEALED
    return ""
