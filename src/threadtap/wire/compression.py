"""Content-Encoding, decoded within a bound: a few kilobytes can inflate to gigabytes."""

import sys
import zlib
from collections.abc import Callable

import brotli

from threadtap.errors import ThreadtapError
from threadtap.wire.limits import MAX_DECOMPRESSED_BYTES, LimitError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Decompressor", "decompress", "zstd"]

Inflate = Callable[[bytes, int], bytes]
GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS
BROTLI_STEP_BYTES = 16


def _framed(new: "Callable[[], zstd.ZstdDecompressor | zlib._Decompress]") -> Inflate:
    """A streaming server may end a frame, or a gzip member, after each event."""
    frame = new()

    def inflate(data: bytes, most: int) -> bytes:
        nonlocal frame
        pieces = []
        while data and most > 0:
            pieces.append(frame.decompress(data, most))
            data, most = b"", most - len(pieces[-1])
            if frame.eof:
                data, frame = frame.unused_data, new()
        return b"".join(pieces)

    return inflate


def _brotli() -> Inflate:
    decoder = brotli.Decompressor()

    def inflate(data: bytes, most: int) -> bytes:
        # mitmproxy 11 pins a brotli that has no output cap, so the input is rationed instead.
        output = bytearray()
        for start in range(0, len(data), BROTLI_STEP_BYTES):
            output += decoder.process(data[start : start + BROTLI_STEP_BYTES])
            if len(output) >= most:
                break
        return bytes(output)

    return inflate


CODECS: dict[str, Callable[[], Inflate]] = {
    "identity": lambda: lambda data, most: data,
    "gzip": lambda: _framed(lambda: zlib.decompressobj(GZIP_OR_ZLIB)),
    "deflate": lambda: _framed(lambda: zlib.decompressobj(GZIP_OR_ZLIB)),
    "zstd": lambda: _framed(zstd.ZstdDecompressor),
    "br": _brotli,
}


class Decompressor:
    """Chunks in, chunks out. A cut-off stream gives what it holds."""

    def __init__(self, encoding: str) -> None:
        self._encoding = encoding.strip().lower() or "identity"
        if self._encoding not in CODECS:
            raise ThreadtapError(f"the Content-Encoding {encoding!r} is not one of {', '.join(CODECS)}")
        self._inflate = CODECS[self._encoding]()
        self._room = MAX_DECOMPRESSED_BYTES

    def feed(self, chunk: bytes) -> bytes:
        try:
            output = self._inflate(chunk, self._room + 1)
        except (zlib.error, zstd.ZstdError, brotli.error) as error:
            raise ThreadtapError(f"the body is not valid {self._encoding} data: {error}") from None
        self._room -= len(output)
        if self._room < 0:
            raise LimitError("the decompressed body", MAX_DECOMPRESSED_BYTES)
        return output


def decompress(body: bytes, encoding: str) -> bytes:
    return Decompressor(encoding).feed(body)
