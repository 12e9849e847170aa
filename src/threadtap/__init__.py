"""A local proxy that keeps Codex's agent-to-agent tasks readable. The command line is the public surface."""
