"""Codex's variables: which proxy they send it to, which ones a launched Codex gets, and which its commands keep.

Codex loads `$CODEX_HOME/.env` over its environment, so a variable that we give it may not hold. It has no exception
for loopback: with an HTTP proxy, it reaches threadtap only if NO_PROXY lists that address.
"""

import os
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from ipaddress import ip_address, ip_network
from pathlib import Path
from urllib.parse import urlsplit

from threadtap.codex.config import codex_home
from threadtap.codex.toml_edits import MARK
from threadtap.errors import ThreadtapError
from threadtap.folders import dotenv_lines
from threadtap.log import log
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.jsondata import JsonObject, as_object, to_json

Variables = Mapping[str, str]
EXTRA_CA = "CODEX_CA_CERTIFICATE"
POLICY = "shell_environment_policy"
# As the last line of `.env`, this adds to the list that Codex has by then, from that file or from any shell.
LOOPBACK_LINE = f'NO_PROXY="${{NO_PROXY}},${{no_proxy}},{LOOPBACK}"{MARK}'.encode()
# Where Codex must be given another base URL and a proxy too. No resolver knows this name.
STAND_IN_HOST = "threadtap.invalid"
# In a value of `.env`: an escaped `$`, or a variable. Without braces, its name ends at an underscore.
SUBSTITUTION = re.compile(r"\\(\$)|\$\{([^}]*)\}|\$([A-Za-z0-9]*)")


def dotenv_path() -> Path:
    return codex_home().absolute() / ".env"


def codex_variables(environment: Variables = os.environ) -> dict[str, str]:
    """Those of a Codex that is started with `environment`. They hold secrets."""
    variables = dict(environment)
    for line in dotenv_lines(dotenv_path()):
        opening = line.original.string.partition("=")[2].lstrip()[:1]
        # Codex skips its own variables, and a value with a space that is not in quotes.
        is_skipped = " " in (line.value or "") and opening not in ("'", '"')
        if line.key and line.value is not None and not is_skipped and not line.key.upper().startswith("CODEX_"):
            expanded = SUBSTITUTION.sub(lambda found: found[1] or variables.get(found[2] or found[3], ""), line.value)
            variables[line.key] = line.value if opening == "'" else expanded
    return variables


def users_ca() -> Path | None:
    """The private CA that Codex would trust without us."""
    named = os.environ.get(EXTRA_CA) or codex_variables().get("SSL_CERT_FILE")
    return Path(named) if named else None


def proxy_url(scheme: str, host: str, variables: Variables) -> str:
    """The proxy that Codex takes to that host, or nothing."""
    if any(_covers(entry, host) for entry in _exempt_hosts(variables)):
        return ""
    return _value(f"{scheme.upper()}_PROXY", variables) or _value("ALL_PROXY", variables)


def reaches_loopback(environment: Variables) -> bool:
    """Only the address itself counts, since Codex's WebSocket client knows no ranges and its HTTP client no `*`."""
    variables = codex_variables(environment)
    return LOOPBACK in _exempt_hosts(variables) or not proxy_url("http", LOOPBACK, variables | {"NO_PROXY": ""})


def needs_localhost() -> bool:
    """Whether a launched Codex gets past the user's proxy by that name, but not by the address."""
    return bool(dotenv_obstacle(None) and {"localhost", ".localhost", "*"} & set(_exempt_hosts(codex_variables())))


def bypassing_proxies() -> dict[str, str]:
    """Keeps the user's own proxy from getting what is meant for the reverse proxy."""
    return {"NO_PROXY": ",".join(dict.fromkeys([*_exempt_hosts(codex_variables()), LOOPBACK]))}


def through_proxy(proxy: str, base_url: str) -> dict[str, str]:
    """Sends that URL's scheme to the forward proxy, whatever the user's NO_PROXY says of its host."""
    url, hosts = urlsplit(base_url), _exempt_hosts(codex_variables())
    variables = {f"{url.scheme.upper()}_PROXY": proxy}
    if (others := [host for host in hosts if not _covers(host, url.hostname or "")]) != hosts:
        variables["NO_PROXY"] = ",".join(others)
    return variables


def dotenv_obstacle(forwarded: str | None, proxy: str = "http://ours") -> str:
    """What to change in `.env`, if it undoes `through_proxy` for that base URL, or `bypassing_proxies` for None."""
    if forwarded is None:
        is_open = reaches_loopback(os.environ | bypassing_proxies())
        return "" if is_open else f"add {LOOPBACK} to NO_PROXY in {dotenv_path()}, or Codex goes around threadtap"
    url, variables = urlsplit(forwarded), codex_variables(os.environ | through_proxy(proxy, forwarded))
    if proxy_url(url.scheme, url.hostname or "", variables) == proxy:
        return ""
    return f"write the names of the proxy variables in {dotenv_path()} in lower case, or Codex goes around threadtap"


def forwarded_url(upstream: str, *, forward: bool, needs_forward: bool) -> str | None:
    """The base URL with which Codex reaches a forward proxy, or None for a reverse proxy.

    Where `.env` closes the way that the user asks for, this takes one that it leaves open.
    """
    ways: list[str | None] = [upstream] if forward else []
    if not needs_forward:
        ways += [None, f"https://{STAND_IN_HOST}{urlsplit(upstream).path}"]
    for way in ways:
        if not dotenv_obstacle(way) or (way is None and needs_localhost()):
            if forward and way != upstream:
                log.warning(f"{dotenv_path()} overrides the variables of --forward, so Codex gets another base URL")
            return way
    raise ThreadtapError(dotenv_obstacle(upstream if forward else None))


def with_loopback_line(dotenv: bytes | None) -> bytes:
    """The content of `.env`, with the line that `enable` adds. None is no file."""
    theirs = without_loopback_line(dotenv) or b""
    if theirs and not theirs.endswith(b"\n"):
        return theirs + b"\n" + LOOPBACK_LINE  # so that `disable` can tell that their file had no last line break
    return theirs + LOOPBACK_LINE + b"\n"


def without_loopback_line(dotenv: bytes | None) -> bytes | None:
    """None also for a file that held nothing else."""
    if not dotenv:
        return dotenv
    line = re.escape(LOOPBACK_LINE)
    return re.sub(rb"%b\r?\n|\r?\n%b\Z" % (line, line), b"", dotenv) or None


def kept_for_the_shell(changed: Variables, config: JsonObject, unset: str = "") -> tuple[list[str], dict[str, str]]:
    """The settings and variables that give the agent's commands the user's own values back.

    `exclude` would replace the user's list, so a variable that the user never set gets the value `unset` instead.
    """
    settings, variables, users = [], {}, codex_variables()
    for name in changed:
        value = users.get(name, unset)
        if name.endswith("_PROXY") and "@" in value:
            # Any user can read a command line. Codex prefers the upper-case name and commands accept either.
            variables[name.lower()], value = users.get(name.lower(), value), ""
        if is_inherited(name, config):
            settings.append(f"{POLICY}.set.{name}={to_json(value)}")
    return settings, variables


def is_inherited(name: str, config: JsonObject) -> bool:
    """Whether the agent's commands get this variable from Codex's own environment."""
    policy = as_object(config.get(POLICY))
    filtered = [pattern for pattern, action in as_object(policy.get("filters")).items() if action == "exclude"]
    excluded = any(fnmatchcase(name.upper(), str(mask).upper()) for mask in [*policy.get("exclude", ()), *filtered])
    return policy.get("inherit", "all") == "all" and not excluded and name not in as_object(policy.get("set"))


def _value(name: str, variables: Variables) -> str:
    """For Codex the upper-case name comes first, even if it is empty."""
    return variables.get(name, variables.get(name.lower(), "")).strip()


def _exempt_hosts(variables: Variables) -> list[str]:
    return [host.strip() for host in _value("NO_PROXY", variables).split(",") if host.strip()]


def _covers(entry: str, host: str) -> bool:
    try:
        return entry == "*" or ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        domain = entry.lower().removeprefix("*").removeprefix(".")
        return not host.replace(".", "").isdigit() and f".{host}".endswith(f".{domain}")
