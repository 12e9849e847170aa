"""The two things that the adapters need from mitmproxy beyond editing a flow."""

import asyncio

from mitmproxy import ctx, http


def send_to_client(flow: http.HTTPFlow, message: bytes) -> None:
    ctx.master.addons.get("proxyserver").inject_websocket(flow, True, message)


def hang_up(flow: http.HTTPFlow) -> None:
    """Closes Codex's connection once the hook's output is written. `flow.kill()` waits for the server to finish."""

    def close() -> None:
        handler = ctx.master.addons.get("proxyserver").connections.get(flow.client_conn.id)
        if handler and flow.client_conn in handler.transports:
            handler.close_connection(flow.client_conn)

    asyncio.get_running_loop().call_later(0.05, close)
