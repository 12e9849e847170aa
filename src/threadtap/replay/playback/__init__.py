"""A recording in the place of the server."""
