"""Stores Codex's traffic for threadtap's commands, from a stock mitmdump or mitmweb. See docs/running.md."""

from contextlib import ExitStack

from mitmproxy import addonmanager, ctx

from threadtap.cli.keeping import keeping
from threadtap.proxy.recorder import Recorder
from threadtap.proxy.stock import notify, shared_relay

recording = ExitStack()


def load(loader: addonmanager.Loader) -> None:
    choices = ("everything", "redacted", "nothing")
    loader.add_option("threadtap_keep", str, "everything", "What reaches the disk.", choices=choices)


def configure(updated: set[str]) -> None:
    if "threadtap_keep" in updated:
        recording.close()
        recorder = Recorder(recording.enter_context(keeping(ctx.options.threadtap_keep)), notify)
        shared_relay().recorder = recorder
        recording.callback(recorder.close)


def done() -> None:
    shared_relay().end_calls()
    recording.close()
