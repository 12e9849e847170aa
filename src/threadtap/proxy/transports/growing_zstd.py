"""zstd for a body that grows at its end from one request to the next."""

from dataclasses import dataclass

from threadtap.wire.compression import Decompressor, zstd

FASTEST = 1
BLOCK_BYTES = 128 << 10  # uncompressed, at most
SHORTEST_STEP = 2048
LONGEST_ENDING = 4096  # it goes uncompressed
LAST_RAW_BLOCK, SIZE_SHIFT, BLOCK_HEADER_BYTES = 0b001, 3, 3  # RFC 8878, 3.1.1.2


class GrowingFrame:
    """One ordinary frame, which can be ended any number of times and still grow.

    A compressor cannot be copied, and ending its frame would spend it. But a frame is a row of blocks, and a block
    may hold plain bytes. So the compressor never learns of the ending, which is added by hand as such a block.
    """

    def __init__(self) -> None:
        self._compressor = zstd.ZstdCompressor(FASTEST)
        self._blocks: list[bytes] = []

    def extend(self, data: bytes) -> None:
        self._blocks.append(self._compressor.compress(data, zstd.ZstdCompressor.FLUSH_BLOCK))

    def ended_with(self, ending: bytes) -> bytes:
        header = (len(ending) << SIZE_SHIFT | LAST_RAW_BLOCK).to_bytes(BLOCK_HEADER_BYTES, "little")
        return b"".join([*self._blocks, header, ending])


@dataclass(frozen=True, slots=True)
class HeadStart:
    """A decompressor that has already read the part of a request that the next one will repeat.

    zstd writes a stream block by block, so the same start compresses to the same bytes. That is only a guess at what
    Codex sends next: `fits` checks it, and the result never depends on it.
    """

    compressed: memoryview
    plain: memoryview
    decompressor: Decompressor

    def fits(self, compressed: bytes) -> bool:
        return compressed.startswith(self.compressed)

    def finish(self, compressed: bytes) -> bytes:
        """Spends it."""
        return b"".join([self.plain, self.decompressor.feed(compressed[len(self.compressed) :])])


def head_start(compressed: bytes, plain: bytes) -> HeadStart:
    """Stops before the last block, and before the one that the ending may reach into."""
    decompressor, read, written = Decompressor("zstd"), 0, 0
    while read < len(compressed) and written + 2 * BLOCK_BYTES < len(plain):
        # Short steps near the goal, so as not to overshoot it.
        step = max(SHORTEST_STEP, (len(plain) - 2 * BLOCK_BYTES - written) * len(compressed) // len(plain) // 8)
        written += len(decompressor.feed(compressed[read : read + step]))
        read += step
    return HeadStart(memoryview(compressed)[:read], memoryview(plain)[:written], decompressor)
