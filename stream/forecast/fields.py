"""What a forecast file holds, described in the same way for every format.

A *field* is one variable on one grid, at one time and level. An *entry* describes the fields that a file keeps under
one name: a GRIB message is an entry with one field, and a netCDF variable may have thousands.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stream.feeds.sources import Source
from stream.forecast.grids import Grid

PRESSURE = "pressure"  # levels in Pa
HEIGHT = "height"  # levels in metres above the surface
DEPTH = "depth"  # levels in metres below it
SURFACE = "surface"  # also where a file states no level
SEA_TEMPERATURE = "sea_surface_temperature"
TIME_TYPE = "datetime64[ms]"
LARGEST_VALUE = 1e15  # anything beyond is a fill value that the file did not declare


class Decoded(NamedTuple):
    """A field in memory."""

    grid: Grid
    values: np.ndarray  # flat, in the file's order, with NaN at masked points


@dataclass(frozen=True, eq=False)
class Entry:
    """A variable of one forecast file, with the times and levels at which the file has it."""

    source: Source
    name: str
    aliases: frozenset[str]  # every name that `--forecast-var` may call it by, in lower case
    standard_name: str  # CF's, or empty. The wind along a grid's own axes is called eastward and northward too.
    units: str
    level_kind: str  # one of the four above, or the file's own word
    levels: np.ndarray
    valid_times: np.ndarray  # a single NaT if the file states no time
    run_times: np.ndarray  # for each valid time, when the run began
    decode: Callable[[int, int], Decoded]  # takes the places in `valid_times` and `levels`
    follows_grid: bool = False  # a wind component along a projected grid's axis, and not to the east or north
    is_instant: bool = True  # and not a mean or an extreme over some time
    member: int = 0  # of an ensemble
    keep_open: Callable[[], AbstractContextManager] = nullcontext  # within this, `decode` need not open the file again


class Field(NamedTuple):
    """One time and level of an entry."""

    entry: Entry
    time_index: int
    level_index: int

    @property
    def level(self) -> float:
        return float(self.entry.levels[self.level_index])


def as_field_values(values: np.ndarray) -> np.ndarray:
    """Flat and in single precision, which holds more digits than a forecast has, with NaN for every fill value."""
    flat = np.asarray(values, np.float32).ravel()
    if np.fmin.reduce(flat, initial=0) >= -LARGEST_VALUE and np.fmax.reduce(flat, initial=0) <= LARGEST_VALUE:
        return flat
    return np.where(np.abs(flat) > LARGEST_VALUE, np.float32(np.nan), flat)
