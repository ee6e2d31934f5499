"""Getting at the bytes of an input, wherever it is and whether or not it is gzipped."""

import contextlib
import gzip
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from kernelcore.errors import DataError, UsageError

MAX_UNPACKED_MB = 2048
_MEGABYTE = 1 << 20


@contextlib.contextmanager
def plain_file(source: str | Path, max_unpacked_mb: int = MAX_UNPACKED_MB) -> Iterator[Path]:
    """A local, unpacked file with the content of a path, pipe or fsspec URL."""
    with contextlib.ExitStack() as stack:
        path = Path(source)
        if "://" in str(source) or path.is_fifo() or path.is_char_device():
            path = stack.enter_context(_copy(_open_stream(str(source)), max_unpacked_mb))
        with path.open("rb") as file:
            signature = file.read(2)
        if signature == b"\x1f\x8b":
            try:
                with gzip.open(path) as packed:
                    path = stack.enter_context(_copy(packed, max_unpacked_mb))
            except (EOFError, zlib.error, gzip.BadGzipFile):
                raise DataError("cut short or damaged: the gzip stream is incomplete") from None
        if not path.stat().st_size:
            raise DataError("the file is empty")
        yield path


@contextlib.contextmanager
def naming(source: str | Path) -> Iterator[None]:
    """Begin the message of any error in the block with the name of the file."""
    try:
        yield
    except (DataError, UsageError) as error:
        raise type(error)(f"{source}: {error}") from None


def _open_stream(source: str) -> contextlib.AbstractContextManager:
    if "://" not in source:
        return Path(source).open("rb")
    import fsspec

    try:
        system, path = fsspec.url_to_fs(source)
    except (ImportError, ValueError) as error:
        raise UsageError(f"{error} (for S3, install tsvr[s3])") from None
    return system.open(path, "rb")


@contextlib.contextmanager
def _copy(opened: contextlib.AbstractContextManager, max_mb: int) -> Iterator[Path]:
    """On disk, so that a small file that unpacks to a huge one costs no memory."""
    with tempfile.NamedTemporaryFile(prefix="tsvr-") as copy:
        with opened as stream:
            while block := stream.read(_MEGABYTE):
                copy.write(block)
                if copy.tell() > max_mb * _MEGABYTE:
                    raise DataError(f"unpacks to more than {max_mb:,} MB; the limit is input.max_unpacked_mb")
        copy.flush()
        yield Path(copy.name)
