"""HTTP Archives, read and written.

The reader takes the WebSocket messages that Chrome and mitmproxy add. The writer gives an entry for each side of the
proxy that differs, and writes a socket's message as a whole request. What HAR has no field for goes into `_threadtap`.
"""

from threadtap.formats.har.reading import read_har
from threadtap.formats.har.writing import har_pieces

__all__ = ["har_pieces", "read_har"]
