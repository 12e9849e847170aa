"""What stands for a hidden thing. Equal things get equal masks, under a key that is never written anywhere."""

import hashlib
import re
import secrets
import uuid

from threadtap.analysis.tokens import IN_TEXT
from threadtap.redaction.vocabulary import ID_PREFIX
from threadtap.wire.metadata import UUID
from threadtap.wire.placeholders import TEXT_PLACEHOLDER, text_placeholder, token_placeholder

HIDDEN = "hidden_"
SECRET = "[redacted secret]"
_WORD_START = r"(?P<label>)(?:(?<![\w-])|(?<=\\[nrt]))"  # also after an escape in a JSON string
_SECRET_NAME = r"(?:key|secret|token|passw(?:or)?d|credentials?|cookie|authorization|account[-_]id)"
# The group `label` is what announces a secret, and stays.
SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(?P<label>)-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,30}PRIVATE KEY-----|\Z)",
        _WORD_START + r"(?:[sr]k[-_]|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|hf_|AIza|A[KS]IA)[\w-]{16,}",
        _WORD_START + r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"(?i)(?P<label>(?:bearer|basic) )(?=[a-z]*[0-9_=-])[\w.+/=~-]{12,}",
        r"(?P<label>://)[^\s/@]{1,300}(?=@)",
        rf"(?i)(?P<label>{_SECRET_NAME}\\?[\"']? ?[=:] ?\\?[\"']?)(?!\[redacted|bearer )[^\s\"'\\,;&()]{{6,}}",
    )
]
# A token in another format, or a piece of one. Paths and identifiers seldom mix letter cases and digits for so long.
RUN = re.compile(r"[A-Za-z0-9_+/=-]{32,}")
MIXED = re.compile(r"(?=.*?[a-z][A-Z])(?=.*?[A-Za-z][0-9])(?=.*?[0-9][A-Za-z])|[0-9a-f]{48,}")


class Masks:
    def __init__(self, seed: str | None = None) -> None:
        """Masks of the same `seed` agree. Without one they agree with no others."""
        self._key = secrets.token_bytes(32) if seed is None else hashlib.sha256(seed.encode(errors="replace")).digest()

    def fingerprint(self, text: str, digits: int = 12) -> str:
        return hashlib.blake2b(text.encode(errors="replace"), key=self._key).hexdigest()[:digits]

    def pseudonym(self, name: str) -> str:
        if UUID.fullmatch(name):
            return str(uuid.UUID(self.fingerprint(name, 32)))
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
        pieces, start = [], 0
        for found in IN_TEXT.finditer(text):
            pieces += [self._without_secrets(text[start : found.start()]), self.token(found[0])]
            start = found.end()
        return "".join([*pieces, self._without_secrets(text[start:])])

    def _without_secrets(self, text: str) -> str:
        for pattern in SECRETS:
            text = pattern.sub(rf"\g<label>{SECRET}", text)
        text = RUN.sub(lambda run: self.token(run[0]) if MIXED.match(run[0]) else run[0], text)
        return UUID.sub(lambda found: self.pseudonym(found[0]), text)
