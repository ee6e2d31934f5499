"""How a writer gets at the input's own records, for a format that copies them.

An original is the content of one input. Each row says in its coordinates which original it came from, and which
records there. Coordinates ride along through thinning, joining and windows, so a writer needs only the rows and the
originals. A window may be written after its inputs are gone, so its pieces keep the originals, cut down to what is
still needed.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from thinning.observations import DIMENSION

ORIGINAL = "original_key"
# Records are counted from 0. A row may be made of two, as DART's winds are. NO_RECORD stands for one that it lacks.
RECORDS = ("original_record", "original_second_record")
NO_RECORD = -1


class Original(NamedTuple):
    """The bytes of an input, and those of its records that are not thinned and pass through to the output."""

    content: bytes
    passing: np.ndarray = np.empty(0, np.int64)
    passing_times: np.ndarray = np.empty(0, "datetime64[s]")

    def key(self) -> int:
        """A number that tells it from other originals, small enough to be exact in a column of floats."""
        return int.from_bytes(hashlib.sha256(self.content).digest()[:6])

    def passing_rows(self) -> xr.Dataset:
        """The passing records as rows that have a time and no known position."""
        nowhere = np.full(len(self.passing), np.nan)
        columns = {"time": self.passing_times, "lat": nowhere, "lon": nowhere}
        return xr.Dataset(coords={name: (DIMENSION, column) for name, column in columns.items()})

    def during(self, begin: float, end: float) -> Self:
        """With only those passing records whose times are in `(begin, end]`, in seconds since 1970."""
        seconds = self.passing_times.astype(np.int64)
        inside = (seconds > begin) & (seconds <= end)
        return self._replace(passing=self.passing[inside], passing_times=self.passing_times[inside])


Originals = dict[int, Original]  # by key


def with_records(rows: xr.Dataset, key: int, records: Sequence[np.ndarray]) -> xr.Dataset:
    """Add the coordinates that tie each row to its records in the original that has this key."""
    columns = {ORIGINAL: np.full(rows.sizes[DIMENSION], key), **dict(zip(RECORDS, records, strict=False))}
    return rows.assign_coords({name: (DIMENSION, column) for name, column in columns.items()})


def records_used(datasets: Sequence[xr.Dataset], key: int) -> np.ndarray:
    """The numbers, in order, of the records of one original that some rows stand for."""
    numbers = [
        rows.variables[name].values[rows.variables[ORIGINAL].values == key]
        for rows in datasets
        for name in RECORDS
        if name in rows.variables
    ]
    return np.setdiff1d(np.concatenate([[NO_RECORD], *numbers]), [NO_RECORD]).astype(np.int64)


def cut_down(
    datasets: Sequence[xr.Dataset], originals: Originals, excerpt: Callable[[bytes, np.ndarray], bytes]
) -> tuple[list[xr.Dataset], Originals]:
    """The same rows, tied to originals that hold only the records of those rows and the records that pass.

    `excerpt` is the format's own way of making a file of some of the records of another.
    """
    datasets = list(datasets)
    excerpts = {}
    for key, whole in originals.items():
        needed = np.union1d(records_used(datasets, key), whole.passing)
        short = Original(excerpt(whole.content, needed), needed.searchsorted(whole.passing), whole.passing_times)
        excerpts[short_key := short.key()] = short
        datasets = [_renumbered(rows, key, short_key, needed) for rows in datasets]
    return datasets, excerpts


def _renumbered(rows: xr.Dataset, old_key: int, new_key: int, remaining: np.ndarray) -> xr.Dataset:
    if ORIGINAL not in rows.variables:
        return rows
    is_moved = rows.variables[ORIGINAL].values == old_key
    columns = {ORIGINAL: np.where(is_moved, new_key, rows.variables[ORIGINAL].values)}
    for name in filter(rows.variables.__contains__, RECORDS):
        numbers = rows.variables[name].values
        columns[name] = np.where(is_moved & (numbers != NO_RECORD), remaining.searchsorted(numbers), numbers)
    return rows.assign_coords({name: (DIMENSION, column) for name, column in columns.items()})
