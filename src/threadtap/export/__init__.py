"""Reports and evidence files, written from redacted exchanges."""
