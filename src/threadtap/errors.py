"""The one exception that users see as a message instead of a traceback."""


class ThreadtapError(Exception):
    """A problem whose message names the cause and, where there is one, the fix."""
