"""Which observations may meet.

Layers and categories form groups. Each group gets a stretch of one clock to itself, so that a single test, whether
two clocks differ by more than the time limit, keeps groups and passes apart. A sheet is a span of that clock no longer
than the time limit: all its observations may share a fit. Clocks are whole milliseconds held in floats.
"""

import math

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.jit.decorators import lean
from thinning.observations import category_names, level_names
from thinning.points.categories import identities
from thinning.settings import Settings

_EVEN_LAYERS_M = 10.0  # layers of depth or height thicken in proportion to their level from about here on
_THICKEST_LAYERS_M = 5000.0  # and no further from here on


def max_lag_ms(settings: Settings) -> float:
    """The time limit: the most by which the clocks of two observations that meet may differ."""
    return float(round(min(max(settings.max_minutes_apart * 60_000, 1), 1e12)))


def milliseconds(dataset: xr.Dataset, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Since 1970; NaN where the time is missing, and 0 throughout for a snapshot."""
    times = dataset.variables["time"].values if "time" in dataset.variables else np.array(0, "datetime64[ms]")
    if times.dtype.kind != "M":
        raise DataError(f"time must be datetime64, not {times.dtype}")
    times = (times if times.ndim else np.broadcast_to(times, dataset.variables["lat"].shape))[rows]
    if times.dtype == "datetime64[ns]":  # as xarray holds them; dividing is three times as fast as converting
        result = np.floor_divide(times.view(np.int64), 1_000_000, out=np.empty(times.shape))
    else:
        result = times.astype("datetime64[ms]").view(np.int64).astype(np.float64)
    result[np.isnat(times)] = np.nan
    return result


def group_columns(dataset: xr.Dataset, settings: Settings) -> dict[str, np.ndarray]:
    """The columns that must all be equal within a group: the categories, and the number of each row's layer."""
    if absent := [name for name in category_names(dataset) if name not in dataset.variables]:
        raise DataError(f"the category column {absent[0]} is missing")
    columns = {name: identities(dataset.variables[name].values) for name in category_names(dataset)}
    thickness = settings.layer_percent / 100
    if "pressure" in category_names(dataset):  # the levels of a profile, which get thin layers as depths do
        columns["pressure"] = np.rint(np.log(np.maximum(dataset.variables["pressure"].values, 1e-6)) / thickness)
    elif "pressure" in dataset.variables:
        columns["pressure"] = np.floor(dataset.variables["pressure"].values / (100.0 * settings.layer_hpa))
    for name in level_names(dataset):
        levels = dataset.variables[name].values.astype(np.float64)
        near = np.clip(levels, -_THICKEST_LAYERS_M, _THICKEST_LAYERS_M)
        stretched = np.arcsinh(near / _EVEN_LAYERS_M) + (levels - near) / _THICKEST_LAYERS_M
        columns.setdefault(name, np.rint(stretched / thickness))
    return columns


def number_groups(columns: list[np.ndarray], rows: int) -> np.ndarray:
    """One number for each combination of values, whatever the order of the rows. Missing is a value of its own."""
    groups = np.zeros(rows, np.int64)
    for column in columns:
        codes, values = pd.factorize(column, sort=True)
        groups = pd.factorize(groups * (len(values) + 1) + codes + 1, sort=True)[0]
    return groups


def read_clock(times: np.ndarray, groups: np.ndarray, max_lag: float) -> np.ndarray:
    """The clock of each row: its time, moved into the stretch that belongs to its group."""
    if not len(times):
        return times
    first, last_group = times.min(), groups.max()
    if not last_group:
        return times - first
    stretch = times.max() - first + 2 * max_lag + 1
    if stretch * (last_group + 1) > 2.0**52:
        raise DataError(f"{last_group + 1} layers and categories over {stretch / 86.4e6:.0f} days are too many at once")
    return times - first + groups * stretch


def cut_sheets(clock: np.ndarray, max_lag: float) -> np.ndarray:
    """The first and last clock of each sheet, of shape (sheet, 2)."""
    if not len(clock):
        return np.empty((0, 2))
    ticks = clock[np.r_[True, clock[1:] != clock[:-1]]]  # the rows of a scan line need only one
    if np.ptp(ticks) <= max_lag:
        return np.array([[ticks.min(), ticks.max()]])
    ticks.sort()
    steps = np.diff(ticks)
    breaks = np.flatnonzero(steps > max_lag)
    sheets, pending = [], list(zip(np.r_[0, breaks + 1], np.r_[breaks, len(ticks) - 1], strict=True))
    while pending:
        first, last = pending.pop()
        pieces = math.ceil((ticks[last] - ticks[first]) / max_lag)
        if pieces <= 1:
            sheets.append((ticks[first], ticks[last]))
            continue
        # Cut at the longest pause that does not force an extra sheet; of equal pauses, at the middle one.
        earliest, latest = ticks[last] - (pieces - pieces // 2) * max_lag, ticks[first] + pieces // 2 * max_lag
        begin = max(first, np.searchsorted(ticks, earliest) - 1)
        pauses = steps[begin : min(last, np.searchsorted(ticks, latest, "right"))]
        longest = np.flatnonzero(pauses == pauses.max())
        cut = begin + longest[len(longest) // 2]
        pending += [(first, cut), (cut + 1, last)]
    return np.array(sorted(sheets))


def number_sheets(clock: np.ndarray, spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sheet of each row, and where each sheet starts once the rows are sorted, of shape (sheet + 1,)."""
    sheets, sizes = np.empty(len(clock), np.int64), np.zeros(len(spans) + 1, np.int64)
    _fill_sheets(clock, spans, sheets, sizes[1:])
    return sheets, sizes.cumsum()


@lean
def _fill_sheets(clock: np.ndarray, spans: np.ndarray, sheets: np.ndarray, sizes: np.ndarray) -> None:
    """Rows mostly come in order of time, so one bisection serves a long run of them."""
    row = 0
    while row < len(clock):
        sheet, end, first = 0, len(spans), row
        while end - sheet > 1:
            middle = (sheet + end) // 2
            sheet, end = (middle, end) if spans[middle, 0] <= clock[row] else (sheet, middle)
        earliest, latest, row = spans[sheet, 0], spans[sheet, 1], row + 1
        while row < len(clock) and earliest <= clock[np.uint64(row)] <= latest:
            row += 1
        sheets[first:row] = sheet
        sizes[sheet] += row - first
