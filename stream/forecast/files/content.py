"""Getting at the bytes of a forecast file again and again, while fetching and unpacking it only once."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import cachetools

from stream import netcdf
from stream.feeds.sources import Source
from stream.formats.files import plain_file
from stream.formats.urls import is_url

_COPIES_BYTES = 8 << 30  # of temporary disk, for each process


class _Copy:
    """An open temporary file whose name is gone already, so that even a killed process leaves nothing behind."""

    def __init__(self, path: Path) -> None:
        self.size = path.stat().st_size
        self.descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self.descriptor)


def is_copied(source: Source) -> bool:
    """Whether a file is read from a temporary copy, because it is at a URL or gzipped."""
    if is_url(source.path):
        return True
    with Path(source.path).open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


@contextlib.contextmanager
def opened(source: Source, max_mb: int) -> Iterator[BinaryIO]:
    """The unpacked content, from its start. The lock of the C libraries is held meanwhile."""
    copy = _copy(source, max_mb) if is_copied(source) else None
    with netcdf.LOCK, os.fdopen(os.dup(copy.descriptor), "rb", 0) if copy else Path(source.path).open("rb", 0) as file:
        file.seek(0)
        yield file


# Copies of one descriptor share their position, so a forked process must not use its parent's.
@cachetools.cached(
    cachetools.LRUCache(_COPIES_BYTES, getsizeof=lambda copy: copy.size),
    key=lambda source, _: (source, os.getpid()),
    lock=netcdf.LOCK,
)
def _copy(source: Source, max_mb: int) -> _Copy:
    with plain_file(source.path, max_mb) as path:
        return _Copy(path)
