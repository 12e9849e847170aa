"""A provider's error, and what Codex should do about it."""

import re
from enum import StrEnum

from threadtap.errors import ThreadtapError
from threadtap.wire.jsondata import JsonObject, as_object, as_text, embedded_object, to_json

# Few providers share OpenAI's code. These are also the words of llama.cpp, vLLM, OpenRouter, Anthropic and Gemini.
OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (?:context|model) length|prompt (?:is )?too long"
    r"|exceed\w* (?:\w+ ){0,3}context[ _](?:size|window|length)|context (?:size|window|length) (?:\w+ ){0,2}exceeded"
    r"|input token count .{0,40}exceeds",
    re.I,
)
PASSING_STATUSES = (408, 409, 429)
LONGEST_ERROR = 64 << 10  # an error may quote the whole request


class Code(StrEnum):
    """Codex acts on the code of a failed response. It never sees the provider's status: on a 401 it would renew the
    parent's login, and it would take a 429 for the parent's own limit."""

    OVERFLOW = "context_length_exceeded"
    REFUSED = "invalid_prompt"  # Codex gives up at once, and shows the message
    PASSING = "threadtap_provider_failed"  # as for any code that it does not know, Codex tries a few times more


class ProviderError(ThreadtapError):
    """Its text follows the provider's name in a sentence."""

    def __init__(self, text: str, code: Code = Code.PASSING) -> None:
        super().__init__(text)
        self.code = code


def refusal(status: int, data: bytes) -> ProviderError:
    """For a reply whose status is not 200."""
    document = embedded_object(data.strip().strip(b"[]"))  # Gemini sends a list of one
    said = _message_in(document) if document else data.decode(errors="replace")
    return _error(f"answered HTTP {status}", said, to_json(document), status)


def failure_in(event: JsonObject) -> ProviderError:
    """For an error in mid-stream. Its code is often the status that it would have had."""
    code = as_object(event.get("error")).get("code")
    return _error("failed in mid-reply", _message_in(event), to_json(event), code if type(code) is int else 500)


def _error(what: str, said: str, document: str, status: int) -> ProviderError:
    text = f"{what}: {' '.join(said.split())}".removesuffix(": ")
    if status != 429 and OVERFLOW.search(said[:LONGEST_ERROR] + document[:LONGEST_ERROR]):
        return ProviderError(text, Code.OVERFLOW)
    return ProviderError(text, Code.PASSING if status in PASSING_STATUSES or status >= 500 else Code.REFUSED)


def _message_in(document: JsonObject) -> str:
    error = as_object(document.get("error")) or document
    said = as_text(error.get("message") or error.get("error") or error.get("detail")) or to_json(document)
    # OpenRouter keeps the words of the provider behind it apart.
    return f"{said} {as_text(as_object(error.get('metadata')).get('raw'))}"
