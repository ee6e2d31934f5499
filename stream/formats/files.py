"""Getting at the bytes of an input, wherever it is and whether or not it is gzipped."""

import collections
import contextlib
import gzip
import os
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError, UsageError
from stream.formats.secret_urls import hide
from stream.formats.urls import local_copy

MAX_UNPACKED_MB = 2048
TOO_LARGE = "unpacks to more than {:,} MB; the limit is input.max_unpacked_mb"
_MEGABYTE = 1 << 20


@contextlib.contextmanager
def plain_file(source: str | Path, max_unpacked_mb: int = MAX_UNPACKED_MB) -> Iterator[Path]:
    """A local, unpacked file with the content of a path, pipe or fsspec URL."""
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(local_copy(source, max_unpacked_mb))
        if path.is_fifo() or path.is_char_device():
            with path.open("rb") as stream:
                path = stack.enter_context(_saved(_blocks(stream, max_unpacked_mb)))
        with path.open("rb") as file:
            signature = file.read(2)
        if signature == b"\x1f\x8b":
            path = stack.enter_context(_saved(_gunzip(path, max_unpacked_mb)))
        if not path.stat().st_size:
            raise DataError("the file is empty")
        yield path


@contextlib.contextmanager
def naming(source: str | Path) -> Iterator[None]:
    """Begin the message of any error in the block with the name of the file."""
    try:
        yield
    except (DataError, UsageError) as error:
        raise type(error)(f"{hide(source)}: {error}") from None


def _blocks(stream: Any, max_mb: int) -> Iterator[bytes]:
    size = 0
    while block := stream.read(_MEGABYTE):
        if (size := size + len(block)) > max_mb * _MEGABYTE:
            raise DataError(TOO_LARGE.format(max_mb))
        yield block


def _gunzip(path: Path, max_mb: int) -> Iterator[bytes]:
    """Unpack in blocks. A file that swells like no real product is measured first, so refusing it costs no disk."""
    try:
        with path.open("rb") as packed, gzip.open(packed) as stream:
            for number, block in enumerate(_blocks(stream, max_mb)):
                if number == 32 and packed.tell() < _MEGABYTE:
                    # The last four bytes give the last member's size modulo 4 GiB: never more than the whole.
                    trailer = os.pread(packed.fileno(), 4, path.stat().st_size - 4)
                    if int.from_bytes(trailer, "little") > max_mb * _MEGABYTE:
                        raise DataError(f"is cut short, or {TOO_LARGE.format(max_mb)}")
                    with gzip.open(path) as again:
                        collections.deque(_blocks(again, max_mb), maxlen=0)
                yield block
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError("cut short or damaged: the gzip stream is incomplete") from None


@contextlib.contextmanager
def _saved(blocks: Iterator[bytes]) -> Iterator[Path]:
    """Write blocks to a temporary file, so that a large input costs no memory."""
    with tempfile.NamedTemporaryFile(prefix="tsvr-") as copy:
        copy.writelines(blocks)
        copy.flush()
        yield Path(copy.name)
