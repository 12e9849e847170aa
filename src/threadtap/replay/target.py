"""Where a replay goes and with whose key. Neither is ever taken from an imported file."""

import os
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, urlencode, urlsplit

from threadtap.always_on.models import everyday_codex
from threadtap.always_on.setup import saved_options, setup_of_this_codex
from threadtap.codex.config import codex_home
from threadtap.codex.destination import API_URL, CHATGPT_URL, FEDRAMP_URL
from threadtap.codex.login import account_claims, is_fedramp_key
from threadtap.errors import ThreadtapError
from threadtap.wire.addresses import RESPONSES, THIS_MACHINE, endpoint_of
from threadtap.wire.credentials import WITHHELD
from threadtap.wire.exchange import Exchange
from threadtap.wire.jsondata import as_object, as_text, parse_object

DEFAULT_KEY_VARIABLE = "OPENAI_API_KEY"
AS_HTTP = {"ws": "http", "wss": "https"}
OPENAI_HOSTS = tuple(urlsplit(url).hostname for url in (API_URL, CHATGPT_URL, FEDRAMP_URL))


@dataclass(frozen=True, slots=True)
class Credential:
    source: str  # for messages
    headers: dict[str, str] = field(repr=False)  # empty: there is no key
    home: str = API_URL  # the server that issued it
    is_named: bool = False  # the user picked its variable for this replay
    is_codexs: bool = False  # then `home` is only the default, which Codex's config or workspace may replace


@dataclass(frozen=True, slots=True)
class Target:
    url: str = field(repr=False)  # its query can hold a key
    login: Credential


def find_credential(variable: str | None, from_codex: bool) -> Credential:
    if variable and from_codex:
        raise ThreadtapError("choose one of --api-key-env and --codex-login")
    if from_codex:
        return _codex_login()
    name = variable or DEFAULT_KEY_VARIABLE
    key = os.environ.get(name, "").strip()
    if variable and not key:
        # Not quoted, since it may be the key itself.
        raise ThreadtapError("the variable that --api-key-env names is not set; give its name, not its value")
    return Credential(f"${name}", _bearer(key) if key else {}, _home_of(key), is_named=bool(variable))


def find_target(exchange: Exchange, upstream: str | None, login: Credential) -> Target:
    saved = urlsplit(exchange.upstream_side.request.url)
    endpoint = endpoint_of(saved.path) or RESPONSES
    if upstream is not None:
        return Target(under(upstream, endpoint), login)
    if exchange.routing:  # the key at hand is the parent's
        raise ThreadtapError(
            f"the route {exchange.routing.route} never got that side; name a server with --upstream URL"
        )
    if login.is_codexs and (exchange.is_imported or saved.hostname not in THIS_MACHINE):
        login = _as_codex_sends_it()
    if not saved.hostname or saved.hostname in (*OPENAI_HOSTS, urlsplit(login.home).hostname):
        return Target(under(login.home, endpoint), login)
    query = urlencode([pair for pair in parse_qsl(saved.query) if pair[1] != WITHHELD])
    scheme = AS_HTTP.get(saved.scheme, saved.scheme)
    base = saved._replace(scheme=scheme, path=saved.path.removesuffix(endpoint), query=query).geturl()
    if exchange.is_imported or exchange.origin == "playback":
        raise ThreadtapError(
            f"only the file names {saved.hostname}, so nothing is sent there; choose a server with --upstream URL"
        )
    if login.headers and not login.is_named and saved.hostname not in THIS_MACHINE:
        raise ThreadtapError(
            f"that request went to {saved.hostname}, and {login.source} may be meant for OpenAI alone; "
            "name the key with --api-key-env NAME, or the server with --upstream URL"
        )
    return Target(under(base, endpoint), login)


def require_key(target: Target) -> None:
    """A server of the user's own may need none."""
    if not target.login.headers and urlsplit(target.url).hostname in OPENAI_HOSTS:
        raise ThreadtapError(f"there is no key: set {DEFAULT_KEY_VARIABLE}, or use --api-key-env NAME or --codex-login")


def under(base_url: str, endpoint: str) -> str:
    try:
        parts = urlsplit(base_url.strip())
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable:
        raise ThreadtapError(f"--upstream takes a base URL such as {API_URL}")
    return parts._replace(path=parts.path.rstrip("/").removesuffix(endpoint) + endpoint).geturl()


def _codex_login() -> Credential:
    path = codex_home() / "auth.json"
    saved = parse_object(path.read_bytes(), str(path)) if path.is_file() else {}
    tokens, key = as_object(saved.get("tokens")), as_text(saved.get("OPENAI_API_KEY"))
    if (token := as_text(tokens.get("access_token"))) and not (key and saved.get("auth_mode") != "chatgpt"):
        account = as_text(tokens.get("account_id"))
        headers = _bearer(token) | ({"chatgpt-account-id": account} if account else {})
        if account_claims(as_text(tokens.get("id_token"))).get("chatgpt_account_is_fedramp"):
            headers["x-openai-fedramp"] = "true"
        return Credential("Codex's ChatGPT login", headers, CHATGPT_URL, is_codexs=True)
    if key:
        return Credential("Codex's API key", _bearer(key), _home_of(key), is_codexs=True)
    raise ThreadtapError(f"{path} holds no login; run `codex login`, or use --api-key-env if Codex uses the keyring")


def _as_codex_sends_it() -> Credential:
    """Its login, with the server that it goes to. Codex asks its account service for that, as it does at each start."""
    setup = setup_of_this_codex()
    try:
        codex = everyday_codex(saved_options(setup))
        if codex.destination.login == "provider":  # which never gets this login
            codex = everyday_codex(saved_options(setup), "-c", 'model_provider="openai"')
        named = setup and setup.named_upstream_for(codex.destination)
        destination = codex.destination if named else codex.in_workspace().destination
    except ThreadtapError as error:
        raise ThreadtapError(f"name the server with --upstream, since Codex cannot be asked: {error}") from None
    login = _codex_login()  # Codex may just have renewed it
    routing = {"x-openai-account-routing-override": destination.residency} if destination.residency else {}
    return replace(login, headers=login.headers | routing, home=named or destination.upstream(forward=True))


def _home_of(key: str) -> str:
    return FEDRAMP_URL if is_fedramp_key(key) else API_URL


def _bearer(key: str) -> dict[str, str]:
    if not (key.isascii() and key.isprintable()):  # the HTTP library's own error would quote it
        raise ThreadtapError("the key holds characters that cannot be sent in a header")
    return {"authorization": f"Bearer {key}"}
