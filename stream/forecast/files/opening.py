"""Opening the netCDF files of a forecast as seldom as may be, since that costs more than reading a field."""

import contextlib
import mmap
import threading
from collections.abc import Iterator
from pathlib import Path

import netCDF4

from kernelcore.errors import DataError
from stream import netcdf
from stream.feeds.sources import Source
from stream.forecast.files import content
from stream.formats.netcdf3 import SIGNATURES, refuse_truncated

_MOST_OPEN = 4  # each has caches of its own


class _Thread(threading.local):
    """The files that this thread keeps open, from the least recently used on; None while it keeps none."""

    files: dict[Source, tuple[netCDF4.Dataset, contextlib.ExitStack]] | None = None


_THREAD = _Thread()


@contextlib.contextmanager
def keeping_files_open() -> Iterator[None]:
    """Within this, the last few files that were opened stay so. The lock of the C libraries is held with them."""
    if _THREAD.files is not None:
        yield
        return
    _THREAD.files = {}
    try:
        yield
    finally:
        files, _THREAD.files = _THREAD.files, None
        with contextlib.ExitStack() as closing:
            for _, opened in files.values():
                closing.callback(opened.close)


@contextlib.contextmanager
def open_netcdf(source: Source, max_mb: int) -> Iterator[netCDF4.Dataset]:
    """What the library cannot read is a `DataError`."""
    with keeping_files_open():
        files = _THREAD.files
        assert files is not None
        if source not in files:
            if len(files) == _MOST_OPEN:
                files.pop(next(iter(files)))[1].close()
            opened = contextlib.ExitStack()
            files[source] = opened.enter_context(_open_afresh(source, max_mb)), opened
        files[source] = files.pop(source)
        try:
            yield files[source][0]
        except (RuntimeError, UnicodeError) as error:
            raise DataError(f"cut short or damaged ({error})") from None


@contextlib.contextmanager
def _open_afresh(source: Source, max_mb: int) -> Iterator[netCDF4.Dataset]:
    if not content.is_copied(source):
        with netcdf.reading(Path(source.path)) as file:
            yield file
        return
    with content.opened(source, max_mb) as copy:
        if copy.read(4) in SIGNATURES:
            refuse_truncated(copy)
        try:
            with netCDF4.Dataset("copy", memory=mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)) as file:
                yield file
        except (OSError, RuntimeError) as error:
            raise DataError(f"cut short or damaged ({error})") from None
