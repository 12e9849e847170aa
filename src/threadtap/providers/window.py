"""A routed thread and its context window: how full that is, whether the server kept to it, and what outlasts it."""

import re

from threadtap.providers.conversation import Lowered
from threadtap.providers.failures import Code, ProviderError
from threadtap.text import clipped
from threadtap.wire.items import read_mail, text_of
from threadtap.wire.jsondata import JsonObject, to_json
from threadtap.wire.phrases import SUMMARY, TASK_KINDS
from threadtap.wire.routed_items import SUMMARY_MARK, summary_in
from threadtap.wire.usage import BYTES_PER_TOKEN, Tokens

IMAGE_TOKENS = 1000
TASKS_SHARE = 8  # after a compaction, its tasks may take up an eighth of the window
TASKS_MARK = "\n\nWhat this agent was asked to do, word for word:\n"

# A tokenizer needs about a token for each word and each run of punctuation. OpenAI's o200k, which is among the
# thriftiest, needs 0.98 to 1.8 tokens for each such piece of prose, code, JSON and paths.
PIECE = re.compile(r"\w{1,12}|[^\w\s]+")
FAR_FEWER, FEWER = 0.7, 0.95  # of the pieces that were sent
LEAST_CHARACTERS_PER_TOKEN = 4  # with fewer, a count is not far too low, which spares counting the pieces
WINDOW_STEP, NEAR = 1024, 8  # a window is a multiple of the first, and a server cuts to within the second of it
SMALLEST_PROMPT, SMALLEST_WINDOW = 512, 2048


def estimated_tokens(lowered: Lowered, body: JsonObject, output: list[JsonObject]) -> int:
    parts = [part for message in lowered.conversation.messages for part in message.parts]
    images = [len(part.url) for part in parts if not isinstance(part, str)]
    size = len(to_json([body, output]).encode()) - sum(images)
    return size // BYTES_PER_TOKEN + len(images) * IMAGE_TOKENS


def check_prompt_was_whole(lowered: Lowered, tokens: Tokens) -> None:
    """Ollama drops the start of a prompt that is too long for it, and only its count shows that.

    Tokenizers differ, so the count must be far below what was sent. One that is just the size of a window needs less.
    Ollama first drops whole messages, and then cuts to its window. So a count that is below both the instructions and
    any window is no sign of a cut: it is a stand-in, or leaves out a cache.
    """
    count, window = tokens.input, lowered.route.context_window
    if count < SMALLEST_PROMPT or tokens.cached == count:
        return
    texts = _texts_in_every_prompt(lowered)
    is_a_window = (count + NEAR) % WINDOW_STEP <= 2 * NEAR
    if not is_a_window and count * LEAST_CHARACTERS_PER_TOKEN > sum(map(len, texts)):
        return
    if not is_a_window and count < min(SMALLEST_WINDOW, _pieces([lowered.system])):
        return
    sent = _pieces(texts)
    if count < sent * (FEWER if is_a_window else FAR_FEWER):
        raise ProviderError(
            f"counted {count:,} tokens of about {sent:,}, so it dropped the start of the prompt",
            Code.REFUSED,  # for an overflow, Codex would show words of its own
            f"Give the server a window of {window} tokens, or set the route's context_window to its own.",
        )


def _texts_in_every_prompt(lowered: Lowered) -> list[str]:
    """A server may leave out reasoning, and write the tools in its own way."""
    texts = [*lowered.conversation.system, *(function["description"] for function in lowered.functions)]
    for message in lowered.conversation.messages:
        texts += [part for part in message.parts if isinstance(part, str)]
        for call in message.calls:
            texts += [call.arguments, call.output]
    return texts


def _pieces(texts: list[str]) -> int:
    return sum(PIECE.subn("", text)[1] for text in texts)


def tasks_to_keep(items: list[JsonObject], window: int) -> str:
    """What to add to a summary of Codex's history `items`.

    Compaction keeps what the user said, but mostly drops a V2 child's tasks, and a small model's summary may too.
    """
    tasks: list[str] = []
    for item in items:
        if item.get("type") == "agent_message" and (mail := read_mail(item)) and mail.kind in TASK_KINDS:
            tasks.append(mail.payload.strip())
    summaries = [summary_in(item) or text_of(item) for item in items if item.get("role") in ("user", None)]
    latest = next((text for text in reversed(summaries) if text.startswith((SUMMARY_MARK, SUMMARY))), "")
    earlier = latest.rpartition(TASKS_MARK)[2] if TASKS_MARK in latest else ""
    kept = "\n\n".join(filter(None, [earlier, *(task for task in tasks if task not in earlier)]))
    return TASKS_MARK + clipped(kept, window * BYTES_PER_TOKEN // TASKS_SHARE) if kept else ""
