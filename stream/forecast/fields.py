"""What a forecast file holds, described in the same way for every format.

A *field* is one variable on one grid, at one time and level. An *entry* describes the fields that a file keeps under
one name, for one member of an ensemble: a GRIB message is an entry with one field, and a netCDF variable may have
thousands.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.feeds.sources import Source
from stream.forecast.grids.stencil import Grid
from stream.formats.marks import find_marks

PRESSURE = "pressure"  # levels in Pa
HEIGHT = "height"  # levels in metres above the surface
DEPTH = "depth"  # levels in metres below it
COLUMN = "column"  # an ocean's levels that follow its floor, as shares of the way down to it
SURFACE = "surface"  # also where a file states no level
TIME_TYPE = "datetime64[ms]"
LARGEST_VALUE = 1e15  # anything beyond is a fill value that the file did not declare
Axes = Literal["earth", "grid"]  # a vector's components point east and north, or along the grid's x and y


class Decoded(NamedTuple):
    """A field in memory."""

    grid: Grid
    values: np.ndarray  # flat, in the grid's order, with NaN at masked points


@dataclass(frozen=True, eq=False)
class Entry:
    """A variable of one forecast file, with the times and levels at which the file has it."""

    source: Source
    name: str
    aliases: frozenset[str]  # every name that `--forecast-var` may call it by, in lower case
    standard_name: str  # as `stream.forecast.meaning` spells it, or empty
    units: str
    level_kind: str  # one of the five above, or the file's own word
    levels: np.ndarray
    valid_times: np.ndarray  # a single NaT if the file states no time
    run_times: np.ndarray  # for each valid time, when the run began
    grid_name: Hashable  # the same for entries on one grid, and known without building the grid
    decode: Callable[[int, int], Decoded]  # takes the places in `valid_times` and `levels`
    axes: Axes | None = None  # if it is a component of a vector; None where the file does not say
    statistic: str = ""  # empty for a state at an instant; else MEAN, or a word such as "maximum" or "spread"
    interval: float = 0.0  # the milliseconds that a mean is taken over. Its valid time is the middle of them.
    hybrid: np.ndarray | None = None  # (level, 2): a level's pressure is the first plus the second times the surface's
    member: Hashable = None  # its label in an ensemble, if the file gives one
    is_of_the_sea: bool = False  # an ocean model's, whatever it is called

    @functools.cached_property
    def times(self) -> np.ndarray:
        """The valid times in milliseconds since 1970, with infinity for none."""
        return np.nan_to_num(milliseconds(self.valid_times), nan=np.inf)


class Field(NamedTuple):
    """One time and level of an entry."""

    entry: Entry
    time_index: int
    level_index: int

    @property
    def level(self) -> float:
        return float(self.entry.levels[self.level_index])


def milliseconds(times: np.ndarray) -> np.ndarray:
    """Since 1970, with NaN for no time."""
    return np.where(np.isnat(times), np.nan, times.astype(TIME_TYPE).view(np.int64))


def without_fills(values: np.ndarray, name: str, units: str) -> np.ndarray:
    """In single precision, which holds more digits than a forecast has, with NaN for fill values that are undeclared.

    Those are found as they are in observations, such as 0 K on land.
    """
    values = np.asarray(values, np.float32)
    known = values.ravel()
    if not (known.min() >= -LARGEST_VALUE and known.max() <= LARGEST_VALUE):  # or there is a NaN
        is_known = np.abs(values) <= LARGEST_VALUE
        values, known = np.where(is_known, values, np.float32(np.nan)), values[is_known]
    marks = find_marks(known, name=name, units=units)
    return np.where(np.isin(values, marks), np.float32(np.nan), values) if marks else values


def refuse_too_large(points: int, max_mb: int) -> None:
    if 8 * points > max_mb << 20:
        raise DataError(f"a field unpacks to more than {max_mb:,} MB; the limit is input.max_unpacked_mb")
