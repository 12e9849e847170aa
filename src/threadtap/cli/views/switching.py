"""What `enable` and `disable` print. Of Codex's config they show only our own keys, since others may be secret."""

import shlex
from collections.abc import Iterable

from threadtap.always_on.logins import NAMES
from threadtap.always_on.plan import Plan
from threadtap.always_on.port import ask_proxy
from threadtap.always_on.switching import Disabled
from threadtap.cli.terminal import say
from threadtap.codex.bridged_threads import BridgedThread
from threadtap.codex.config_file import ConfigFile
from threadtap.codex.environment import dotenv_path
from threadtap.codex.toml_edits import Key, toml_key
from threadtap.text import counted
from threadtap.wire.addresses import LOOPBACK
from threadtap.wire.jsondata import lookup, to_json

RESTART_CODEX = "Restart any Codex that is running, also in your editor."


def print_plan(plan: Plan) -> None:
    _print_planned("Would change", plan)
    if plan.service:
        say(f"Would run `threadtap serve` as the {plan.service.manager} service {plan.service.paths[-1]}.")
    say(f"Would send {_path_of_calls(plan)}.")


def print_enabled(plan: Plan, has_changed: bool) -> None:
    if has_changed:
        _print_planned("Changed", plan)
    else:
        say("threadtap is enabled already, so nothing was changed.")
    say(f"threadtap sends {_path_of_calls(plan)}.")
    if plan.service:
        say(f"It runs as the {plan.service.manager} service {plan.service.paths[-1]}.")
    elif (proxy := ask_proxy(plan.setup.options.port)) is None:
        say("Start `threadtap serve`, and keep it running: Codex now needs it.")
    elif proxy.setup != plan.setup.digest_with(plan.routes):
        say(f"Restart `threadtap serve` (process {proxy.pid}), with no options, so that it takes up this setup.")
    if plan.before != plan.after or plan.adds_loopback:
        say(f"{RESTART_CODEX} `threadtap disable` undoes this.")


def print_disabled(disabled: Disabled) -> None:
    _print_change("Changed", disabled.before, disabled.after, disabled.keys)
    if disabled.service:
        say(f"Removed the {disabled.service.manager} service {disabled.service.paths[-1]}.")
    say(f"threadtap is disabled, and its captures stay. {RESTART_CODEX}")


def print_bridged_threads(threads: list[BridgedThread]) -> None:
    if not threads:
        return
    say(f"\nThe bridge's cells or a route's reasoning are in {counted(len(threads), 'thread')}. A plain `codex resume`")
    say("would send them to the server, and new tasks would be encrypted. Resume with these commands instead:")
    for thread in threads:
        say(f"  threadtap run -- codex resume {shlex.quote(thread.id)}  # {thread.started[:10]}, {thread.folder!r}")


def _path_of_calls(plan: Plan) -> str:
    setup = plan.setup
    routes = f", with the routes {', '.join(route.name for route in plan.routes)}" if plan.routes else ""
    whose = f"provider {setup.provider}, {NAMES[setup.login.kind]}"
    return f"Codex's calls ({whose}) on to {setup.upstream}, in mode {setup.options.mode}{routes}"


def _print_planned(verb: str, plan: Plan) -> None:
    earlier_keys = plan.earlier_record.keys if plan.earlier_record else []
    _print_change(verb, plan.before, plan.after, [*earlier_keys, *plan.record.keys])
    if plan.adds_loopback:
        say(f"{verb} {dotenv_path()}:\n  + {LOOPBACK} in NO_PROXY, so that your own proxy does not get Codex's calls")


def _print_change(verb: str, before: ConfigFile, after: ConfigFile, keys: Iterable[Key]) -> None:
    lines, old, new = [], before.config, after.config
    for key in dict.fromkeys(keys):
        name = toml_key(key)
        values = {"-": lookup(old, *key), "+": lookup(new, *key)}
        if values["-"] != values["+"]:
            lines += [f"  {sign} {name} = {to_json(value)}" for sign, value in values.items() if value is not None]
    say("\n".join([f"{verb} {after.path}:", *lines]) if lines else f"{after.path} needs no change.")
