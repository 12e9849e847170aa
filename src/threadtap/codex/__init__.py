"""Finding, configuring and launching Codex."""
