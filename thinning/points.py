"""Observations as plain arrays, in an order that does not depend on how they came."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.lanes import WIDTH
from thinning import clock as clocks
from thinning.geometry import curve_keys, places
from thinning.observations import DIMENSION, value_names
from thinning.settings import Settings

LARGEST_VALUE = 1e30  # anything beyond is a fill value that was never decoded


@dataclass(frozen=True)
class Points:
    """The distinct positions of each sheet, sheet by sheet along a space-filling curve."""

    names: list[str]
    places: np.ndarray  # (x, y, z and clock, padded point)
    values: np.ndarray  # (point, variable): means over coincident rows, less the background if that is fitted against
    rows: np.ndarray  # the row of the observations that represents each point
    sheet_starts: np.ndarray  # (sheet + 1,)
    sheet_spans: np.ndarray  # (sheet, 2), on the clock
    window: float  # the most by which clocks that meet may differ
    priority: np.ndarray | None  # ranks from 0 to 1

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def xyz(self) -> np.ndarray:
        return self.places[:3, : len(self)].T

    @property
    def sheets(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sheet_spans)), np.diff(self.sheet_starts))

    def take(self, chosen: np.ndarray) -> Self:
        """Some of the points, given in ascending order. A sheet may be left empty."""
        return replace(
            self,
            places=self.places.take(pad(chosen), axis=1),
            values=self.values.take(chosen, axis=0),
            rows=self.rows[chosen],
            sheet_starts=np.searchsorted(chosen, self.sheet_starts),
            priority=None if self.priority is None else self.priority[chosen],
        )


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


def curve_order(keys: np.ndarray, sheets: np.ndarray) -> np.ndarray:
    order = np.argsort(keys)
    if sheets.any():
        # NumPy sorts 16-bit integers in linear time.
        order = order[np.argsort(sheets.astype(np.min_scalar_type(sheets.max()))[order], kind="stable")]
    return order


def gather(observations: xr.Dataset, settings: Settings) -> tuple[Points, np.ndarray]:
    """The points, and the point that each row belongs to: -1 for a row with something missing."""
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
    columns, times = fitted_columns(observations, names, settings), clocks.milliseconds(observations)
    grouping, window = clocks.group_columns(observations, settings), clocks.window_ms(settings)
    usable = on_earth(lat, lon)
    for column in (times, *columns, *([grouping["pressure"]] if "pressure" in grouping else [])):
        usable &= np.abs(column) < LARGEST_VALUE
    good = slice(None) if usable.all() else np.flatnonzero(usable)
    lat, lon, rows = lat[good], lon[good], np.arange(len(usable))[good]
    groups = clocks.number_groups([column[good] for column in grouping.values()], len(rows))
    clock = clocks.read_clock(times[good], groups, window)
    spans = clocks.cut_sheets(clock, window)
    sheets, keys = np.searchsorted(spans[1:, 0], clock, "right"), curve_keys(lat, lon)
    order = curve_order(keys, sheets)
    keys, sheets = keys[order], sheets[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (keys[1:] != keys[:-1]) | (sheets[1:] != sheets[:-1])
    point, firsts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    priority = np.nan_to_num(numbers(observations, "priority"), nan=-np.inf) if "priority" in observations else None
    merging = len(firsts) < len(order)
    if merging:
        tied = np.flatnonzero(np.bincount(point)[point] > 1)
        order[tied] = order[tied][_rank_coincident(observations, rows[order[tied]], point[tied], priority, columns)]
    rows = rows[order]
    values = np.stack(columns, axis=1).take(rows, axis=0)  # one cache miss a row, not one a value
    point_of_row = np.full(len(usable), -1)
    point_of_row[rows] = point
    if merging:
        values = np.add.reduceat(values, firsts) / np.diff(firsts, append=len(order))[:, None]
        order, rows, sheets = order[firsts], rows[firsts], sheets[firsts]
    if priority is not None:
        priority = np.searchsorted(np.sort(priority[rows]), priority[rows]) / max(len(rows) - 1, 1)
    starts = np.searchsorted(sheets, np.arange(len(spans) + 1))
    return Points(names, places(lat, lon, clock, order), values, rows, starts, spans, window, priority), point_of_row


def _rank_coincident(
    observations: xr.Dataset, rows: np.ndarray, points: np.ndarray, priority: np.ndarray | None, columns: list
) -> np.ndarray:
    """Order the rows of each point by their content, highest priority first."""
    labels = [observations.variables[name].values for name in ("time", "source_index") if name in observations]
    keys = [key[rows] for key in (*([] if priority is None else [-priority]), *columns, *labels)]
    return np.lexsort([*keys[::-1], points])
