"""Rebuild the field from a thinned dataset."""

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning import clock as clocks
from thinning.cells import assign
from thinning.curve import curve_order
from thinning.geometry import places, wrap_longitude
from thinning.intake import standardise
from thinning.model import Model, evaluate, read_model
from thinning.neighbours import build_index, nearest
from thinning.observations import DIMENSION, PLACE_COLUMNS, value_names
from thinning.points import fitted_columns, numbers, on_earth, pad
from thinning.scale import NEARBY
from thinning.settings import Settings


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
    if settings.method in ("lssvr", "svr") and kept.sizes[DIMENSION]:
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
    lat, lon, window, size = numbers(at, "lat"), numbers(at, "lon"), clocks.window_ms(settings), kept.sizes[DIMENSION]
    timed = "time" in kept.variables and "time" in at.variables
    kept_times, times = clocks.milliseconds(kept), clocks.milliseconds(at) if timed else np.zeros(len(lat))
    # A time far from all the data has no value, and must not stretch the clock.
    in_time = (times >= kept_times.min() - 3 * window) & (times <= kept_times.max() + 3 * window) if timed else True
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
        clocks.read_clock(all_times, np.r_[groups, span_groups], window), [size, size + len(rows)]
    )
    lat, lon = lat[rows], lon[rows]
    order = curve_order(lat, lon, ((clock - clock.min()) // window).astype(np.int64))[0]
    where = places(lat, lon, clock, order)
    kept_lat, kept_lon = numbers(kept, "lat"), numbers(kept, "lon")
    reach = float(kept.attrs["max_gap_km"]) + NEARBY * float(kept.attrs["grid_step_km"])
    if timed:
        kept_places = places(kept_lat, kept_lon, kept_clock, np.arange(size))
        owners, squares = nearest(build_index(kept_places, size), where, where[3], window, reach)
    else:
        kept_places = places(kept_lat, kept_lon, groups[:size].astype(np.float64), np.arange(size))
        by_group = places(lat, lon, groups[size:].astype(np.float64), order)[3]
        owners, squares = nearest(build_index(kept_places, size), where, by_group, 0.0, reach)
        where[3] = kept_clock[owners]
    near = np.flatnonzero(squares[: len(rows)] <= reach * reach)
    # The nearest kept value stands wherever no fit reaches.
    values, spans = np.stack(fitted_columns(kept, names, settings), axis=1), spans.reshape(-1, 2)
    field[rows[order[near]]] = values[owners[near]]
    if model:
        _fill_from_model(field, rows[order[near]], where[:, near], model, spans, kept_places, window)
    # A merged point has one time, and the rows behind it may be a window farther from the point that covers it.
    lag = 2 * window if model else min(round(60_000 * float(kept.attrs.get("max_gap_minutes", 0))), 2 * window)
    if timed and lag and len(far := np.flatnonzero(squares[: len(rows)] > reach * reach)):
        some = where.take(pad(far), axis=1)
        owners, squares = nearest(build_index(kept_places, size), some, some[3], float(lag), reach)
        found = np.flatnonzero(squares[: len(far)] <= reach * reach)
        if model:
            _fill_from_model(field, rows[order[far[found]]], some[:, found], model, spans, kept_places, 0.0)
        else:
            field[rows[order[far[found]]]] = values[owners[found]]


def _fill_from_model(
    field: np.ndarray,
    rows: np.ndarray,
    where: np.ndarray,
    model: Model,
    spans: np.ndarray,
    kept_places: np.ndarray,
    window: float,
) -> None:
    """Use the sheet nearest in time that reaches each position."""
    sheets, cell_sheets = np.unique(spans, axis=0, return_inverse=True)
    later = np.searchsorted(sheets[:, 1], where[3])
    choices = np.clip(later + np.array([[-1], [0], [1]]), 0, len(sheets) - 1)
    lags = np.maximum(sheets[choices, 0] - where[3], where[3] - sheets[choices, 1])
    pending = np.ones(len(rows), bool)
    for rank in np.argsort(lags, axis=0, kind="stable"):
        choice, lag = (np.take_along_axis(table, rank[None], axis=0)[0] for table in (choices, lags))
        tried = np.flatnonzero(pending & (lag <= window))
        if len(tried):
            some = where.take(pad(tried), axis=1)
            cells = assign(model.fits.seed, cell_sheets.ravel(), some, choice[tried])
            for members, values in evaluate(model.kernel, model.fits, kept_places, some, cells):
                reached = cells.squares[members] <= model.radius[cells.cell_of[members]] ** 2
                done = tried[members[reached]]
                field[rows[done]], pending[done] = values[reached], False
