from cryptography.fernet import Fernet

from threadtap.analysis.tokens import TokenFinder, masked
from threadtap.wire.events import response_events
from threadtap.wire.exchange import Exchange, Reply, Request, Side
from threadtap.wire.items import message
from threadtap.wire.jsondata import to_json

STATE, ECHO, QUOTED, REASONING = (Fernet(Fernet.generate_key()).encrypt(b"x").decode() for _ in range(4))
OTHER_FORMAT = "pv_" + "aB3" * 5
LONG_PATH = "/home/someone/projects/a-rather-long-folder-name/main.py"


def spawn(task, **fields):
    arguments = to_json({"task_name": "a", "message": task})
    return {
        "type": "function_call",
        "namespace": "collaboration",
        "name": "spawn_agent",
        "arguments": arguments,
    } | fields


BODY = {
    "client_metadata": {"x-codex-turn-state": ECHO},
    "input": [message("user", f"What is {QUOTED}?"), spawn(OTHER_FORMAT), spawn(LONG_PATH, call_id="call_tt_1")],
}
EVENTS = response_events("resp_1", [{"type": "reasoning", "encrypted_content": REASONING}])


def test_tokens_are_told_apart_by_position():
    reply = Reply(200, (("X-Codex-Turn-State", STATE),), EVENTS)
    found = TokenFinder().find(Exchange("e", "s", 0, Side(Request(body=BODY), reply)))
    assert {each.text: (each.position, each.path) for _, each in found} == {
        ECHO: ("turn_state", '.request.body.client_metadata["x-codex-turn-state"]'),
        QUOTED: ("other", ".request.body.input[0].content[0].text"),
        OTHER_FORMAT: ("agent_message", ".request.body.input[1].arguments"),
        STATE: ("turn_state", '.reply.headers["X-Codex-Turn-State"]'),
        REASONING: ("reasoning", ".reply.events[1].item.encrypted_content"),
    }


def test_masking_leaves_no_token_and_all_else():
    shown = to_json(masked([BODY, EVENTS]))
    assert not [token for token in (ECHO, QUOTED, REASONING, OTHER_FORMAT) if token[-12:] in shown]
    assert LONG_PATH in shown
    assert "What is <Fernet token" in shown
