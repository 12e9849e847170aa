"""SQLite captures, and readers of other tools' files."""
