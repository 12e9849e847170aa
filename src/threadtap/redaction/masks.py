"""What stands for a hidden thing. Equal things get equal masks, under a key that is never written anywhere."""

import hashlib
import re
import secrets
import uuid
from bisect import bisect_right

from threadtap.analysis.tokens import IN_TEXT
from threadtap.redaction.found_secrets import FoundSecrets
from threadtap.redaction.vocabulary import ID_PREFIX
from threadtap.text import merged_spans
from threadtap.translate.bridge.steps import Purpose, read_step
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.metadata import UUID
from threadtap.wire.placeholders import (
    SECRET_PLACEHOLDER,
    TEXT_PLACEHOLDER,
    data_placeholder,
    text_placeholder,
    token_placeholder,
)
from threadtap.wire.secret_search import spans_of

# A key, a hash, or a token in another format. Paths and identifiers seldom mix letter cases and digits for so long.
RUN = re.compile(r"[A-Za-z0-9_+/=-]{32,}")
MIXED = re.compile(r"(?=.*?[a-z][A-Z])(?=.*?[A-Za-z][0-9])(?=.*?[0-9][A-Za-z])|[0-9a-f]{48,}")
ENCODED_FILE = re.compile(r";base64,([A-Za-z0-9+/=]+)")  # in a `data:` URL, such as an image's


class Masks:
    def __init__(self, seed: str | None = None, found: FoundSecrets | None = None) -> None:
        """Masks of the same `seed` agree. Without one they agree with no others."""
        self._key = secrets.token_bytes(32) if seed is None else hashlib.sha256(seed.encode(errors="replace")).digest()
        # A UUID cannot be guessed, so all seeds can agree on its pseudonym. A fork then still names its origin.
        self._uuid_key = self._key if seed is None else b""
        self._found = found or FoundSecrets()
        self.masked_secrets: set[str] = set()

    def fingerprint(self, text: str, digits: int = 12) -> str:
        return _digest(text, self._key)[:digits]

    def pseudonym(self, name: str) -> str:
        if UUID.fullmatch(name):
            return str(uuid.UUID(_digest(name, self._uuid_key)[:32]))
        step = read_step(name)
        if step and step.purpose in (Purpose.CLOSE, Purpose.RESUME):  # else they would read as interrupts
            return f"{PROXY_CALL}{self.fingerprint(name, 16)}_{step.purpose.value}"
        if prefix := ID_PREFIX.match(name):
            return prefix[0] + self.fingerprint(name, 16)
        return f"name_{self.fingerprint(name, 10)}" if name else ""

    def word(self, word: str) -> str:
        """An MCP tool stays known as one."""
        prefix = "mcp__" if word.startswith("mcp__") else ""
        return f"{prefix}hidden_{self.fingerprint(word, 8)}"

    def token(self, token: str) -> str:
        return token_placeholder(token, self.fingerprint(token))

    def text(self, text: str) -> str:
        """Its length and fingerprint, then the structure of each token in it."""
        tokens = dict.fromkeys(found[0] for found in IN_TEXT.finditer(ENCODED_FILE.sub("", text)))
        return " ".join([text_placeholder(text, self.fingerprint(text)), *map(self.token, tokens)])

    def readable(self, text: str) -> str:
        """The text without its tokens, ids, encoded files and recognisable secrets."""
        if TEXT_PLACEHOLDER.match(text):
            return self.text(text)
        text = ENCODED_FILE.sub(lambda found: f";base64,{self._data(found[1])}", text)
        tokens = [found.span() for found in IN_TEXT.finditer(text)]
        found = [each for each in self._found.within(text) if not _is_in(each.start, tokens)]
        secret_at = {each.start: each.secret for each in reversed(found)}
        pieces, position = [], 0
        for start, end in merged_spans([*spans_of(found), *tokens]):
            pieces.append(self._without_ids(text[position:start]))
            if IN_TEXT.fullmatch(text, start, end):
                pieces.append(self.token(text[start:end]))
            else:
                pieces.append(SECRET_PLACEHOLDER)
                self.masked_secrets.add(secret_at.get(start, text[start:end]))
            position = end
        return "".join([*pieces, self._without_ids(text[position:])])

    def _data(self, data: str) -> str:
        return data_placeholder(data, self.fingerprint(data))

    def _without_ids(self, text: str) -> str:
        text = RUN.sub(lambda run: self._data(run[0]) if MIXED.match(run[0]) else run[0], text)
        return UUID.sub(lambda found: self.pseudonym(found[0]), text)


def _digest(text: str, key: bytes) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), key=key).hexdigest()


def _is_in(position: int, ordered: list[tuple[int, int]]) -> bool:
    index = bisect_right(ordered, position, key=lambda span: span[0])
    return index > 0 and position < ordered[index - 1][1]


def stored_pseudonym(id: str) -> str:
    """Of one of Codex's ids, as a proxy with `--keep redacted` stores it in any session."""
    return Masks(seed="").pseudonym(id)
