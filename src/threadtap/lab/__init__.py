"""Offline experiments with the real Codex: scripted models, their server, the demo and the matrix."""
