import base64
import itertools
import json
import random
import re
from dataclasses import replace

import pytest
from cryptography.fernet import Fernet
from hypothesis import given, settings
from hypothesis import strategies as st

from support.proxy import stored
from threadtap.analysis.classify import classify_all
from threadtap.analysis.tokens import find_tokens
from threadtap.analysis.tree import build_tree
from threadtap.export import Format
from threadtap.export.documents import render
from threadtap.lab.delegator import ANSWER, PROMPT, TASK
from threadtap.lab.demo import rehearse
from threadtap.proxy.recorder import keeping
from threadtap.redaction import redact, redact_for_export
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.exchange_json import exchange_from_json, exchange_to_json
from threadtap.wire.items import message
from threadtap.wire.jsondata import embedded_object
from threadtap.wire.placeholders import original_length

CANARY, NUMBER = "qzcanaryqz", 918273645
FIXED = ("transport", "mode", "origin")  # threadtap's own words


@pytest.fixture(scope="session")
def translated(codex_binary):
    return rehearse(codex_binary, "gpt-5.6-sol", "v1").exchanges


def planted(value, spoil, chosen):
    """Each string, key and object is a position, also inside JSON strings."""
    if isinstance(value, list):
        return [planted(member, spoil, chosen) for member in value]
    if isinstance(value, dict):
        fields = {spoil(key) if chosen() else key: planted(member, spoil, chosen) for key, member in value.items()}
        return fields | ({spoil("new"): spoil(""), "count": NUMBER, "text": NUMBER} if chosen() else {})
    if not isinstance(value, str):
        return value
    if chosen():
        return spoil(value)
    inner = embedded_object(value)
    return json.dumps(planted(inner, spoil, chosen)) if inner else value


def with_canaries(exchange, spoil, chosen):
    encoded = json.loads(json.dumps(exchange_to_json(exchange)))
    sides = [encoded[name][part] for name in ("client", "rewritten") if encoded[name] for part in ("request", "reply")]
    for holder in (encoded, *sides):
        for name in holder.keys() - {*FIXED, "client", "rewritten"}:
            holder[name] = planted(holder[name], spoil, chosen)
    return exchange_from_json(encoded)


def exported(exchanges, include=None, forms=Format):
    return "".join(piece for form in forms for piece in render(redact(exchanges, include), form, include))


SPOILERS = [
    lambda text: CANARY,
    lambda text: text + CANARY,
    lambda text: CANARY + text,
    lambda text: f"{text}-{CANARY}",
    lambda text: f"{text}/{CANARY}?{CANARY}={CANARY}",
    lambda text: text[: len(text) // 2] + CANARY + text[len(text) // 2 :],
    lambda text: re.sub(r"/root|NEW_TASK|completed|fp=", rf"\g<0>{CANARY}", text),
    lambda text: f"[redacted text: 5 chars, fp=aaaaaaaa; opens {CANARY}; mentions {CANARY}]",
]


@pytest.mark.parametrize("spoil", SPOILERS, ids=range(len(SPOILERS)))
def test_a_canary_in_every_position_reaches_no_export(real_traffic, translated, spoil):
    """Seven rounds choose each position once, and leave the keys above most of them known."""
    exchanges = [*real_traffic("v2-lite").exchanges, *real_traffic("v1-standard", True).exchanges, *translated]
    for offset in range(7):
        turns = itertools.cycle(index == offset for index in range(7))
        spoiled = [with_canaries(exchange, spoil, turns.__next__) for exchange in exchanges]
        document = exported(spoiled)
        assert CANARY not in document.lower()
        assert str(NUMBER) not in document


@settings(max_examples=12)
@given(st.randoms(use_true_random=True), st.sampled_from(SPOILERS), st.sampled_from([0.02, 0.3]))
def test_no_canary_reaches_a_redacted_store(translated, threadtap_home, rng, spoil, share):
    with keeping("redacted") as sink:
        for exchange in translated:
            sink(with_canaries(exchange, spoil, lambda: rng.random() < share))
    with_store = [path.read_bytes() for path in threadtap_home.iterdir()]

    assert stored()
    assert CANARY not in repr(stored()).lower()  # the file itself is compressed
    assert not any(CANARY.encode() in data for data in with_store)


def outline(exchanges):
    return [
        (
            agent.version,
            agent.status,
            agent.model,
            agent.model_calls,
            agent.input_tokens,
            len(agent.children),
            *tuple((event.kind, bool(event.token), bool(event.received_in)) for event in agent.events),
        )
        for root in build_tree(exchanges)
        for agent in root.walk()
    ]


def verdicts(exchanges):
    return [
        (
            side.surface,
            side.layout,
            side.agent,
            side.encrypted_markers,
            side.warnings,
            str(side.child_task),
            *tuple(map(str, side.spawn_calls)),
        )
        for found in classify_all(exchanges)
        for side in (found, found.server)
        if side
    ]


@pytest.mark.parametrize("include", [None, "messages", "text"])
def test_the_structure_survives_once_and_twice(any_traffic, translated, include):
    for exchanges in (any_traffic.exchanges, translated):
        once = redact(exchanges, include)
        for redacted in (once, redact(once, include)):
            assert outline(redacted) == outline(exchanges)
            assert verdicts(redacted) == verdicts(exchanges)


def test_the_allow_list_knows_what_the_tools_of_real_codex_are_called(any_traffic):
    for exchange in redact(any_traffic.exchanges):
        assert not re.search(r'"(name|type|role)": "(mcp__)?hidden_', json.dumps(exchange.client.request.body))


def test_the_bridges_own_scripts_hold_no_secret(translated):
    assert redact_for_export(translated, "text").masked_secrets == 0


def test_tokens_keep_their_structure_and_still_link(real_traffic):
    def structures(exchanges):
        tokens = [token for token, place in find_tokens(exchanges) if place.position == "agent_message"]
        return [(token.timestamp, token.decoded_bytes) for token in tokens], {token.fingerprint for token in tokens}

    exchanges = real_traffic("v2-lite").exchanges
    (real, _), (first, [one]), (_, [another]) = map(structures, (exchanges, redact(exchanges), redact(exchanges)))
    assert first == real
    assert one != another


def test_messages_are_only_those_between_agents(real_traffic, translated):
    for exchanges in (real_traffic("v1-lite").exchanges, translated):
        assert TASK not in exported(exchanges)
        for form in Format:
            document = exported(exchanges, "messages", [form])
            assert TASK in document
            assert ANSWER in document
            assert "read it before sharing" in document
            assert PROMPT not in document
            assert "/tmp" not in document
        assert PROMPT in exported(exchanges, "text")


@pytest.mark.parametrize(("kind", "is_included"), [("thread_spawn", True), ("guardian", False)])
def test_what_codex_tells_a_reviewer_of_its_own_is_no_message(kind, is_included):
    turn = json.dumps({"thread_id": "child", "parent_thread_id": "root", "subagent_kind": kind})
    body = {"input": [message("user", CANARY)], "client_metadata": {"x-codex-turn-metadata": turn}}
    assert (CANARY in exported([Exchange("e", "s", 1, Side(Request(body=body)))], "messages")) == is_included


def holding(text):
    pieces = [{"type": "response.output_text.delta", "delta": text[at : at + 9]} for at in range(0, len(text), 9)]
    call = {"type": "function_call", "name": "shell", "arguments": json.dumps({"cmd": f"echo\n{text}"})}
    done = {"type": "response.function_call_arguments.done", "arguments": json.dumps({"message": text})}
    body = {"input": [message("user", f"use {text} now"), call, {"type": "reasoning", "encrypted_content": text}]}
    torn = "".join(f"data: {json.dumps(piece)}\n" for piece in pieces)
    return Exchange("e", "s", 1, Side(Request(body=body), Reply(200, (), [*pieces, done], torn)))


@pytest.mark.parametrize("include", [None, "messages", "text"])
@pytest.mark.parametrize(
    ("text", "secret"),
    [
        *(
            (token, token)
            for token in [Fernet(b"k" * 42 + b"E=")._encrypt_from_parts(b"x" * 70, 2**31, b"i" * 16).decode()]
        ),
        *(
            (token, token)
            for token in ["pv_Zm9vYmFyQmF6MTIzNDU2Nzg5MFF1eFF1dXg3", "Qk9vbS4xMjM0aB7kXy9PqLm2Zt8RvW4nHs6JdF0c"]
        ),
        *(
            (key, key)
            for key in ["sk-proj-abcdefghijklmnopqrstuvwx", "ghp_abcdefghijklmnopqrstuvwxyz", "AKIAABCDEFGHIJKLMNOP"]
        ),
        ("Authorization: Bearer abcdef0123456789", "abcdef0123456789"),
        ("DB_PASSWORD=correcthorsebattery", "correcthorsebattery"),
        ('{"api_key": "correcthorsebattery"}', "correcthorsebattery"),
        ("postgres://admin:correcthorsebattery@db/x", "correcthorsebattery"),
        ("eyJhbGciOiJub25lIn0.eyJzdWIiOiJhYmMifQ.c2ln", "eyJzdWIiOiJhYmMifQ"),
        ("-----BEGIN PRIVATE KEY-----\ncorrecthorsebattery\n-----END PRIVATE KEY-----", "correcthorsebattery"),
    ],
)
def test_no_piece_of_a_token_or_secret_is_exported(text, secret, include):
    document = exported([holding(text)], include)
    assert [at for at in range(len(secret) - 7) if secret[at : at + 8] in document] == []


def test_ordinary_text_stays_readable():
    text = "Fix src/threadtap/evidence/redaction/exchanges.py, see commit 1d55e71; the key point: 你好"
    exchange = replace(holding(""), client=Side(Request(body={"input": [message("user", text)]})))
    assert redact([exchange], "text")[0].client.request.body["input"] == [message("user", text)]


@pytest.mark.parametrize("include", [None, "text"])
def test_an_image_or_a_hash_is_no_token_and_keeps_its_length(include):
    noise = base64.b64encode(random.Random(0).randbytes(3000)).decode()
    image = {"type": "input_image", "image_url": f"data:image/png;base64,{noise[:99]}gAAAAA{'A' * 40}{noise}"}
    items = [{"type": "message", "role": "user", "content": [image]}, message("user", f"sha512-{noise[:88]} is it")]
    [redacted] = redact([Exchange("e", "s", 1, Side(Request(body={"input": items})))], include)
    exported_items = json.dumps(redacted.client.request.body["input"])
    assert noise[:20] not in exported_items
    assert list(find_tokens([redacted])) == []
    assert original_length(exported_items) == len(json.dumps(items))
