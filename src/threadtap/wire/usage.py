"""What a server says of a call that it answered: the tokens that it counted, and the model that it used.

Responses, Chat Completions and Anthropic's Messages each have their own names for the counts, and providers add
theirs. They also differ in what a count includes. Here the input always includes the cache's tokens, and the output
those of reasoning, so that the two add up to what the provider bills.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import filterfalse

from threadtap.wire.jsondata import JsonObject, as_object, as_objects, as_text, embedded_object, lookup

LARGEST_COUNT = 1 << 40  # sums of these still fit SQLite's integers
LARGEST_AMOUNT = 1 << 60
TICKS_PER_DOLLAR = 1e10  # xAI's unit
EVENTS_AT_EACH_END = 4
BYTES_PER_TOKEN = 4  # for a guess, where no server has counted

# The places of each count in a `usage` object.
Places = tuple[tuple[str, ...], ...]
INPUT: Places = (("input_tokens",), ("prompt_tokens",))
OUTPUT: Places = (("output_tokens",), ("completion_tokens",))
CACHED: Places = (
    ("input_tokens_details", "cached_tokens"),
    ("prompt_tokens_details", "cached_tokens"),
    ("cached_tokens",),  # Kimi, Together
    ("prompt_cache_hit_tokens",),  # DeepSeek
    ("num_cached_tokens",),  # Mistral
    ("cache_read_input_tokens",),  # Anthropic
)
CACHE_WRITES: Places = (
    ("input_tokens_details", "cache_write_tokens"),
    ("prompt_tokens_details", "cache_write_tokens"),
    ("prompt_tokens_details", "cache_creation_input_tokens"),  # Alibaba
    ("cache_creation_input_tokens",),  # Anthropic
)
REASONING: Places = (
    ("output_tokens_details", "reasoning_tokens"),
    ("completion_tokens_details", "reasoning_tokens"),
    ("reasoning_tokens",),  # SGLang, Together
    ("output_tokens_details", "thinking_tokens"),  # Anthropic
)


@dataclass(frozen=True, slots=True)
class Tokens:
    input: int = 0  # with those read from the cache, and those written to it
    cached: int = 0
    output: int = 0  # with those of reasoning
    reasoning: int = 0
    cache_writes: int = 0
    states_cache: bool = False  # some providers never say what they reused
    stated_cost: float | None = None  # USD, where the provider says what it charged


@dataclass(frozen=True, slots=True)
class Served:
    """Each is empty where the reply does not state it."""

    model: str = ""
    effort: str = ""
    tier: str = ""


def read_tokens(events: Sequence[JsonObject], text: str = "") -> Tokens | None:
    """From a reply in any of the APIs: its events, or the text of one that was not streamed. None if it states none."""
    for event in filterfalse(is_mere_delta, reversed(events or [embedded_object(text)])):
        counts = stated_counts(event)
        if counts and event.get("type") == "message_delta":
            counts = _with_opening_counts(counts, events)
        if counts and (tokens := _tokens(counts)):
            return tokens
    return None


def is_mere_delta(fields: Container[str]) -> bool:
    """Whether an event with these fields only spells out a text. Anthropic's `message_delta` has the final counts."""
    return "delta" in fields and "usage" not in fields


def read_served(events: Sequence[JsonObject], text: str = "") -> Served:
    """The last word counts: a response opens with the tier that was asked for, and ends with the one that it got."""
    events = events or [embedded_object(text)]
    model = effort = tier = ""
    # Whatever the API, the first and the last events say all there is, and a stream has thousands between them.
    for event in (*events[:EVENTS_AT_EACH_END], *events[-EVENTS_AT_EACH_END:]):
        reply = _reply_in(event)
        model = as_text(reply.get("model")) or model
        effort = as_text(lookup(reply, "reasoning", "effort") or reply.get("reasoning_effort")) or effort
        tier = as_text(reply.get("service_tier") or lookup(reply, "usage", "service_tier")) or tier
    return Served(model, effort, "" if tier == "auto" else tier)  # which leaves the tier open


def stated_counts(event: JsonObject) -> JsonObject:
    """The `usage` object of one event, as it stands."""
    holders = [_reply_in(event), event, *as_objects(event.get("choices"))]  # Kimi's is in a choice
    holders += [as_object(value) for name, value in event.items() if name.startswith("x_")]  # such as `x_groq`
    return next((counts for holder in holders if (counts := as_object(holder.get("usage")))), {})


def _reply_in(event: JsonObject) -> JsonObject:
    """An event of Responses or Messages wraps the reply. A chunk of Chat Completions is one, as is a whole reply."""
    return as_object(event.get("response")) or as_object(event.get("message")) or event


def _with_opening_counts(closing: JsonObject, events: Sequence[JsonObject]) -> JsonObject:
    """Anthropic counts the input as its stream opens, and need not repeat it at the end."""
    opening = next((stated_counts(event) for event in events if event.get("type") == "message_start"), {})
    if not any(_count(closing, places) for places in (INPUT, CACHED, CACHE_WRITES)):
        closing = {name: value for name, value in closing.items() if value}
    return opening | {name: value for name, value in closing.items() if value is not None}


def _tokens(counts: JsonObject) -> Tokens | None:
    read, written = _count(counts, INPUT), _count(counts, OUTPUT)
    cached, cache_writes, reasoning = _count(counts, CACHED), _count(counts, CACHE_WRITES), _count(counts, REASONING)
    total = _count(counts, (("total_tokens",),))
    beyond = total - read - written  # what only the provider's total holds
    is_chat = "prompt_tokens" in counts
    is_messages = not (is_chat or total or "input_tokens_details" in counts or "cached_tokens" in counts)
    cache_is_beyond = beyond > 0 and beyond == cached + cache_writes and beyond != reasoning
    reasoning_is_beyond = beyond == reasoning if total else reasoning > written
    if is_messages or cache_is_beyond:
        read += cached + cache_writes
    elif reasoning and reasoning_is_beyond:
        written += reasoning  # xAI
    elif is_chat and beyond > 0:
        # Gemini's thinking. The total of a Responses reply proves nothing: for a routed call it can be our own.
        written, reasoning = written + beyond, reasoning or beyond
    cost = _cost(counts)
    if not (read or written or cost):
        return None
    cached = min(cached, read)
    return Tokens(
        input=read,
        cached=cached,
        output=written,
        reasoning=min(reasoning, written),
        cache_writes=min(cache_writes, read - cached),
        states_cache=any(type(lookup(counts, *place)) is int for place in CACHED),
        stated_cost=cost,
    )


def _count(counts: JsonObject, places: Places) -> int:
    for place in places:
        value = lookup(counts, *place)
        if isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value < LARGEST_COUNT:
            return int(value)
    return 0


def _cost(counts: JsonObject) -> float | None:
    if (ticks := _amount(counts.get("cost_in_usd_ticks"))) is not None:
        return ticks / TICKS_PER_DOLLAR
    if isinstance(counts.get("cost"), dict):  # Perplexity
        return _amount(lookup(counts, "cost", "total_cost"))
    cost = _amount(counts.get("cost"))
    if cost is not None and counts.get("is_byok") is True:
        # With the user's own key, OpenRouter's cost is only its fee, and the provider behind it bills the rest.
        billed = _amount(lookup(counts, "cost_details", "upstream_inference_cost"))
        return None if billed is None else cost + billed
    return cost


def _amount(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < LARGEST_AMOUNT else None
