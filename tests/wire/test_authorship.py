import pytest

from threadtap.lab.delegator import PROMPT
from threadtap.wire.authorship import is_typed_by_user
from threadtap.wire.items import input_items, message, notification, text_of
from threadtap.wire.phrases import MARKS, PART_KINDS
from threadtap.wire.placeholders import text_placeholder

NOTICE = "<turn_aborted>\nStopped.\n</turn_aborted>"


@pytest.mark.parametrize("text", ["<Button> is broken", "<div>a</div>", "<skill> tags confuse me", "# Plan", "Hi"])
def test_a_prompt_may_start_with_anything(text):
    assert is_typed_by_user(message("user", text))
    assert not is_typed_by_user(message("developer", text))


@pytest.mark.parametrize(
    "text",
    [
        NOTICE,
        text_placeholder(NOTICE, "0123abcd"),
        '<hook_prompt hook_run_id="1">Go on.</hook_prompt>',
        text_of(notification("/root/a", "shutdown")),
        "Message Type: MESSAGE\nTask name: /root\nSender: /root/a\nPayload:\nhello",
    ],
)
def test_a_notice_is_known_by_its_opening(text):
    assert not is_typed_by_user(message("user", text))


@pytest.mark.parametrize(
    ("kind", "text", "typed"),
    [("user.text", NOTICE, True), ("new.notice", "Hi", False), ("unknown", "Hi", True), ("unknown", NOTICE, False)],
)
def test_codexs_own_mark_decides(kind, text, typed):
    assert is_typed_by_user(message("user", text) | {MARKS: {PART_KINDS: [kind]}}) == typed


def test_only_the_prompt_is_typed_in_real_traffic(real_traffic):
    history = input_items(real_traffic("v1-lite").exchanges[-1].client.request.body)
    assert [text_of(item) for item in history if is_typed_by_user(item)] == [PROMPT]
