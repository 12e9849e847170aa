"""The items that threadtap writes into a routed thread's history, and that only it can read back.

Codex keeps them in its rollouts for good, so these marks are a stored format.
"""

import secrets

from threadtap.text import clipped
from threadtap.wire.items import message, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_text
from threadtap.wire.phrases import SUMMARY, TASK_KINDS

ID_MARK = "route_"
REASONING_ID = f"rs_{ID_MARK}"
SUMMARY_MARK = "A summary of this conversation so far, which takes the place of its earlier messages:\n"
TASKS_MARK = "\n\nWhat this agent was asked to do, word for word:\n"


def new_id(prefix: str) -> str:
    return f"{prefix}_{ID_MARK}{secrets.token_hex(12)}"


def compaction_item(summary: str) -> JsonObject:
    """Codex wants OpenAI's encrypted item, but never looks inside it. Ours holds plain text."""
    return {"type": "compaction", "encrypted_content": SUMMARY_MARK + summary}


def summary_in(item: JsonObject) -> str:
    """Empty unless the item is one of our own."""
    content = as_text(item.get("encrypted_content"))
    return content if content.startswith(SUMMARY_MARK) else ""


def tasks_to_keep(items: list[JsonObject], longest: int) -> str:
    """What to add to a summary of Codex's history `items`.

    Compaction keeps what the user said, but mostly drops a V2 child's tasks, and a small model's summary may too.
    """
    tasks: list[str] = []
    for item in items:
        if item.get("type") == "agent_message" and (mail := read_mail(item)) and mail.kind in TASK_KINDS:
            tasks.append(mail.payload.strip())
    summaries = [summary_in(item) or text_of(item) for item in items if item.get("role") in ("user", None)]
    latest = next((text for text in reversed(summaries) if text.startswith((SUMMARY_MARK, SUMMARY))), "")
    earlier = latest.rpartition(TASKS_MARK)[2] if TASKS_MARK in latest else ""
    kept = "\n\n".join(filter(None, [earlier, *(task for task in tasks if task not in earlier)]))
    return kept and TASKS_MARK + clipped(kept, longest)


def for_the_upstream(items: list[JsonObject]) -> list[JsonObject]:
    """The history of a thread that has left its route. OpenAI refuses reasoning and summaries that it did not write."""
    kept = (item for item in items if not as_text(item.get("id")).startswith(REASONING_ID))
    return [message("user", summary) if (summary := summary_in(item)) else item for item in kept]
