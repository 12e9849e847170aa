"""Stores Codex's traffic for threadtap's commands, from a stock mitmdump or mitmweb. See docs/running.md."""

from threadtap.addons import CaptureAddon

addons = [CaptureAddon()]
