"""V2's agent-to-agent messages in a form that any server reads."""

from threadtap.translate import marks
from threadtap.wire.items import Mail, answer_status, looks_sealed, message, notification, read_mail
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.phrases import ERROR_ADVICE, FINAL_ANSWER, NOTIFICATION_KIND, USER_TEXT_KIND
from threadtap.wire.tools import PLAIN_NAMESPACE, V1_NAMESPACE

ADDRESSING = ("id", "author", "recipient")


def distinct_from_tokens(text: str) -> str:
    """Codex 0.146 delivers plain text as `encrypted_content`, where a bare hash or key would pass for ciphertext."""
    return text + "\n" if looks_sealed(text.rstrip("\n")) else text


def as_written(text: str) -> str:
    """Undoes `distinct_from_tokens`."""
    return text.removesuffix("\n") if looks_sealed(text.rstrip("\n")) else text


def status_of(answer: Mail) -> JsonObject:
    status = answer_status(answer.payload)
    return {"errored": status["errored"].partition(ERROR_ADVICE)[0]} if "errored" in status else status


def to_v1_message(item: JsonObject, mail: Mail) -> JsonObject:
    if mail.kind == FINAL_ANSWER:
        return as_v1_notification(item, notification(mail.sender, status_of(mail)))
    task = _in_place_of(item, message("user", as_written(mail.payload)))
    return marks.marked_as(task, USER_TEXT_KIND, marks.FROM_USER)


def as_v1_notification(item: JsonObject, notice: JsonObject) -> JsonObject:
    """The notification in the place of the mail `item`, with the marks that V1 gives one."""
    return marks.marked_as(_in_place_of(item, notice), NOTIFICATION_KIND, marks.from_tools(V1_NAMESPACE))


def to_plain_message(item: JsonObject, mail: Mail) -> JsonObject:
    payload = mail.payload if mail.kind == FINAL_ANSWER else as_written(mail.payload)
    readable = _in_place_of(item, message("user", mail.header + payload))
    return marks.marked_as(readable, None, marks.from_tools(PLAIN_NAMESPACE))


def delivered_mail(item: JsonObject) -> Mail | None:
    """Only Codex writes an `agent_message`; a user message could say anything."""
    return read_mail(item) if item.get("type") == "agent_message" else None


def _in_place_of(item: JsonObject, replacement: JsonObject) -> JsonObject:
    return {name: value for name, value in item.items() if name not in ADDRESSING} | replacement
