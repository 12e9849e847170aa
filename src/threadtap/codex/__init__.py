"""Finding, configuring, checking and launching Codex."""
