"""What the search index holds of a value, and how a query is put to it."""

import re
import string
from collections.abc import Iterator

from threadtap.wire.items import looks_opaque
from threadtap.wire.jsondata import embedded_object
from threadtap.wire.phrases import MARKS

UNSEARCHED_KEYS = frozenset(("id", "type", "role", "status", MARKS))
PIECE_LENGTH = 4096
TOKEN_SIGN = "[token]"
SHORTEST_TOKEN = 65  # a SHA-256 in hex stays searchable; a Fernet token has 100 characters or more
TOKEN = re.compile(
    rf"(?<=;base64,)[\w+/=]+|\bpv_[\w+/=.:~-]{{8,}}|\bgAAAAA[\w=-]{{8,}}|(?<![\w+=-])[\w+=-]{{{SHORTEST_TOKEN},}}", re.A
)
TOKEN_HINTS = (";base64,", "pv_", "gAAAAA")
TOKEN_BYTES_AS_X = bytes(
    ord("x" if chr(byte) in string.ascii_letters + string.digits + "_+=-" else " ") for byte in range(256)
)
# Scripts written without spaces (Thai, Lao, Burmese, Khmer, CJK) and symbols are indexed as overlapping pairs.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7ff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]+"
    "|[^\\w\x00-\x7f]+"
)
NOT_ASCII = re.compile("[^\x00-\x7f][^\x00-\x7f]*")  # spelled so, the engine skips ASCII quickly
TERM = re.compile("[0-9a-z\x80-\U0010ffff]+")  # as SQLite's `ascii` tokenizer reads folded text


def searchable_text(value: object) -> str:
    """The strings in a value, a line apart, with every token masked."""
    text = "\n".join(_strings(value))
    return _masked(text) if len(text) <= PIECE_LENGTH else "\n".join(map(_masked, _pieces(text)))


def _pieces(text: str) -> Iterator[str]:
    """Cut at line ends, which no token spans. One call on megabytes would keep the proxy from the interpreter."""
    start = 0
    while (end := text.find("\n", start + PIECE_LENGTH)) >= 0:
        yield text[start:end]
        start = end + 1
    yield text[start:]


def _masked(text: str) -> str:
    # The pattern takes ten times as long as these scans.
    has_long_run = b"x" * SHORTEST_TOKEN in text.encode().translate(TOKEN_BYTES_AS_X)
    return TOKEN.sub(TOKEN_SIGN, text) if has_long_run or any(map(text.__contains__, TOKEN_HINTS)) else text


def is_sealed(key: object, value: object) -> bool:
    return key == "encrypted_content" and isinstance(value, str) and looks_opaque(value)


def index_text(text: str) -> str:
    folded = text.casefold()
    return folded if folded.isascii() else NOT_ASCII.sub(lambda run: UNSPACED.sub(_pairs, run[0]), folded)


def _pairs(run: re.Match[str]) -> str:
    """Each character starts a term, so a query of one character is a prefix like any other."""
    return f" {' '.join(map(str.__add__, run[0], run[0][1:] + ' '))} "


def index_query(query: str) -> str:
    """Candidates for `contains`. A term has no ASCII punctuation, so it cannot be query syntax."""
    return " ".join(f'"{term}"*' for term in dict.fromkeys(TERM.findall(index_text(query))))


def contains(text: str, query: str) -> bool:
    folded = text.casefold()
    return all(word in folded for word in query.casefold().split())


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        # Escapes in a call's arguments would hide Chinese, and glue `\n` to the next word.
        if value.startswith("{") and "\\" in value and (arguments := embedded_object(value)):
            yield from _strings(arguments)
        elif value:
            yield value
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member)
    elif isinstance(value, dict):
        for key, member in value.items():
            if member and key not in UNSEARCHED_KEYS and not is_sealed(key, member):
                yield from _strings(member)
