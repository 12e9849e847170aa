"""Tokens on a terminal."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from threadtap.analysis.agents import SHORT_ID
from threadtap.analysis.tokens import Place
from threadtap.cli.views.lines import Line, table
from threadtap.wire.token import Token

HEADS = ("FINGERPRINT", "POSITION", "ISSUED", ">BYTES", ">CIPHER", ">PLAIN", "EXCHANGE", "IN")


def token_lines(given: Iterable[Token], found: Iterable[tuple[Token, Place]]) -> Iterator[Line]:
    for index, token in enumerate(token for token in given if not token.why_not_fernet):
        yield from [[]] if index else []
        for name, value in token.as_json().items():
            if value is not None:
                yield [(f"{name:<21}", "dim"), str(value)]
    rows: defaultdict[str, list[Line]] = defaultdict(list)
    for token, place in found:
        same = rows[token.fingerprint]
        same.append(_row(token, place, is_first=not same))
    if rows:
        yield from table(HEADS, [row for same in rows.values() for row in same])


def _row(token: Token, place: Place, is_first: bool) -> Line:
    where = [place.exchange[:SHORT_ID], place.holder]
    position = (place.position, "magenta" if place.position == "agent_message" else "")
    if not is_first:
        return [("  the same", "dim"), position, "", "", "", "", *where]
    if token.plaintext_bytes is None:
        where[-1] += f" ({token.characters} characters; {token.why_not_fernet})"
        return [token.fingerprint, position, "not Fernet", "", "", "", *where]
    least, most = token.plaintext_bytes
    sizes = [str(token.decoded_bytes), str(token.ciphertext_bytes), f"{least}-{most}"]
    return [token.fingerprint, position, token.issued_at or str(token.timestamp), *sizes, *where]
