"""Whether a thread that is only observed needs a rewriting mode, because one began it."""

from threadtap.translate.mail import delivered_mail
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.items import input_items
from threadtap.wire.jsondata import JsonObject, as_objects, as_text

BRIDGED = "this thread was begun in mode v1, and the model now sees the bridge's own calls. Resume it with --mode v1"
UNSEALED = (
    "this thread holds plain text where OpenAI's servers expect ciphertext, and they are reported to refuse it. "
    "Resume it with --mode v1 or --mode plain, which repair it"
)


def mode_advice(body: JsonObject | None) -> str:
    """Empty if the thread is fine as it is."""
    for item in input_items(body):
        if as_text(item.get("call_id")).startswith(PROXY_CALL):
            return BRIDGED
        mail = delivered_mail(item)
        if mail and not mail.encrypted and any("encrypted_content" in part for part in as_objects(item.get("content"))):
            return UNSEALED
    return ""
