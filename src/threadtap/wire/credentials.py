"""Takes the credentials out of an exchange before anything stores or shows it."""

import re
from dataclasses import replace
from typing import TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

import orjson

from threadtap.wire.exchange import Exchange, Headers, Request, Side

Scrubbed = TypeVar("Scrubbed")
WITHHELD = "withheld"
SHORTEST_SECRET = 8
SECRET_NAME = re.compile(r"auth|cookie|key|secret|token(?!s)|passw|credential|sig|attest|account|organi|project", re.I)
# A provider can put a key in a header of any name, so values are kept by allow-list.
PUBLIC_HEADER = re.compile(
    r"accept(-.*)?|content-.*|x-codex-.*|x-openai-.*|x-ratelimit-.*|openai-(beta|model|version|processing-ms)"
    r"|sec-websocket-(version|extensions)|(session|thread|conversation)[-_]id|x-(client-)?request-id|x-models-etag"
    r"|x-reasoning-included|cache-control|connection|date|host|originator|retry-after|server|transfer-encoding"
    r"|upgrade|user-agent|version",
    re.I,
)
PUBLIC_PARAMETERS = ("api-version", "client_version")


def without_credentials(exchange: Exchange) -> Exchange:
    """Blanks headers and query values, and their echoes: servers quote a bad key, and `env` prints a good one."""
    sides = [side for side in (exchange.client, exchange.rewritten) if side]
    secrets = sorted({secret for side in sides for secret in _secrets_of(side.request)}, key=len, reverse=True)
    return replace(
        exchange,
        client=_clean_side(exchange.client, secrets),
        rewritten=exchange.rewritten and _clean_side(exchange.rewritten, secrets),
        cut_short=_without_echoes(exchange.cut_short, secrets),
    )


def public_url(url: str) -> str:
    parts = urlsplit(url)
    query = [(name, value if name in PUBLIC_PARAMETERS else WITHHELD) for name, value in parse_qsl(parts.query)]
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query=urlencode(query)).geturl()


def _is_public(name: str) -> bool:
    return PUBLIC_HEADER.fullmatch(name) is not None and SECRET_NAME.search(name) is None


def _secrets_of(request: Request) -> set[str]:
    url = urlsplit(request.url)
    values = [value for name, value in request.headers if not _is_public(name)]
    values += [value for name, value in parse_qsl(url.query) if name not in PUBLIC_PARAMETERS]
    words = {word for value in [*values, url.password or ""] for word in re.split(r"[\s;,]|=(?=[^=])", value)}
    # A plain word, such as a team's name, would also be blanked in prose; an id that Codex states openly is no secret.
    public = "".join(value for name, value in request.headers if _is_public(name))
    return {word for word in words if len(word) >= SHORTEST_SECRET and not word.isalpha() and word not in public}


def _clean_side(side: Side, secrets: list[str]) -> Side:
    request, reply = side.request, side.reply
    return Side(
        replace(
            request,
            url=public_url(request.url),
            headers=_clean_headers(request.headers),
            body=_without_echoes(request.body, secrets),
            text=_without_echoes(request.text, secrets),
        ),
        replace(
            reply,
            headers=_clean_headers(reply.headers),
            events=_without_echoes(reply.events, secrets),
            text=_without_echoes(reply.text, secrets),
        ),
    )


def _clean_headers(headers: Headers) -> Headers:
    return tuple((name, value if _is_public(name) else WITHHELD) for name, value in headers)


def _without_echoes(value: Scrubbed, secrets: list[str]) -> Scrubbed:
    if not secrets or not value:
        return value
    encoded = orjson.dumps(value)
    echoed = [secret for secret in secrets if orjson.dumps(secret)[1:-1] in encoded]
    return _blank(value, re.compile("|".join(map(re.escape, echoed)))) if echoed else value


def _blank(value: Scrubbed, pattern: re.Pattern[str]) -> Scrubbed:
    blanked: object = value
    if isinstance(value, str):
        blanked = pattern.sub(WITHHELD, value)
    elif isinstance(value, list):
        blanked = [_blank(member, pattern) for member in value]
    elif isinstance(value, dict):
        blanked = {_blank(key, pattern): _blank(member, pattern) for key, member in value.items()}
    return blanked  # type: ignore[return-value]
