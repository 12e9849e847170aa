"""V2's agent-to-agent messages in a form that any server reads."""

from threadtap.wire.items import FINAL_ANSWER, Mail, answer_status, looks_opaque, message, notification, read_mail
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.phrases import ERROR_ADVICE

ADDRESSING = ("id", "author", "recipient")


def distinct_from_tokens(text: str) -> str:
    """Codex 0.146 delivers plain text as `encrypted_content`, where a bare hash or key would pass for ciphertext."""
    return text + "\n" if looks_opaque(text.rstrip("\n")) else text


def as_written(text: str) -> str:
    """Undoes `distinct_from_tokens`."""
    return text.removesuffix("\n") if looks_opaque(text.rstrip("\n")) else text


def status_of(answer: Mail) -> JsonObject:
    status = answer_status(answer.payload)
    return {"errored": status["errored"].partition(ERROR_ADVICE)[0]} if "errored" in status else status


def to_v1_message(item: JsonObject, mail: Mail) -> JsonObject:
    if mail.kind == FINAL_ANSWER:
        return _in_place_of(item, notification(mail.sender, status_of(mail)))
    return _in_place_of(item, message("user", as_written(mail.payload)))


def to_plain_message(item: JsonObject, mail: Mail) -> JsonObject:
    payload = mail.payload if mail.kind == FINAL_ANSWER else as_written(mail.payload)
    return _in_place_of(item, message("user", mail.header + payload))


def delivered_mail(item: JsonObject) -> Mail | None:
    """Only Codex writes an `agent_message`; a user message could say anything."""
    return read_mail(item) if item.get("type") == "agent_message" else None


def _in_place_of(item: JsonObject, replacement: JsonObject) -> JsonObject:
    return {name: value for name, value in item.items() if name not in ADDRESSING} | replacement
