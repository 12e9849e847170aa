"""Everything that `doctor` looks at: Codex, the proxy that it points at, the store, and a translation tried offline."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from threadtap.always_on.setup import saved_options, setup_of_this_codex
from threadtap.always_on.status import dead_proxy, read_status
from threadtap.brake.limits import users_limits
from threadtap.codex.binary import codex_version, find_codex
from threadtap.codex.catalog import agent_version
from threadtap.codex.environment import codex_variables, users_ca
from threadtap.codex.launch import UsersCodex
from threadtap.codex.v1_settings import V1_SETTINGS, settings_to_add
from threadtap.errors import Finding, ThreadtapError
from threadtap.folders import data_folder
from threadtap.lab.demo import rehearse, v2_model
from threadtap.log import Handler, sent_to
from threadtap.prices import Prices
from threadtap.providers.routes_file import load_routes
from threadtap.proxy.routing.checkup import check_routes
from threadtap.proxy.routing.client import ProviderClient
from threadtap.proxy.upstream import read_ca
from threadtap.store.database import Store
from threadtap.wire.credentials import public_url
from threadtap.wire.jsondata import as_text, lookup

LOGINS = {"chatgpt": "ChatGPT", "api-key": "an API key", "provider": "the provider's own", "none": "not logged in"}
CONSEQUENCES = {
    "v2": "Tasks are encrypted unless Codex runs through threadtap.",
    "v1": "Tasks are readable already; threadtap only captures them.",
    "disabled": "Codex starts no agents.",
}
AFTER_V2 = "Tasks are encrypted unless Codex runs through threadtap, which handles such a thread as in mode plain."


def examine(
    named: str | None, words: Sequence[str], routes_file: Path | None = None, limits_file: Path | None = None
) -> Iterator[Finding]:
    """`words` are the user's arguments to Codex."""
    try:
        binary = find_codex(named)
        release = codex_version(binary)
    except (ThreadtapError, OSError) as error:
        yield Finding("codex", str(error), "Put Codex on PATH, or name it with --codex PATH.")
        yield _limits(limits_file)
        return
    yield Finding("codex", f"{release} at {binary}", facts={"path": str(binary), "release": release})
    codex_url = ""
    try:
        codex = UsersCodex.inspect(binary, words)
        codex_url = codex.destination.base_url
        for check in (_login, _destination, _settings, _agents):
            yield check(codex)
    except (ThreadtapError, OSError) as error:
        yield Finding("config", str(error), "Correct that in Codex's config or arguments.")
    yield from _proxy(codex_url)
    yield from _routes(routes_file)
    yield _limits(limits_file)
    yield _store()
    yield _self_test(binary)


def _login(codex: UsersCodex) -> Finding:
    provider, login = codex.destination.provider, codex.destination.login
    summary, fix = f"provider {provider}, {LOGINS[login]}", None
    if variable := as_text(lookup(codex.config, "model_providers", provider, "env_key")):
        summary = f"provider {provider}, with the key in {variable}"
        fix = None if codex_variables().get(variable) else f"{variable} is empty: export the provider's key in it."
    elif login == "none" and os.environ.get("CODEX_API_KEY"):
        summary += ", but `codex exec` uses CODEX_API_KEY"
    elif login == "none":
        fix = "Run `codex login`."
    return Finding("login", summary, fix, {"provider": provider, "login": login})


def _destination(codex: UsersCodex) -> Finding:
    if not codex.destination.base_url:
        fix = "Correct Codex's config, or give `threadtap run` the provider's address with --upstream URL."
        return Finding("route", codex.destination.doubt, fix, {"upstream": None})
    upstream, ca = public_url(codex.destination.base_url), users_ca()
    summary = f"Codex -> threadtap -> {upstream}"
    if ca:
        summary += f", trusting {ca}"
    if codex.destination.follows_workspace:
        summary += "\nA ChatGPT workspace may have a host of its own. `run` and `serve` ask Codex when they start."
    missing = f"{ca} is not a file: correct CODEX_CA_CERTIFICATE or SSL_CERT_FILE." if ca and not ca.is_file() else None
    return Finding("route", summary, missing, {"upstream": upstream})


def _settings(codex: UsersCodex) -> Finding:
    added = settings_to_add(codex.binary, codex.config)
    lines = []
    for setting in V1_SETTINGS:
        if setting in added:
            lines.append(f"`run` adds {setting}, which {setting.purpose}.")
        elif choice := setting.users_choice(codex.config):
            ours = "" if choice == str(setting) else f" {setting} {setting.purpose}."
            lines.append(f"Your {choice} stands.{ours}")
    summary = "\n".join(lines) or "`run` adds none on this release."
    return Finding("settings", summary, facts={"added": [str(setting) for setting in added]})


def _agents(codex: UsersCodex) -> Finding:
    found = agent_version(codex)
    gets = "no agent tools" if found.version == "disabled" else found.version.upper()
    summary = f"{found.model} gets {gets}: {found.reason}.\n{CONSEQUENCES.get(found.version, AFTER_V2)}"
    if found.version != "disabled":
        summary += " A resumed thread keeps its own version."
    return Finding("agents", summary, facts={"model": found.model, "version": found.version, "reason": found.reason})


def _proxy(codex_url: str) -> list[Finding]:
    """`codex_url` is where Codex's own settings and arguments point."""
    try:
        status = read_status() if setup_of_this_codex() else None
    except ThreadtapError as error:
        return [Finding("proxy", str(error), "Correct that, then see `threadtap status`.")]
    if status:
        problems = [each for each in status.problems if each.code != "limits"]  # that has a check of its own
        summary = f"enabled in mode {status.mode}, and answering on port {status.port}"
    else:
        problems = [dead] if (dead := dead_proxy(codex_url, None, None)) else []
        summary = "not enabled; `threadtap enable` sends every Codex through it"
    facts = {"enabled": status is not None, "running": bool(status and status.proxy)}
    findings = [Finding("proxy", each.summary, each.fix, facts | {"code": each.code}) for each in problems]
    return findings or [Finding("proxy", summary, facts=facts)]


def _routes(named: Path | None) -> list[Finding]:
    """Those that `run` would use."""
    try:
        options = saved_options(setup_of_this_codex()).given(routes=named)
        routes = load_routes(Path(options.routes) if options.routes else None)
        ca_file = Path(options.upstream_ca) if options.upstream_ca else users_ca()
        return check_routes(routes, ProviderClient(options.upstream_proxy, read_ca(ca_file))) if routes else []
    except (ThreadtapError, OSError) as error:
        return [Finding("routes", str(error), "Correct that: until then the proxy does not start.")]


def _limits(named: Path | None) -> Finding:
    """Those that `run` would use."""
    try:
        file = users_limits(named or saved_options(setup_of_this_codex()).limits or None)
        if file.now().has_cost_limit:
            Prices.load()
    except ThreadtapError as error:
        return Finding("limits", str(error), "Correct that: until then Codex cannot get through the proxy.")
    summary = f"{file.now()}, from {file.path}" if str(file.now()) else f"none; set them in {file.path}"
    return Finding("limits", summary, facts={"path": str(file.path)})


def _store() -> Finding:
    try:
        with Store.open(write=True):
            return Finding("store", f"captures go to {data_folder()}")
    except ThreadtapError as error:
        return Finding("store", str(error), "Set THREADTAP_HOME to a folder of your own, or run with --keep nothing.")


def _self_test(binary: Path) -> Finding:
    fix = "Use --mode observe, or native V1 with `threadtap catalog -o FILE`, and update threadtap."
    notes: list[str] = []
    try:
        model = v2_model(binary)
        for transport, websocket in (("HTTP", False), ("WebSocket", True)):
            with sent_to(Handler(lambda record: notes.append(record.getMessage()))):
                fault = rehearse(binary, model, "v1", websocket).fault
            if fault:
                return Finding("self-test", "\n".join([f"translation fails over {transport}: {fault}", *notes]), fix)
    except ThreadtapError as error:
        return Finding("self-test", f"translation could not be tried: {error}", fix)
    return Finding("self-test", f"translation works over HTTP and WebSocket ({model}, offline, scripted server)")
