"""Translates Codex's multi-agent V2 traffic in a stock mitmdump or mitmweb. See docs/running.md."""

from threadtap.addons import TranslateAddon

addons = [TranslateAddon()]
