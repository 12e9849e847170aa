"""What an address says: whether it is this machine's, and which endpoint of the Responses API it names."""

import re

LOOPBACK = "127.0.0.1"  # where each of our servers listens
# The only names that are trusted with a key, or to skip a proxy. A resolver could send any other elsewhere.
THIS_MACHINE = (LOOPBACK, "localhost", "::1")
RESPONSES, COMPACT = "/responses", "/responses/compact"
LOCAL_HOST = re.compile(r"(127(\.\d+){1,3}|0\.0\.0\.0|(.+\.)?localhost\.?|\[::1?\])(:\d*)?", re.I)


def looks_local(host: str) -> bool:
    """For reading a capture, in which people spell this machine in many ways. The host may have its port."""
    return LOCAL_HOST.fullmatch(host) is not None


def endpoint_of(url: str) -> str:
    """`RESPONSES` or `COMPACT`; empty for any other URL or path."""
    path = url.partition("?")[0].rstrip("/").lower()
    return next((endpoint for endpoint in (RESPONSES, COMPACT) if path.endswith(endpoint)), "")
