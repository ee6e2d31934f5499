"""Observations as plain arrays, in an order that does not depend on how they came."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.jit.lanes import WIDTH
from thinning.observations import DIMENSION, value_names
from thinning.points import clock as clocks
from thinning.points.curve import curve_order
from thinning.points.geometry import places
from thinning.settings import Settings

LARGEST_VALUE = 1e30  # anything beyond is a fill value that was never decoded
INDEX = np.int32  # the type of long lists of points
PART = 1 << 16  # points whose passing results are held at once, so that these reuse the same memory


class Repeats(NamedTuple):
    """The rows that were merged into a point, other than the one that represents it."""

    rows: np.ndarray
    points: np.ndarray  # ascending


@dataclass(frozen=True)
class Points:
    """The distinct positions of each sheet, sheet by sheet along a space-filling curve."""

    names: list[str]
    places: np.ndarray  # (x, y, z and clock, padded point)
    values: np.ndarray  # (point, variable): means over coincident rows, less the background if that is fitted against
    rows: np.ndarray  # the row of the observations that represents each point
    repeats: Repeats
    sheet_starts: np.ndarray  # (sheet + 1,)
    sheet_spans: np.ndarray  # (sheet, 2), on the clock
    max_lag: float  # the most by which clocks that meet may differ
    priority: np.ndarray | None  # ranks from 0 to 1

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def xyz(self) -> np.ndarray:
        return self.places[:3, : len(self)].T

    @property
    def sheets(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sheet_spans)), np.diff(self.sheet_starts))

    def of_rows(self, rows: int) -> np.ndarray:
        """The point that each row of the observations belongs to, or -1."""
        points = np.full(rows, -1)
        points[self.rows], points[self.repeats.rows] = np.arange(len(self)), self.repeats.points
        return points

    def rows_of(self, points: np.ndarray) -> np.ndarray:
        """All the rows behind some points."""
        return np.r_[self.rows[points], self.repeats.rows[np.isin(self.repeats.points, points)]]

    def without(self, dropped: np.ndarray) -> Self:
        """All but some points, given in ascending order. A sheet may be left empty."""
        chosen, repeated = np.delete(np.arange(len(self)), dropped), renumber(self.repeats.points, dropped)
        return replace(
            self,
            places=self.places.take(pad(chosen), axis=1),
            values=self.values.take(chosen, axis=0),
            rows=self.rows[chosen],
            repeats=Repeats(self.repeats.rows[repeated >= 0], repeated[repeated >= 0]),
            sheet_starts=np.searchsorted(chosen, self.sheet_starts),
            priority=None if self.priority is None else self.priority[chosen],
        )


def renumber(points: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """The numbers of some points once others, given in ascending order, are gone; -1 for those, and for -1."""
    before = np.searchsorted(dropped, points)
    return np.where(dropped.take(before, mode="clip") == points, -1, points - before)


def pad(line: np.ndarray) -> np.ndarray:
    """Lengthen the last axis to whole vectors with copies of its last element."""
    return np.concatenate([line, *[line[..., -1:]] * (-line.shape[-1] % WIDTH)], axis=-1)


def numbers(dataset: xr.Dataset, name: str) -> np.ndarray:
    """A column as writable, contiguous float64, which is the one form that the compiled code is built for."""
    if name not in dataset.variables:
        raise DataError(f"the observations have no {name}")
    column = dataset.variables[name]
    if column.dims != (DIMENSION,) or column.dtype.kind not in "fiub":
        raise DataError(f"{name} must be numbers on the dimension {DIMENSION}, not {column.dtype} on {column.dims}")
    return np.require(column.values, np.float64, ["C", "W"])


def fitted_columns(observations: xr.Dataset, names: list[str], settings: Settings) -> list[np.ndarray]:
    """What is fitted: each variable, or its departure from the background."""
    if settings.background:
        return [numbers(observations, name) - numbers(observations, f"{name}_background") for name in names]
    return [numbers(observations, name) for name in names]


def on_earth(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    return (np.abs(lat) <= 90) & (np.abs(lon) <= 720)


def gather(observations: xr.Dataset, settings: Settings) -> Points:
    """Merge coincident rows, and leave out those with something missing."""
    lat, lon, names = numbers(observations, "lat"), numbers(observations, "lon"), value_names(observations)
    for name, variable in observations.variables.items():
        if DIMENSION in variable.dims and variable.ndim > 1 and name not in observations.coords:
            raise DataError(
                f"{name} has the dimensions {variable.dims}; give each channel or level a variable of its own"
            )
    if not names:
        raise DataError("the observations have no data variable to thin")
    if "count" in names:
        raise DataError("a variable named count would clash with the output's own; rename it")
    if len(lat) > (most := np.iinfo(INDEX).max // 2):
        raise DataError(f"{len(lat):,} observations are more than the {most:,} that can be thinned at once")
    columns, times = fitted_columns(observations, names, settings), clocks.milliseconds(observations)
    grouping, max_lag = clocks.group_columns(observations, settings), clocks.max_lag_ms(settings)
    usable = on_earth(lat, lon)
    for column in (times, *columns, *([grouping["pressure"]] if "pressure" in grouping else [])):
        usable &= (column < LARGEST_VALUE) & (column > -LARGEST_VALUE)
    good = slice(None) if usable.all() else np.flatnonzero(usable)
    lat, lon = lat[good], lon[good]
    groups = clocks.number_groups([column[good] for column in grouping.values()], len(lat))
    clock = clocks.read_clock(times[good], groups, max_lag)
    del times, groups
    spans = clocks.cut_sheets(clock, max_lag)
    sheets = np.searchsorted(spans[1:, 0], clock, "right")
    order, again = curve_order(lat, lon, sheets)
    starts = np.concatenate([[0], np.bincount(sheets, minlength=len(spans))]).cumsum()
    del sheets

    def rows_at(chosen: np.ndarray) -> np.ndarray:
        return chosen if isinstance(good, slice) else good[chosen]

    priority = np.nan_to_num(numbers(observations, "priority"), nan=-np.inf) if "priority" in observations else None
    repeats = Repeats(again, again)
    if len(again):
        tied = np.union1d(again - 1, again)
        merged = tied - np.searchsorted(again, tied, "right")
        order[tied] = order[tied][_rank_coincident(observations, rows_at(order[tied]), merged, priority, columns)]
        repeats = Repeats(rows_at(order[again]), again - np.arange(1, len(again) + 1))
        order, starts = np.delete(order, again), starts - np.searchsorted(again, starts)
    rows = rows_at(order)
    if priority is not None:
        priority = np.searchsorted(np.sort(priority[rows]), priority[rows]) / max(len(rows) - 1, 1)
    values = _mean_values(columns, rows, repeats)
    return Points(names, places(lat, lon, clock, order), values, rows, repeats, starts, spans, max_lag, priority)


def _mean_values(columns: list[np.ndarray], rows: np.ndarray, repeats: Repeats) -> np.ndarray:
    values = np.stack(columns, axis=1).take(rows, axis=0)  # one cache miss a row, not one a value
    if len(repeats.rows):
        merged, firsts, others = np.unique(repeats.points, return_index=True, return_counts=True)
        sums = np.stack([np.add.reduceat(column[repeats.rows], firsts) for column in columns], axis=1)
        values[merged] = (values[merged] + sums) / (1 + others[:, None])
    return values


def _rank_coincident(
    observations: xr.Dataset, rows: np.ndarray, points: np.ndarray, priority: np.ndarray | None, columns: list
) -> np.ndarray:
    """Order the rows of each point by their content, highest priority first, so that no sum depends on their order."""
    labels = [observations.variables[name].values for name in ("time", "source_index") if name in observations]
    keys = [key[rows] for key in (*([] if priority is None else [-priority]), *columns, *labels)]
    return np.lexsort([*keys[::-1], points])
