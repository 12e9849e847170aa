"""Capture files, in and out. A reader gives exchanges without credentials, and `files.py` is the way in."""
