"""What the addons share inside a stock mitmproxy: one relay, whichever of them loads first."""

import asyncio
import contextlib
import logging
import sys
from collections.abc import Iterator

from mitmproxy import ctx

from threadtap.errors import cause_of, with_traceback
from threadtap.proxy.internals import patch
from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.relay import Relay, once

log = logging.getLogger("threadtap")
notify = once(lambda text: log.warning("threadtap: %s", text))


def shared_relay() -> Relay:
    relay: Relay | None = ctx.master.addons.get(Relay.name)
    if relay is None:
        patch(ctx.options)
        shows_flows = ctx.master.addons.get("view") is not None  # mitmdump would only pile the messages up
        ctx.master.addons.add(relay := Relay(Pipeline("observe", notify), None, keeps_messages=shows_flows))
    return relay


@contextlib.contextmanager
def stopping_on_failure() -> Iterator[None]:
    """Decorates a script's hooks. A mitmproxy that ran on without the script would pass traffic untranslated."""
    try:
        yield
    except Exception as error:
        asyncio.get_running_loop().call_soon(sys.exit, 1)  # mitmproxy's own shutdown would exit with 0
        log.error("threadtap: %s", with_traceback(f"stopping mitmproxy: {cause_of(error)}", error))
