"""Users' copies of the first `addons/capture.py` import this name from here."""

from threadtap.proxy.recorder import keeping

__all__ = ["keeping"]
