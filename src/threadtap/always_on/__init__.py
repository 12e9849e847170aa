"""A proxy that stays on: switching Codex over to it and back, its service, and its state."""
