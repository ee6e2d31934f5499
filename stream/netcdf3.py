"""Telling whether a netCDF-3 file is whole. The library opens one that is not, and makes up the missing values."""

import math
import mmap
from pathlib import Path

from kernelcore.errors import DataError

SIGNATURES = (b"CDF\x01", b"CDF\x02", b"CDF\x05")
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 8}


def refuse_truncated(path: Path) -> None:
    """Compare the size of the file with what its header implies. Files of other kinds pass."""
    with path.open("rb") as file:
        if file.read(4) not in SIGNATURES:
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            try:
                implied = _Header(content).implied_size()
            except (EOFError, LookupError):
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
        self._count_bytes = 8 if content[3] == 5 else 4
        self._offset_bytes = 4 if content[3] == 1 else 8

    def implied_size(self) -> int:
        records = self._count()
        lengths = []
        for _ in self._list():
            self._skip(1)
            lengths.append(self._count())
        self._skip_attributes()
        end, record_starts, record_sizes = 0, [], []
        for _ in self._list():
            self._skip(1)
            shape = [lengths[self._count()] for _ in range(self._count())]
            self._skip_attributes()
            size = _TYPE_BYTES[self._number(4)] * math.prod(filter(None, shape))
            self._count()  # the stored size overflows for large variables
            start = self._number(self._offset_bytes)
            if shape and shape[0] == 0:
                record_starts.append(start)
                record_sizes.append(size)
            else:
                end = max(end, start + _padded(size))
        if not record_sizes or not records:
            return end
        record_size = record_sizes[0] if len(record_sizes) == 1 else sum(map(_padded, record_sizes))
        return max(end, min(record_starts) + records * record_size)

    def _number(self, size: int) -> int:
        self._position += size
        if self._position > len(self._content):
            raise EOFError
        return int.from_bytes(self._content[self._position - size : self._position])

    def _count(self) -> int:
        return self._number(self._count_bytes)

    def _list(self) -> range:
        self._position += 4
        return range(self._count())

    def _skip(self, item_bytes: int) -> None:
        size = self._count() * item_bytes
        self._position += _padded(size)

    def _skip_attributes(self) -> None:
        for _ in self._list():
            self._skip(1)
            self._skip(_TYPE_BYTES[self._number(4)])
