"""Fixtures that drive the real Codex binary."""
