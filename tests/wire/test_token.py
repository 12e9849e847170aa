import base64

import pytest
from cryptography.fernet import Fernet
from hypothesis import given
from hypothesis import strategies as st

from threadtap.wire.items import looks_opaque
from threadtap.wire.phrases import OPENINGS
from threadtap.wire.placeholders import (
    MENTIONS,
    opens_with,
    read_redacted_text,
    text_placeholder,
    token_placeholder,
    token_structure,
)
from threadtap.wire.token import NotFernetError, read_any_token, read_fernet

FERNET = Fernet(Fernet.generate_key())
TOKEN = FERNET.encrypt_at_time(b"x" * 130, 1785393220).decode()


def encoded(data):
    return base64.urlsafe_b64encode(data).decode()


@given(st.binary(max_size=600), st.integers(0, 2**64 - 1))
def test_agrees_with_cryptography(plaintext, when):
    text = FERNET.encrypt_at_time(plaintext, when).decode()
    token = read_fernet(text)
    least, most = token.plaintext_bytes
    assert token.timestamp == FERNET.extract_timestamp(text) == when
    assert token.decoded_bytes == len(base64.urlsafe_b64decode(text))
    assert least <= len(plaintext) <= most == least + 15
    assert (token.issued_at is None) == (when >= 253_402_300_800)


def test_the_sizes_of_a_recorded_token():
    fields = read_fernet(TOKEN).as_json()
    assert (fields["version"], fields["timestamp"], fields["issued_at"]) == (128, 1785393220, "2026-07-30T06:33:40Z")
    assert (fields["decoded_bytes"], fields["ciphertext_bytes"]) == (201, 144)
    assert (fields["plaintext_bytes_min"], fields["plaintext_bytes_max"]) == (128, 143)


def test_the_fingerprint_ignores_padding_and_nothing_else():
    padded = FERNET.encrypt(b"").decode()
    assert padded.endswith("=")
    assert read_fernet(padded).fingerprint == read_fernet(padded.rstrip("=")).fingerprint
    assert read_fernet(padded).fingerprint != read_fernet(FERNET.encrypt(b"").decode()).fingerprint


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "empty"),
        ("==", "empty"),
        ("hello world", "character 6, ' ',"),
        (TOKEN[:50] + "+" + TOKEN[51:], "character 51, '\\+'"),
        (TOKEN[:50] + "=" + TOKEN[51:], "character 51"),
        ("gAAA\udc80", r"character 5, '\\udc80'"),
        (TOKEN[:101], "cut off"),
        (TOKEN + "=", "more '='"),
        (encoded(b"\x81" + bytes(72)), "0x81, not 0x80"),
        (encoded(b"\x80" + bytes(56)), "57 bytes"),
        (encoded(b"\x80" + bytes(73)), "17 bytes of ciphertext"),
    ],
)
def test_says_why_a_string_is_not_fernet(text, reason):
    with pytest.raises(NotFernetError, match=reason):
        read_fernet(text)


@given(st.integers(0, len(TOKEN)), st.integers(0, 40), st.text(max_size=4))
def test_a_damaged_token_gets_a_structure_or_a_reason(start, length, patch):
    token = read_any_token(TOKEN[:start] + patch + TOKEN[start + length :])
    assert bool(token.why_not_fernet) != bool(token.decoded_bytes)
    assert TOKEN[-30:] not in token.summary() + token.why_not_fernet


@pytest.mark.parametrize("token", [TOKEN, "pv_" + "a1" * 30])
def test_a_placeholder_keeps_the_structure_and_still_counts_as_a_token(token):
    placeholder = token_placeholder(token, "0123abcd")
    again = token_placeholder(placeholder, "0123abcd")
    real, kept = read_any_token(token).as_json(), token_structure(placeholder).as_json()
    assert {name for name in real if real[name] != kept[name]} <= {"fingerprint", "why_not_fernet"}
    assert kept["fingerprint"] == "0123abcd"
    assert looks_opaque(placeholder)
    assert again == placeholder


@given(st.sampled_from(("", *OPENINGS)), st.lists(st.sampled_from(MENTIONS) | st.text(max_size=9), max_size=4))
def test_a_text_placeholder_reads_like_its_text(opening, pieces):
    text = opening + " ".join(pieces)
    placeholder = text_placeholder(text, "0123abcd")
    assert read_redacted_text(placeholder).characters == len(text)
    assert [phrase in placeholder for phrase in MENTIONS] == [phrase in text for phrase in MENTIONS]
    assert [opens_with(placeholder, each) for each in OPENINGS] == [opens_with(text, each) for each in OPENINGS]
    assert text_placeholder(placeholder, "0123abcd") == placeholder
    assert not looks_opaque(placeholder)
