"""Translates Codex's multi-agent V2 traffic in a stock mitmdump or mitmweb. See docs/running.md."""

from mitmproxy import addonmanager, ctx

from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.stock import notify, shared_relay


def load(loader: addonmanager.Loader) -> None:
    loader.add_option("threadtap_mode", str, "v1", "What the server sees.", choices=("v1", "plain", "observe"))


def configure(updated: set[str]) -> None:
    if "threadtap_mode" in updated:
        shared_relay().pipeline = Pipeline(ctx.options.threadtap_mode, notify)
