"""Rebuild the field from a thinned dataset."""

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.intake import standardise
from thinning.observations import DIMENSION, PLACE_COLUMNS, value_names
from thinning.points import clock as clocks
from thinning.points.curve import curve_order
from thinning.points.geometry import places, wrap_longitude
from thinning.points.neighbours import build_index
from thinning.points.points import fitted_columns, numbers, on_earth
from thinning.result.lookup import Lookup, Sheets
from thinning.result.model import Model, read_model
from thinning.settings import Settings
from thinning.tessellation.scale import NEARBY

_LEAST_LOT, _MOST_LOTS = 1 << 18, 32  # of positions; each lot pays for a pass over the cells


def settings_of(thinned: xr.Dataset) -> Settings:
    """The settings that a dataset was thinned with."""
    try:
        return Settings.model_validate_json(thinned.attrs["thinning_settings"])
    except (KeyError, ValueError):
        raise DataError("this was not thinned by tsvr: it has no valid thinning_settings attribute") from None


def restore(kept: xr.Dataset, at: xr.Dataset) -> xr.Dataset:
    """The field that `kept` carries, at the positions of `at`: one row for each of its rows, in its order.

    Values are missing away from the data, in space or in time. `at` needs the pressure and the category columns that
    the thinned observations had, and their backgrounds if departures were fitted. Without a time, each position takes
    the pass of the nearest kept point.
    """
    settings, at = settings_of(kept), standardise(at)
    names, model = value_names(kept), None
    if settings.traits.has_model and kept.sizes[DIMENSION]:
        model, names = read_model(kept)
    field = np.full((len(numbers(at, "lat")), len(names)), np.nan)
    if kept.sizes[DIMENSION] and len(field):
        _fill(field, kept, at, settings, model, names)
    if settings.background:
        field += np.stack([numbers(at, f"{name}_background") for name in names], axis=1)
    coordinates = {name: column for name, column in at.variables.items() if name in at.coords or name in PLACE_COLUMNS}
    coordinates["lon"] = at.variables["lon"].copy(data=wrap_longitude(at["lon"]))
    values = {
        name: (DIMENSION, line, kept[name].attrs if name in kept else {})
        for name, line in zip(names, field.T, strict=True)
    }
    return xr.Dataset(values, coordinates)


def _fill(
    field: np.ndarray, kept: xr.Dataset, at: xr.Dataset, settings: Settings, model: Model | None, names: list[str]
) -> None:
    lat, lon, max_lag, size = numbers(at, "lat"), numbers(at, "lon"), clocks.max_lag_ms(settings), kept.sizes[DIMENSION]
    timed = "time" in kept.variables and "time" in at.variables
    kept_times, times = clocks.milliseconds(kept), clocks.milliseconds(at) if timed else np.zeros(len(lat))
    # A time far from all the data has no value, and must not stretch the clock.
    in_time = (times >= kept_times.min() - 3 * max_lag) & (times <= kept_times.max() + 3 * max_lag) if timed else True
    rows = np.flatnonzero(on_earth(lat, lon) & in_time)
    if not len(rows):
        return
    ours = clocks.group_columns(kept, settings)
    theirs = clocks.group_columns(standardise(at.assign_attrs(categories=kept.attrs.get("categories", ""))), settings)
    if absent := ours.keys() - theirs.keys():
        raise DataError(f"the data were thinned by {absent.pop()}, so the positions to restore at need it too")
    groups = clocks.number_groups([np.r_[ours[name], theirs[name][rows]] for name in ours], size + len(rows))
    spans, span_groups = (model.time_span.ravel(), groups[model.layer_row].repeat(2)) if model else ([], groups[:0])
    all_times = np.r_[kept_times, times[rows] if timed else np.full(len(rows), kept_times[0]), spans]
    kept_clock, clock, spans = np.split(
        clocks.read_clock(all_times, np.r_[groups, span_groups], max_lag), [size, size + len(rows)]
    )
    lat, lon = lat[rows], lon[rows]
    order = curve_order(lat, lon, ((clock - clock.min()) // max_lag).astype(np.int64))[0]
    kept_axis, axis = (kept_clock, clock) if timed else np.split(groups.astype(np.float64), [size])
    lookup = Lookup(
        build_index(places(numbers(kept, "lat"), numbers(kept, "lon"), kept_axis, np.arange(size)), size),
        np.stack(fitted_columns(kept, names, settings), axis=1),
        Sheets(model, *_distinct(spans.reshape(-1, 2))) if model else None,
        km=float(kept.attrs["max_gap_km"]) + NEARBY * float(kept.attrs["grid_step_km"]),
        max_lag=max_lag,
        longest_lag=min(2 * max_lag, np.inf if model else np.rint(6e4 * float(kept.attrs.get("max_gap_minutes", 0)))),
    )
    for some in np.array_split(order, min(1 + len(order) // _LEAST_LOT, _MOST_LOTS)):
        where = places(lat, lon, axis, some)
        field[rows[some]] = lookup.at(where, len(some)) if timed else lookup.at_any_time(where, len(some), kept_clock)


def _distinct(spans: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sheets' spans, and the sheet of each cell. Sheets do not overlap, so their starts tell them apart."""
    _, firsts, of_cell = np.unique(spans[:, 0], return_index=True, return_inverse=True)
    return spans[firsts], of_cell
