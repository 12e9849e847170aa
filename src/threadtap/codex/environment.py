"""The proxy variables that the launched Codex gets, and those that its shell commands keep."""

import os
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

from threadtap.wire.jsondata import JsonObject, as_object, to_json

LOOPBACK = "127.0.0.1"
EXTRA_CA = "CODEX_CA_CERTIFICATE"
NO_PROXY = ("NO_PROXY", "no_proxy")
POLICY = "shell_environment_policy"


def users_ca() -> Path | None:
    """The private CA that Codex would trust without us."""
    named = os.environ.get(EXTRA_CA) or os.environ.get("SSL_CERT_FILE")
    return Path(named) if named else None


def bypassing_proxies() -> dict[str, str]:
    """Keeps the user's own proxy from getting what is meant for the reverse proxy."""
    listed = {name: os.environ[name] for name in NO_PROXY if os.environ.get(name)} or {NO_PROXY[0]: ""}
    return {name: f"{hosts},{LOOPBACK}".lstrip(",") for name, hosts in listed.items() if hosts != "*"}


def through_proxy(proxy_url: str, ca_file: Path, upstream: str) -> dict[str, str]:
    """Sends the upstream's scheme to the forward proxy, whatever the user's NO_PROXY says of its host."""
    url = urlsplit(upstream)
    variables = {f"{url.scheme.upper()}_PROXY": proxy_url, EXTRA_CA: str(ca_file)}
    for name in NO_PROXY:
        hosts = os.environ.get(name, "").split(",")
        if (others := [host for host in hosts if not _covers(host, url.hostname or "")]) != hosts:
            variables[name] = ",".join(others)
    return variables


def kept_for_the_shell(
    changed: Mapping[str, str], config: JsonObject, unset: str = ""
) -> tuple[list[str], dict[str, str]]:
    """The settings and variables that give the agent's commands the user's own values back.

    `exclude` would replace the user's list, so a variable that the user never set gets the value `unset` instead.
    """
    settings, variables = [], {}
    for name in changed:
        value = os.environ.get(name, unset)
        if name.endswith("_PROXY") and "@" in value:
            # Any user can read a command line. Codex prefers the upper-case name and commands accept either.
            variables[name.lower()], value = os.environ.get(name.lower(), value), ""
        if is_inherited(name, config):
            settings.append(f"{POLICY}.set.{name}={to_json(value)}")
    return settings, variables


def is_inherited(name: str, config: JsonObject) -> bool:
    """Whether the agent's commands get this variable from Codex's own environment."""
    policy = as_object(config.get(POLICY))
    filtered = [pattern for pattern, action in as_object(policy.get("filters")).items() if action == "exclude"]
    excluded = any(fnmatchcase(name.upper(), str(mask).upper()) for mask in [*policy.get("exclude", ()), *filtered])
    return policy.get("inherit", "all") == "all" and not excluded and name not in as_object(policy.get("set"))


def _covers(entry: str, host: str) -> bool:
    domain = entry.strip().lower().removeprefix("*").removeprefix(".")
    return entry.strip() == "*" or (bool(domain) and f".{host}".endswith(f".{domain}"))
