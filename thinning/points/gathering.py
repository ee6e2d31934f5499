"""From a dataset to points: leave out the rows that lack something, sort the rest, and merge coincident ones."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import MEMBERS
from thinning.observations import (
    DIMENSION,
    POOL_OFFSET,
    POOL_REACH,
    POOL_WIDTH,
    instrument_names,
    is_direction,
    pool_sizes,
    value_names,
)
from thinning.points import clock as clocks
from thinning.points.curve import curve_order
from thinning.points.geometry import places
from thinning.points.measurements import Measurements, background_names, ensemble_anomalies, error_weights, is_known
from thinning.points.points import INDEX, Points, Population, Repeats, numbers, on_earth
from thinning.settings import Settings


class _Clocks(NamedTuple):
    """Of the usable rows. Without several populations there is only `own`."""

    own: np.ndarray
    shared: np.ndarray | None
    populations: np.ndarray | None


def gather(observations: xr.Dataset, settings: Settings) -> Points:
    """The points of a dataset, in an order that does not depend on that of its rows."""
    lat = numbers(observations, "lat")
    lon = numbers(observations, "lon")
    _refuse_unfit_variables(observations)
    measurements = Measurements.of(observations, background_names(observations, settings))
    usable = on_earth(lat, lon) & measurements.usable()
    clock, shared_clock, populations = _read_clocks(observations, settings, measurements, usable)
    good = None if usable.all() else np.flatnonzero(usable)
    if good is not None:
        lat, lon = lat[good], lon[good]

    def rows_at(chosen: np.ndarray) -> np.ndarray:
        return chosen if good is None else good[chosen]

    max_lag = clocks.max_lag_ms(settings)
    spans = clocks.cut_sheets(clock, max_lag)
    sheets, starts = clocks.number_sheets(clock, spans)
    order, again = curve_order(lat, lon, sheets)
    del sheets

    weights = error_weights(observations, usable)
    priority = np.nan_to_num(numbers(observations, "priority"), nan=-np.inf) if "priority" in observations else None
    repeats = Repeats(again, again)
    if len(again):
        tied = np.union1d(again - 1, again)
        merged = tied - np.searchsorted(again, tied, "right")
        merits = [merit for merit in (priority, weights) if merit is not None]
        order[tied] = order[tied][_rank_coincident(observations, measurements, rows_at(order[tied]), merged, merits)]
        repeats = Repeats(rows_at(order[again]), again - np.arange(1, len(again) + 1))
        order = np.delete(order, again)
        starts -= np.searchsorted(again, starts)
    rows = rows_at(order)
    if priority is not None:
        priority = np.searchsorted(np.sort(priority[rows]), priority[rows]) / max(len(rows) - 1, 1)

    all_places, observed = places(lat, lon, clock, order), measurements.full_at(rows)
    values = observed - measurements.background_at(rows) if measurements.backgrounds else None
    del lat, lon, clock
    _average_coincident(observed, measurements.full_at, weights, rows, repeats)
    if values is not None:
        _average_coincident(values, measurements.fitted_at, weights, rows, repeats)
    sheet_populations = np.zeros(len(spans)) if populations is None else populations[order[starts[:-1]]]
    return Points(
        names=list(measurements.values),
        places=all_places,
        values=observed if values is None else values,
        rows=rows,
        repeats=repeats,
        sheet_starts=starts,
        sheet_spans=spans,
        max_lag=max_lag,
        populations=_list_populations(sheet_populations, measurements, rows[starts[:-1]]),
        departing=list(measurements.backgrounds),
        shared_clock=None if shared_clock is None else shared_clock[order],
        observed=observed if measurements.backgrounds else None,
        weights=None if weights is None else weights[rows],
        anomalies=ensemble_anomalies(observations, measurements, rows) if settings.is_forecast_aware else None,
        priority=priority,
        **_pools(observations, rows, repeats),
    )


def _pools(observations: xr.Dataset, rows: np.ndarray, repeats: Repeats) -> dict[str, Any]:
    """The fields of `Points` that only a pooled image has."""
    if (sizes := pool_sizes(observations)) is None:
        return {}
    totals = sizes[rows]
    np.add.at(totals, repeats.points, sizes[repeats.rows])
    offsets = np.stack([numbers(observations, POOL_OFFSET + name)[rows] for name in value_names(observations)], axis=1)
    return {"sizes": totals, "offsets": offsets, "reach": POOL_REACH * observations.attrs[POOL_WIDTH]}


def _refuse_unfit_variables(observations: xr.Dataset) -> None:
    unfitted = {*observations.coords, *map(MEMBERS.of, value_names(observations))}
    for name, variable in observations.variables.items():
        if DIMENSION in variable.dims and variable.ndim > 1 and name not in unfitted:
            raise DataError(
                f"{name} has the dimensions {variable.dims}; give each channel or level a variable of its own"
            )
    names = value_names(observations)
    if not names:
        raise DataError("the observations have no data variable to thin")
    if "count" in names:
        raise DataError("a variable named count would clash with the output's own; rename it")
    for name in names:
        if is_direction(name, observations.variables[name].attrs):
            raise DataError(
                f"{name} is a direction, in which 359 is next to 1; thin the eastward and northward components, "
                f'which stream.read(data, wind="SPEED,{name}") makes'
            )
    if (rows := observations.sizes[DIMENSION]) > (most := np.iinfo(INDEX).max // 2):
        raise DataError(f"{rows:,} observations are more than the {most:,} that can be thinned at once")


def _read_clocks(
    observations: xr.Dataset, settings: Settings, measurements: Measurements, usable: np.ndarray
) -> _Clocks:
    """Also takes the rows that lack a time or a pressure out of `usable`."""
    times = clocks.milliseconds(observations)
    columns = clocks.group_columns(observations, settings)
    usable &= is_known(times)
    if "pressure" in columns:
        usable &= is_known(columns["pressure"])
    good = slice(None) if usable.all() else np.flatnonzero(usable)
    times = times[good]
    max_lag = clocks.max_lag_ms(settings)
    dividing = [columns.pop(name)[good] for name in instrument_names(observations)]
    if measurements.backgrounds and not (have_one := measurements.have_background[good]).all():
        dividing.append(have_one)
    groups = clocks.number_groups([column[good] for column in columns.values()], len(times))
    shared = clocks.read_clock(times, groups, max_lag)
    if not dividing or not (populations := clocks.number_groups(dividing, len(times))).any():
        return _Clocks(shared, None, None)
    own = clocks.read_clock(times, clocks.number_groups([populations, groups], len(times)), max_lag)
    return _Clocks(own, shared, populations)


def _list_populations(of_sheets: np.ndarray, measurements: Measurements, first_rows: np.ndarray) -> list[Population]:
    """From the population and the first row of each sheet."""
    firsts = np.unique(of_sheets, return_index=True)[1].tolist()
    have_one = measurements.have_background[first_rows] if measurements.backgrounds else np.zeros(len(first_rows))
    ends = [*firsts[1:], len(of_sheets)]
    return [Population(first, end, bool(have_one[first])) for first, end in zip(firsts, ends, strict=False)]


def _rank_coincident(
    observations: xr.Dataset, measurements: Measurements, rows: np.ndarray, points: np.ndarray, merits: list[np.ndarray]
) -> np.ndarray:
    """Order the rows of each point by their content, the best first, so that no sum depends on how they came."""
    labels = [observations.variables[name].values for name in ("time", "source_index") if name in observations]
    content = [*measurements.values.values(), *measurements.backgrounds.values(), *labels]
    keys = [*(-merit[rows] for merit in merits), *(column[rows] for column in content)]
    return np.lexsort([*keys[::-1], points])


def _average_coincident(
    values: np.ndarray,
    values_at: Callable[[np.ndarray], np.ndarray],
    weights: np.ndarray | None,
    rows: np.ndarray,
    repeats: Repeats,
) -> None:
    """Give each point that stands for several rows the mean of their known values, weighted by their errors."""
    if not len(repeats.rows):
        return
    merged, firsts = np.unique(repeats.points, return_index=True)

    def weighed(some_rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The weighted values, and the weights."""
        fitted = values_at(some_rows)
        counts = ~np.isnan(fitted) * (1.0 if weights is None else weights[some_rows, None])
        fitted[np.isnan(fitted)] = 0
        return np.multiply(fitted, counts, out=fitted), counts

    both = zip(weighed(rows[merged]), weighed(repeats.rows), strict=True)
    sums, totals = (own + np.add.reduceat(others, firsts) for own, others in both)
    with np.errstate(invalid="ignore"):
        values[merged] = sums / totals
