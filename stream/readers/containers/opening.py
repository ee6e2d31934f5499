"""Telling the kind of a file from its first bytes, and opening it."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream import netcdf
from stream.formats.files import plain_file
from stream.formats.netcdf3 import SIGNATURES
from stream.readers.containers.container import Container
from stream.readers.containers.netcdf import NetcdfContainer
from stream.readers.containers.text import TextContainer
from stream.settings.input import InputSettings

Readable: TypeAlias = str | Path | xr.Dataset | xr.DataArray | xr.DataTree | pd.DataFrame

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEAD_BYTES = 1 << 16
_BUFR = re.compile(rb"BUFR...[\x02-\x04]", re.DOTALL)  # after a bulletin heading, if any
_OTHER_KINDS = {
    b"GRIB": "GRIB",
    b"\x0e\x03\x13\x01": "HDF4",
    b"PK\x03\x04": "a zip archive (also a spreadsheet or .npz)",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x1f\x8b": "gzipped twice",
    b"%PDF": "a PDF document",
    b"<": "a web page or XML",
}
_KINDS_READ = "netCDF, HDF5, BUFR and text tables are read, plain or gzipped"


def source_label(source: Readable) -> str:
    """What messages call an input: its path or URL, or the type of an object in memory."""
    return str(source) if isinstance(source, str | os.PathLike) else type(source).__name__


@contextlib.contextmanager
def open_container(source: Readable, settings: InputSettings) -> Iterator[Container]:
    if not isinstance(source, str | Path):
        raise UsageError("is not a path or URL")
    with plain_file(source, settings.max_unpacked_mb) as path:
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
            is_netcdf = head.startswith((*SIGNATURES, _HDF5)) or _has_later_hdf5(file.fileno())
        if is_netcdf:
            with netcdf.reading(path) as dataset:
                yield NetcdfContainer(dataset)
        elif _BUFR.search(head, 0, 256):
            from stream.readers.containers.bufr import open_bufr

            # Whether ecCodes is thread-safe depends on how it was built.
            with netcdf.LOCK, open_bufr(path, settings.max_observations) as container:
                yield container
        else:
            _refuse_other_kinds(head)
            yield TextContainer(path)


def _has_later_hdf5(descriptor: int) -> bool:
    """HDF5 may follow a block that is the producer's own, of 512 bytes or any higher power of two."""
    powers = range(9, os.fstat(descriptor).st_size.bit_length())
    return any(os.pread(descriptor, len(_HDF5), 1 << power) == _HDF5 for power in powers)


def _refuse_other_kinds(head: bytes) -> None:
    if any(signature.startswith(head[:4]) for signature in (*SIGNATURES, _HDF5, b"BUFR")) and len(head) < 8:
        raise DataError(f"cut short: it has only {len(head)} bytes")
    for signature, kind in _OTHER_KINDS.items():
        if head.startswith(signature):
            raise DataError(f"is {kind}; {_KINDS_READ}")
    if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError(f"is of an unknown kind; {_KINDS_READ}")
