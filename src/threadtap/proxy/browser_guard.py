"""Keeps web pages out of the reverse proxy: any page may send requests to a loopback port."""

from mitmproxy import ctx, http

from threadtap.proxy.internals import named_host
from threadtap.proxy.transports.http import json_response
from threadtap.wire.events import error_body

LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
BROWSER_HEADERS = ("origin", "sec-fetch-site")


def refusal(request: http.Request) -> http.Response | None:
    """Host is checked for a page whose own name was pointed at loopback, unless mitmproxy has overwritten it."""
    if any(name in request.headers for name in BROWSER_HEADERS):
        reason = "threadtap does not serve web pages"
    elif ctx.options.keep_host_header and named_host(request) not in LOOPBACK_NAMES:
        reason = "threadtap serves only 127.0.0.1 and localhost"
    else:
        return None
    return json_response(403, error_body(reason, "threadtap_forbidden"))
