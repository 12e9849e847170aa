"""The SQLite store of captures. `database.py` is the way in."""
