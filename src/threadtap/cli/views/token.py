"""The `token` command's input and output."""

import io
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from threadtap.analysis.headlines import SHORT_ID
from threadtap.cli.views.lines import Line, table
from threadtap.sources import NUMBERED
from threadtap.store.database import Store
from threadtap.wire.items import looks_opaque
from threadtap.wire.jsondata import JsonObject
from threadtap.wire.limits import MIB
from threadtap.wire.placeholders import token_structure
from threadtap.wire.token import Token

MAX_TOKEN_FILE_BYTES = 16 * MIB
PASTED_WITH = "\"'`, \t\r\n"
ONE_WORD = re.compile(r"[^\s{<\ufffd]+")


def given_tokens(names: Sequence[str]) -> tuple[list[Token], list[str]]:
    """The arguments that are tokens or files of tokens, and those that name captures."""
    texts, captures = [], []
    for name in names:
        numbered = NUMBERED.fullmatch(name)
        if name == "-" or os.path.isfile(name):  # noqa: PTH113 (Path raises on a name as long as a token)
            words = _words_in(name)
        else:
            words = [] if _is_source(numbered[1] if numbered else name) else [name.strip(PASTED_WITH)]
        texts += words
        captures += [] if words else [name]
    return [token_structure(text) for text in texts], captures


def _is_source(name: str) -> bool:
    with Store.open() as store:
        return name == "-" or os.path.exists(name) or bool(name and store.resolve(name))  # noqa: PTH110


def _words_in(name: str) -> list[str]:
    """The tokens in a file that holds nothing else."""
    if name == "-":
        data = sys.stdin.buffer.read()
        sys.stdin = io.TextIOWrapper(io.BytesIO(data))  # it may be a capture, which is read next
    else:
        with Path(name).open("rb") as stream:
            data = stream.read(MAX_TOKEN_FILE_BYTES + 1)
    if len(data) > MAX_TOKEN_FILE_BYTES:
        return []
    words = [word.strip(PASTED_WITH) for word in data.decode("utf-8-sig", errors="replace").split()]
    is_one_word = len(words) == 1 and ONE_WORD.fullmatch(words[0])
    return words if is_one_word or all(map(looks_opaque, words)) else []


def token_lines(records: Sequence[JsonObject]) -> Iterator[Line]:
    for index, record in enumerate(record for record in records if not record["exchange"]):
        yield from [[]] if index else []
        for name, value in record.items():
            if value is not None:
                yield [(f"{name:<21}", "dim"), str(value)]
    same: defaultdict[str, list[JsonObject]] = defaultdict(list)
    for record in (record for record in records if record["exchange"]):
        same[record["fingerprint"]].append(record)
    heads = ("FINGERPRINT", "POSITION", "ISSUED", ">BYTES", ">CIPHER", ">PLAIN", "EXCHANGE", "IN")
    rows = [_row(record, is_first=record is places[0]) for places in same.values() for record in places]
    yield from table(heads, rows) if rows else ()


def _row(record: JsonObject, is_first: bool) -> Line:
    place = [record["exchange"][:SHORT_ID], record["holder"]]
    position = (record["position"], "magenta" if record["position"] == "agent_message" else "")
    if not is_first:
        return [("  the same", "dim"), position, "", "", "", "", *place]
    if record["why_not_fernet"]:
        place[-1] += f" ({record['characters']} characters; {record['why_not_fernet']})"
        return [record["fingerprint"], position, "not Fernet", "", "", "", *place]
    sizes = [str(record["decoded_bytes"]), str(record["ciphertext_bytes"])]
    plain = f"{record['plaintext_bytes_min']}-{record['plaintext_bytes_max']}"
    return [record["fingerprint"], position, record["issued_at"] or str(record["timestamp"]), *sizes, plain, *place]
