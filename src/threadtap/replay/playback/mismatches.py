"""Compares a live request with the recorded one, apart from what differs in every run."""

import re
from collections.abc import Iterator
from os.path import commonprefix

from threadtap.analysis.tokens import masked_text
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.items import OUTPUT_TYPES, input_items, read_mail, text_of
from threadtap.wire.jsondata import JsonObject, as_text, to_json
from threadtap.wire.metadata import UUID
from threadtap.wire.phrases import FINAL_ANSWER

# What Codex makes up afresh and the model may repeat: V1's agent ids, V2's paths, and a running command's number.
NAMES = (
    re.compile(rf"()\b({UUID.pattern})\b"),
    re.compile(r"()(/root(?:/[a-z0-9_]+)+)"),
    re.compile(r"(session(?:_id| ID)[\\\"': ]+)(\d+)"),
)
NOISE = re.compile(r'(Wall time:?|Chunk ID:|cell ID) \S+|"(nickname|chunk_id|wall_time_seconds)": ?("[^"]*"|[^,}]+)')
SHOWN, LEAD = 70, 20


class Aliases:
    """What the live run calls each thing that the recording names."""

    def __init__(self) -> None:
        self._live: dict[str, str] = {}

    def learn(self, recorded: JsonObject, live: JsonObject) -> None:
        now = _outputs(live)
        for call, then in _outputs(recorded).items():
            for pattern in NAMES:
                before, after = pattern.findall(then), pattern.findall(now.get(call, ""))
                if len(before) == len(after):
                    for (_, old), (_, new) in zip(before, after, strict=True):
                        self._live.setdefault(old, new)

    def renamed(self, text: str) -> str:
        for pattern in NAMES:
            text = pattern.sub(lambda found: found[1] + self._live.get(found[2], found[2]), text)
        return text


def instructions(body: JsonObject) -> list[str]:
    """What the user and other agents have asked of this one."""
    asked = []
    for item in input_items(body):
        if mail := read_mail(item):
            asked += [mail.payload] if mail.kind != FINAL_ANSWER else []
        elif is_typed_by_user(item):
            asked.append(text_of(item))
    return asked


def mismatches(recorded: JsonObject, live: JsonObject, aliases: Aliases) -> Iterator[str]:
    then, now = _facts(recorded), _facts(live)
    for what in then | now:
        if what not in now or what not in then:
            yield f"{what} is {'new' if what in now else 'missing'}"
        elif (expected := aliases.renamed(then[what])) != now[what]:
            start = max(0, len(commonprefix([expected, now[what]])) - LEAD)  # noqa: RUF071 (text, not paths)
            yield f"{what} is {_excerpt(now[what], start)}, and was {_excerpt(expected, start)}"


def _facts(body: JsonObject) -> dict[str, str]:
    return {
        "the model": as_text(body.get("model")),
        **{f"message {number}": masked_text(text) for number, text in enumerate(instructions(body), 1)},
        **{f"the output of {call}": NOISE.sub("…", text) for call, text in _outputs(body).items()},
    }


def _outputs(body: JsonObject) -> dict[str, str]:
    outputs: dict[str, str] = {}
    for item in input_items(body):
        if item.get("type") in OUTPUT_TYPES:
            call = as_text(item.get("call_id"))
            outputs[call] = outputs.get(call, "") + masked_text(text_of(item))
    return outputs


def _excerpt(text: str, start: int) -> str:
    return to_json("…" * bool(start) + text[start : start + SHOWN] + "…" * (len(text) > start + SHOWN))
