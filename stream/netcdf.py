"""The one way in which this project opens a netCDF or HDF5 file."""

import contextlib
import errno
import fcntl
import os
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import netCDF4

from kernelcore.errors import DataError, UsageError
from stream.formats.netcdf3 import SIGNATURES, refuse_truncated

# The C libraries are not thread-safe, even on separate files, so this is held from open to close.
LOCK = threading.RLock()
os.register_at_fork(before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[netCDF4.Dataset]:
    """Open a file that is whole. What the library cannot read is a `DataError`."""
    with path.open("rb") as plain:
        if plain.read(4) in SIGNATURES:
            refuse_truncated(plain)
        else:
            _refuse_backslash(path)
    try:
        with _opened(path, "r") as file:
            yield file
    except (OSError, RuntimeError, UnicodeError, AttributeError) as error:
        reason = str(getattr(error, "strerror", None) or error)
        if isinstance(error, AttributeError | RuntimeError) and "NetCDF" not in reason:
            raise
        if _is_being_written(path):
            raise OSError(errno.EAGAIN, "Locked by a program that has it open for writing", str(path)) from None
        if "undefined filter" in reason or "HDF5 attribute" in reason:
            raise DataError(f"damaged, or uses a part of HDF5 that the netCDF library lacks ({reason})") from None
        raise DataError(f"cut short, damaged or not netCDF or HDF5 ({reason})") from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[netCDF4.Dataset]:
    """Create a netCDF-4 file. A failure to write is an `OSError` with its true cause."""
    _refuse_backslash(path)
    try:
        with _opened(path, "w") as file:
            yield file
    except (OSError, RuntimeError, UnicodeDecodeError) as error:
        # The library calls a full disk "HDF error" or "Permission denied"; a plain write tells which it is.
        with path.open("ab") as plain:
            plain.write(bytes(1 << 20))
        raise OSError(errno.EIO, str(error), str(path)) from None


def attributes(owner: netCDF4.Dataset | netCDF4.Variable) -> dict[str, Any]:
    """Read the attributes, but for those that the library cannot: the opaque, and those of variable length."""
    found = {}
    for name in owner.ncattrs():
        try:
            found[name] = owner.getncattr(name)
        except KeyError:
            continue
    return found


@contextlib.contextmanager
def _opened(path: Path, mode: Literal["r", "w"]) -> Iterator[netCDF4.Dataset]:
    # Absolute, because the library would fetch what looks like an address. Latin-1 lets any bytes through.
    name = os.fsencode(path.absolute()).decode("latin-1")
    # In two steps, because a failed open can leave the file to the garbage collector, which takes no lock.
    file = netCDF4.Dataset.__new__(netCDF4.Dataset)
    with LOCK:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "WARNING: .*unsupported")  # types that hold no observations
                netCDF4.Dataset.__init__(file, name, mode, encoding="latin-1")
            yield file
        finally:
            if file.isopen():
                file.close()


def _refuse_backslash(path: Path) -> None:
    if "\\" in str(path.absolute()):
        raise UsageError("the netCDF library takes a backslash in a path for a slash; rename the file or its folder")


def _is_being_written(path: Path) -> bool:
    """Whether HDF5 holds the file under the exclusive lock of a writer, which netCDF reports as it does damage."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
