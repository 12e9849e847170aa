"""Readers of capture files: bytes in, exchanges without credentials out. `files.py` is the way in."""
