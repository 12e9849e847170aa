"""threadtap beside a direct connection, bare mitmdump and claude-tap. See docs/performance.md."""
