"""Telling the kind of an input from its type or its first bytes, and opening it."""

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
from stream.formats import hdf4, netcdf3, obs_seq
from stream.formats.files import plain_file
from stream.formats.stores import is_store
from stream.formats.urls import local_copy
from stream.readers.containers.arrays.netcdf import NetcdfContainer
from stream.readers.containers.arrays.ragged import without_ragged_arrays
from stream.readers.containers.arrays.spectra import with_channels_apart
from stream.readers.containers.arrays.xarray import XarrayContainer
from stream.readers.containers.container import Container
from stream.readers.containers.tables.dart import SequenceContainer
from stream.readers.containers.tables.frame import FrameContainer
from stream.readers.containers.tables.text import TextContainer
from stream.settings.input import InputSettings

Readable: TypeAlias = str | Path | xr.Dataset | xr.DataArray | xr.DataTree | pd.DataFrame

_HDF5 = b"\x89HDF\r\n\x1a\n"
_PARQUET = b"PAR1"
_HEAD_BYTES = 1 << 16
_BUFR = re.compile(rb"BUFR...[\x02-\x04]", re.DOTALL)  # after a bulletin heading, if any
_OTHER_KINDS = {
    b"GRIB": "GRIB",
    b"PK\x03\x04": "a zip archive (also a spreadsheet or .npz)",
    b"BZh": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x1f\x8b": "gzipped twice",
    b"%PDF": "a PDF document",
    b"<": "a web page or XML",
}
_KINDS_READ = "netCDF, HDF5, HDF4, BUFR, DART, Parquet and text tables are read, plain or gzipped, and Zarr stores"


def source_label(source: Readable) -> str:
    """What messages call an input: its path or URL, or the type of an object in memory."""
    return os.fspath(source) if isinstance(source, str | os.PathLike) else type(source).__name__


@contextlib.contextmanager
def open_container(source: Readable, settings: InputSettings) -> Iterator[Container]:
    if isinstance(source, xr.Dataset | xr.DataArray | xr.DataTree):
        with netcdf.LOCK:  # it may have a netCDF file behind it
            yield _as_columns(XarrayContainer(source), settings.max_observations)
    elif isinstance(source, pd.DataFrame):
        yield FrameContainer(source)
    elif isinstance(source, str | os.PathLike):
        with (
            local_copy(source_label(source), settings.max_unpacked_mb) as path,
            _open_path(path, settings) as container,
        ):
            yield _as_columns(container, settings.max_observations)
    else:
        scene = "; of a satpy Scene, give scene[NAME]" if hasattr(source, "to_xarray_dataset") else ""
        raise UsageError(f"is not a path, a URL, a DataFrame, or xarray's Dataset, DataArray or DataTree{scene}")


def _as_columns(container: Container, max_observations: int) -> Container:
    return with_channels_apart(without_ragged_arrays(container, max_observations), max_observations)


@contextlib.contextmanager
def _open_path(path: Path, settings: InputSettings) -> Iterator[Container]:
    if is_store(path):
        from stream.readers.containers.arrays.zarr import ZarrContainer

        yield ZarrContainer(path, settings.max_unpacked_mb)
    elif path.is_dir():
        raise UsageError("is a folder; name its files, as in FOLDER/*.nc, or give the folder to tsvr replay")
    else:
        with plain_file(path, settings.max_unpacked_mb) as plain, _open_file(plain, settings) as container:
            container.path = plain
            yield container


@contextlib.contextmanager
def _open_file(path: Path, settings: InputSettings) -> Iterator[Container]:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
        is_netcdf = head.startswith((*netcdf3.SIGNATURES, _HDF5)) or _has_later_hdf5(file.fileno())
    # Neither HDF4 nor, depending on how it was built, ecCodes is thread-safe, so they share netCDF's lock.
    if is_netcdf:
        with netcdf.reading(path) as dataset:
            yield NetcdfContainer(dataset)
    elif head.startswith(hdf4.SIGNATURE):
        from stream.readers.containers.arrays.hdf4 import open_hdf4

        with netcdf.LOCK, open_hdf4(path) as arrays:
            yield arrays
    elif head.startswith(_PARQUET) and not head[len(_PARQUET) :][:1].decode("latin-1").isprintable():  # no heading
        from stream.readers.containers.tables.parquet import open_parquet

        with open_parquet(path, settings) as table:
            yield table
    elif obs_seq.is_sequence(head):
        yield SequenceContainer(path, settings.max_observations)
    elif _BUFR.search(head, 0, 256):
        from stream.readers.containers.bufr.container import open_bufr

        with netcdf.LOCK, open_bufr(path, settings.max_observations) as messages:
            yield messages
    else:
        _refuse_other_kinds(head)
        yield TextContainer(path, settings.fill)


def _has_later_hdf5(descriptor: int) -> bool:
    """Whether HDF5 follows a block that is the producer's own, of 512 bytes or any higher power of two."""
    powers = range(9, os.fstat(descriptor).st_size.bit_length())
    return any(os.pread(descriptor, len(_HDF5), 1 << power) == _HDF5 for power in powers)


def _refuse_other_kinds(head: bytes) -> None:
    signatures = (*netcdf3.SIGNATURES, _HDF5, hdf4.SIGNATURE, _PARQUET, b"BUFR")
    if any(signature.startswith(head[:4]) for signature in signatures) and len(head) < 8:
        raise DataError(f"cut short: it has only {len(head)} bytes")
    for signature, kind in _OTHER_KINDS.items():
        if head.startswith(signature):
            raise DataError(f"is {kind}; {_KINDS_READ}")
    if b"\0" in head and not head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise DataError(f"is of an unknown kind; {_KINDS_READ}")
