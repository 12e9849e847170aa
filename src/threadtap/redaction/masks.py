"""What stands for a hidden thing. Equal things get equal masks, under a key that is never written anywhere."""

import hashlib
import re
import secrets
import uuid
from bisect import bisect_right
from collections.abc import Iterator

from threadtap.analysis.tokens import IN_TEXT
from threadtap.redaction.secret_patterns import LETTER_AND_DIGIT, SECRET, Span, find_secrets
from threadtap.redaction.vocabulary import ID_PREFIX
from threadtap.text import merged_spans
from threadtap.translate.bridge.steps import Purpose, read_step
from threadtap.wire.agent_calls import PROXY_CALL
from threadtap.wire.metadata import UUID
from threadtap.wire.placeholders import TEXT_PLACEHOLDER, text_placeholder, token_placeholder

HIDDEN = "hidden_"
# A token in another format, or a piece of one. Paths and identifiers seldom mix letter cases and digits for so long.
RUN = re.compile(r"[A-Za-z0-9_+/=-]{32,}")
MIXED = re.compile(r"(?=.*?[a-z][A-Z])(?=.*?[A-Za-z][0-9])(?=.*?[0-9][A-Za-z])|[0-9a-f]{48,}")
WORD = re.compile(r"[A-Za-z0-9]{4,}")
SHORTEST_REPEATED, MOST_WITH_ONE_WORD = 8, 8


class Masks:
    def __init__(self, seed: str | None = None) -> None:
        """Masks of the same `seed` agree. Without one they agree with no others."""
        self._key = secrets.token_bytes(32) if seed is None else hashlib.sha256(seed.encode(errors="replace")).digest()
        # A UUID cannot be guessed, so all seeds can agree on its pseudonym. A fork then still names its origin.
        self._uuid_key = self._key if seed is None else b""
        self.found_secrets: set[str] = set()
        self._repeated: dict[str, list[str]] = {}  # the secrets to mask wherever they stand, by their longest word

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
        return name and f"name_{self.fingerprint(name, 10)}"

    def word(self, word: str) -> str:
        """An MCP tool stays known as one."""
        return f"{'mcp__' * word.startswith('mcp__')}{HIDDEN}{self.fingerprint(word, 8)}"

    def token(self, token: str) -> str:
        return token_placeholder(token, self.fingerprint(token))

    def text(self, text: str) -> str:
        """Its length and fingerprint, then the structure of each token in it."""
        tokens = dict.fromkeys(found[0] for found in IN_TEXT.finditer(text))
        return " ".join([text_placeholder(text, self.fingerprint(text)), *map(self.token, tokens)])

    def readable(self, text: str) -> str:
        """The text without its tokens, ids and recognisable secrets."""
        if TEXT_PLACEHOLDER.match(text):
            return self.text(text)
        tokens = [found.span() for found in IN_TEXT.finditer(text)]
        found = [span for span in (*find_secrets(text), *self._repeats(text)) if not _starts_in(span, tokens)]
        pieces, position = [], 0
        for start, end in merged_spans([*found, *tokens]):
            pieces += [self._without_ids(text[position:start]), self._mask(text[start:end])]
            position = end
        return "".join([*pieces, self._without_ids(text[position:])])

    def learn_secrets(self) -> bool:
        """From now on, those found so far are also masked where nothing announces them. False if there are none.

        A plain word is left out, since a pattern may have mistaken it, and its other uses would all be lost.
        """
        for secret in sorted(self.found_secrets):
            if len(secret) >= SHORTEST_REPEATED and LETTER_AND_DIGIT.match(secret) and (words := WORD.findall(secret)):
                alike = self._repeated.setdefault(max(words, key=len), [])
                alike += [secret] * (len(alike) < MOST_WITH_ONE_WORD)
        return bool(self._repeated)

    def _repeats(self, text: str) -> Iterator[Span]:
        """Looks up each word, so the time does not grow with the number of secrets."""
        for word in WORD.finditer(text) if self._repeated else ():
            # In a JSON string, a line's first word follows the `n` of `\n`.
            for known in (word[0], word[0][1:]):
                for secret in self._repeated.get(known, ()):
                    start = word.end() - len(known) - secret.index(known)
                    if start >= 0 and text.startswith(secret, start):
                        yield start, start + len(secret)

    def _mask(self, hidden: str) -> str:
        if IN_TEXT.fullmatch(hidden):
            return self.token(hidden)
        self.found_secrets.add(hidden)
        return SECRET

    def _without_ids(self, text: str) -> str:
        text = RUN.sub(lambda run: self.token(run[0]) if MIXED.match(run[0]) else run[0], text)
        return UUID.sub(lambda found: self.pseudonym(found[0]), text)


def _digest(text: str, key: bytes) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), key=key).hexdigest()


def _starts_in(span: Span, ordered: list[Span]) -> bool:
    index = bisect_right(ordered, span[0], key=lambda other: other[0])
    return index > 0 and span[0] < ordered[index - 1][1]
