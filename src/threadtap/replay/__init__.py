"""Sending a saved query again, and playing a capture back to a real Codex."""
