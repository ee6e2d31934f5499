"""Loading the libraries that come with an extra, and naming the extra of one that is missing."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from kernelcore.errors import UsageError

_NEEDS = {
    "bufr": "reading BUFR needs ecCodes",
    "grib": "reading GRIB needs ecCodes",
    "hdf4": "reading HDF4 needs pyhdf",
    "parquet": "reading Parquet needs pyarrow",
    "projections": "a projected grid needs pyproj",
    "zarr": "reading Zarr needs the zarr package",
}


@contextlib.contextmanager
def importing_extra(extra: str) -> Iterator[None]:
    """If an import within the block fails, say what to install."""
    try:
        yield
    except (ImportError, RuntimeError):  # ecCodes raises the second if its C library is missing
        raise UsageError(f"{_NEEDS[extra]}: pip install 'tsvr[{extra}]'") from None


def load_eccodes(format_name: str) -> Any:
    """ecCodes, with its log silenced, for "BUFR" or "GRIB"."""
    with importing_extra(format_name.lower()):
        import eccodes
    # ecCodes would print its own account of each fault that is also raised as an error.
    eccodes.codes_context_set_logging(_nowhere())
    return eccodes


@functools.cache
def _nowhere() -> TextIO:
    """Kept open for good, since ecCodes holds on to it."""
    return Path(os.devnull).open("w")
