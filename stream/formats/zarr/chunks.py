"""Checking each chunk of a Zarr array before the library unpacks it.

The library trusts a chunk: it unpacks one to any size, and Blosc makes up values past the end of one that is cut short.
"""

import bz2
import lzma
import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra

with importing_extra("zarr"):
    import numcodecs
    import zarr
    from zarr.abc.store import ByteRequest, RangeByteRequest, SuffixByteRequest

_SHARDING = "sharding_indexed"
_CHECKSUM_BYTES = 4
_TRAILING_CHECKSUMS = ("crc32c", "fletcher32")
_WIDEST_NUMBER = 8  # bytes; a filter may store numbers in a wider type than the array's
_LONGEST_TEXT = 1024  # bytes that a string of no fixed length may take, on average


def _blosc_fits(packed: bytes, size: int) -> bool:
    unpacked_size, _, own_size = np.frombuffer(packed[4:16].ljust(12, b"\xff"), "<u4")
    if len(packed) < own_size:
        raise ValueError("a chunk is incomplete")
    return unpacked_size <= size


def _lz4_fits(packed: bytes, size: int) -> bool:
    return int.from_bytes(packed[:4], "little") <= size


def _zstd_fits(packed: bytes, size: int) -> bool:
    """A chunk need not state its size, so it is unpacked into a buffer that cannot grow."""
    try:
        numcodecs.Zstd().decode(packed, np.empty(size, np.uint8))
    except (ValueError, RuntimeError) as error:
        return "too small" not in str(error)  # the library will report any other fault itself
    return True


def _streams_fit(decompressor: Callable[[], Any]) -> Callable[[bytes, int], bool]:
    def fit(packed: bytes, size: int) -> bool:
        while packed and size >= 0:  # one stream may follow another
            stream = decompressor()
            size -= len(stream.decompress(packed, size + 1))
            packed = stream.unused_data
        return size >= 0

    return fit


# For each compressor: whether some bytes unpack to no more than a size.
_FITS = {
    "blosc": _blosc_fits,
    "lz4": _lz4_fits,
    "zstd": _zstd_fits,
    "gzip": _streams_fit(lambda: zlib.decompressobj(16 + zlib.MAX_WBITS)),
    "zlib": _streams_fit(zlib.decompressobj),
    "bz2": _streams_fit(bz2.BZ2Decompressor),
    "lzma": _streams_fit(lzma.LZMADecompressor),
}


class CheckedChunks(zarr.storage.WrapperStore):
    """The store of one array, for one read. It checks the chunks that it hands out, and lists those that are absent."""

    def __init__(self, array: zarr.Array) -> None:
        super().__init__(array.store)
        self.absent: set[str] = set()
        self._array = array
        described: dict[str, Any] = array.metadata.to_dict()
        self._sharding = described["codecs"][0]["configuration"] if array.shards else {}
        codecs = _codec_names(self._sharding or described)
        if "pickle" in codecs:
            raise DataError(f"{array.path} is pickled, and unpickling could run any code")
        self._trailing_bytes = 0
        while codecs and codecs[-1] in _TRAILING_CHECKSUMS:
            self._trailing_bytes += _CHECKSUM_BYTES
            codecs.pop()
        self._fits = _FITS.get(codecs.pop()) if codecs and codecs[-1] in _FITS else None
        if buried := [name for name in codecs if name in (*_FITS, _SHARDING)]:
            raise DataError(f"{array.path} is encoded again after {buried[0]}, so its chunks cannot be checked")
        width = max(array.dtype.itemsize, _WIDEST_NUMBER * bool(array.filters))
        self._chunk_bytes = math.prod(array.chunks) * (_LONGEST_TEXT if array.dtype.kind in "OT" else width)
        self._shard_indexes: dict[str, np.ndarray] = {}

    async def get(self, key: str, prototype: Any, byte_range: ByteRequest | None = None) -> Any:
        content = await super().get(key, prototype, byte_range)
        if content is None:
            self.absent.add(key)
        elif not self._sharding:
            self._check(key, content.to_bytes())
        elif not isinstance(byte_range, SuffixByteRequest):  # which is a shard's index
            first = byte_range.start if isinstance(byte_range, RangeByteRequest) else 0
            starts, lengths = (await self._shard_index(key, prototype)).T
            is_here = (starts >= first) & (starts < first + len(content))
            for start, length in zip((starts[is_here] - first).tolist(), lengths[is_here].tolist(), strict=True):
                self._check(key, content[start : start + length].to_bytes())
        return content

    async def _shard_index(self, key: str, prototype: Any) -> np.ndarray:
        """Where each chunk starts in a shard, which is a file of several chunks, and how long it is."""
        if key not in self._shard_indexes:
            chunks = math.prod(self._array.shards or ()) // math.prod(self._array.chunks)
            size = 16 * chunks + _CHECKSUM_BYTES * (len(self._sharding["index_codecs"]) - 1)
            is_first = self._sharding.get("index_location") == "start"
            index = await super().get(
                key, prototype, RangeByteRequest(0, size) if is_first else SuffixByteRequest(size)
            )
            self._shard_indexes[key] = np.frombuffer(index.to_bytes() if index else b"", "<u8", 2 * chunks).reshape(
                -1, 2
            )
        return self._shard_indexes[key]

    def _check(self, key: str, packed: bytes) -> None:
        if self._fits and not self._fits(packed[: len(packed) - self._trailing_bytes], self._chunk_bytes):
            raise DataError(f"damaged: the chunk {key} unpacks to more than its declared size")


def _codec_names(described: dict[str, Any]) -> list[str]:
    """In the order in which they were applied. Format 3 has one list, and format 2 has filters and a compressor."""
    codecs = described.get("codecs") or (*(described.get("filters") or ()), described.get("compressor"))
    return [str(each.get("name") or each["id"]).removeprefix("numcodecs.") for each in codecs if each]
