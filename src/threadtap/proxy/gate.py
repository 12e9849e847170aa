"""The calls that the proxy turns away: those of web pages, and those that are not meant for its upstream."""

from mitmproxy import ctx, http

from threadtap.log import log
from threadtap.proxy.failsafe import fail_closed, json_response
from threadtap.proxy.internals import named_host
from threadtap.proxy.settings import STATUS_PATH, GateRules
from threadtap.wire.addresses import THIS_MACHINE
from threadtap.wire.events import error_body

REFUSAL_CODE = "threadtap_login_changed"
FORBIDDEN_CODE = "threadtap_forbidden"
BROWSER_HEADERS = ("origin", "sec-fetch-site")


def refusal_of_web_page(request: http.Request) -> http.Response | None:
    """Any page may send requests to a loopback port.

    Host gives away a page whose own name was pointed at loopback, unless mitmproxy has overwritten it.
    """
    if any(name in request.headers for name in BROWSER_HEADERS):
        reason = "threadtap does not serve web pages"
    elif ctx.options.keep_host_header and named_host(request) not in THIS_MACHINE:
        reason = "threadtap serves only 127.0.0.1 and localhost"
    else:
        return None
    return json_response(403, error_body(reason, FORBIDDEN_CODE))


class Gate:
    """The addon of a proxy that stays up. It also answers `status`."""

    def __init__(self, rules: GateRules) -> None:
        self._rules = rules
        fail_closed(self)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        flow.response = flow.response or refusal_of_web_page(flow.request) or self._answer(flow.request)

    def _answer(self, request: http.Request) -> http.Response | None:
        if request.path == STATUS_PATH:
            return json_response(200, self._rules.state())
        if not (reason := self._rules.refusal(tuple(request.headers.items()))):
            return None
        log.warning(f"refused a call: {reason}")
        # On a 426 Codex turns to HTTP at once, and there it shows the words of a 400.
        status = 426 if "upgrade" in request.headers else 400
        return json_response(status, error_body(f"threadtap did not send this call on. {reason}", REFUSAL_CODE))
