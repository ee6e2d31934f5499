"""The one way in which this project opens a netCDF or HDF5 file."""

import contextlib
import errno
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import netCDF4

from kernelcore.errors import DataError
from stream.netcdf3 import refuse_truncated

# The C libraries are not thread-safe, even on separate files, so this is held from open to close.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[netCDF4.Dataset]:
    """Open a file that is whole. What the library cannot read is a `DataError`."""
    refuse_truncated(path)
    try:
        # An absolute path, because the library would fetch anything that looks like an address.
        with LOCK, netCDF4.Dataset(path.absolute()) as file:
            yield file
    except (OSError, RuntimeError, UnicodeError, AttributeError) as error:
        reason = str(getattr(error, "strerror", None) or error)
        if isinstance(error, AttributeError | RuntimeError) and "NetCDF" not in reason:
            raise
        raise DataError(f"cut short, damaged or not netCDF or HDF5 ({reason})") from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[netCDF4.Dataset]:
    """Create a netCDF-4 file. A failure to write is an `OSError` with its true cause."""
    try:
        with LOCK, netCDF4.Dataset(path.absolute(), "w") as file:
            yield file
    except (OSError, RuntimeError) as error:
        # The library calls a full disk "HDF error" or "Permission denied"; a plain write tells which it is.
        with path.open("ab") as plain:
            plain.write(bytes(1 << 20))
        raise OSError(errno.EIO, str(error), str(path)) from None
