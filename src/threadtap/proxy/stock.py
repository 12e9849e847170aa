"""What the scripts in `addons/` share inside a stock mitmproxy: one relay, whichever of them loads first."""

import logging

from mitmproxy import ctx

from threadtap.proxy.pipeline import Pipeline
from threadtap.proxy.relay import Relay, once
from threadtap.proxy.tuning import tune

notify = once(lambda text: logging.getLogger("threadtap").warning("threadtap: %s", text))


def shared_relay() -> Relay:
    relay: Relay | None = ctx.master.addons.get(Relay.name)
    if relay is None:
        shows_flows = ctx.master.addons.get("view") is not None  # mitmdump would only pile the messages up
        ctx.master.addons.add(relay := Relay(Pipeline("observe", notify), None, keeps_messages=shows_flows))
        tune(ctx.options)
    return relay
