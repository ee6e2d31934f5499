"""Telling whether a netCDF-3 file is whole. The library opens one that is not, and makes up the missing values."""

import math
import mmap
import struct
from typing import BinaryIO

from kernelcore.errors import DataError

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_STREAMING = b"\xff" * 4  # which the library takes for four billion records
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def refuse_truncated(file: BinaryIO) -> None:
    """Compare the size of a netCDF-3 file with what its header implies."""
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        if content[4:8] == _STREAMING:
            raise DataError("was written as a stream or never finished: its header has no count of records")
        try:
            implied = _Header(content).implied_size()
        except (struct.error, LookupError, OverflowError):
            raise DataError("cut short or damaged: the netCDF header is incomplete") from None
        if len(content) < implied:
            raise DataError(f"cut short: it has {len(content):,} of the {implied:,} bytes that its header implies")


def _padded(size: int) -> int:
    return size + -size % 4


class _Header:
    """Walks the header, as the classic format's specification lays it out."""

    def __init__(self, content: mmap.mmap) -> None:
        self._content = content
        self._position = 4
        count = "Q" if content[3] == 5 else "I"
        self._counts = struct.Struct(f">{count}")
        self._typed_counts = struct.Struct(f">I{count}")
        self._offsets = struct.Struct(">I" if content[3] == 1 else ">Q")

    def implied_size(self) -> int:
        records = self._count()
        lengths = []
        for _ in self._list():
            self._skip_name()
            lengths.append(self._count())
        self._skip_attributes()
        end = 0
        record_starts = []
        record_sizes = []
        for _ in self._list():
            self._skip_name()
            shape = [lengths[self._count()] for _ in range(self._count())]
            self._skip_attributes()
            # The size that the header gives after the type overflows for a large variable.
            size = _TYPE_BYTES[self._number(self._typed_counts)] * math.prod(filter(None, shape))
            start = self._number(self._offsets)
            if shape and shape[0] == 0:
                record_starts.append(start)
                record_sizes.append(size)
            else:
                end = max(end, start + _padded(size))
        if not record_sizes or not records:
            return end
        record_size = record_sizes[0] if len(record_sizes) == 1 else sum(map(_padded, record_sizes))
        return max(end, min(record_starts) + records * record_size)

    def _number(self, layout: struct.Struct) -> int:
        self._position += layout.size
        return layout.unpack_from(self._content, self._position - layout.size)[0]

    def _count(self) -> int:
        return self._number(self._counts)

    def _list(self) -> range:
        self._position += 4
        return range(self._count())

    def _skip_name(self) -> None:
        size = self._count()
        self._position += _padded(size)

    def _skip_attributes(self) -> None:
        """Pass over a list of attributes in a tight loop, because a product can have thousands."""
        attributes = self._list()
        content = self._content
        count = self._counts
        typed_count = self._typed_counts
        position = self._position
        for _ in attributes:
            position += count.size + (count.unpack_from(content, position)[0] + 3 & -4)
            kind, length = typed_count.unpack_from(content, position)
            position += typed_count.size + (length * _TYPE_BYTES[kind] + 3 & -4)
        self._position = position
