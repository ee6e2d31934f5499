"""Build the thinned dataset from what a method selected."""

import json

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import BACKGROUND, ERROR, MISFIT, RAW
from thinning.observations import (
    DIMENSION,
    PLACE_COLUMNS,
    POOL,
    REJECTED,
    SCREENS,
    category_names,
    has_column,
    observation_count,
    pool_sizes,
)
from thinning.points import clock as clocks
from thinning.points.geometry import ROUNDING_KM, wrap_longitude
from thinning.points.measurements import Measurements, background_names
from thinning.points.points import numbers, pad
from thinning.points.spacing import nearest_kept
from thinning.result.departures import Departures, departure_sums, without_departures
from thinning.result.misfits import root_mean_squares
from thinning.result.model import Model, model_variables
from thinning.result.selection import FittedField, Selection
from thinning.settings import Settings
from thinning.tessellation.scale import NEARBY


def emit(observations: xr.Dataset, settings: Settings, selection: Selection) -> xr.Dataset:
    """The kept rows with their new values, their counts and misfits, and the model."""
    points = selection.points
    departing = background_names(observations, settings)
    taken = _kept_rows(observations, selection)
    misfits = root_mean_squares(selection.misfits, points, Measurements.of(observations, departing))
    is_raw = settings.emits_raw(observations.attrs)
    for q, name in enumerate(points.names):
        measured = taken[name].values.astype(np.float64)
        written = (measured if is_raw else selection.values[:, q]).copy()
        attributes = without_departures(taken[name].attrs)
        if has_column(observations, background := BACKGROUND.of(name)):
            of_input = numbers(observations, name), numbers(observations, background), pool_sizes(observations)
            attributes |= Departures.of(departure_sums(*of_input)).attributes("input")
            attributes |= Departures.of(departure_sums(written, taken[background].values)).attributes("kept")
        units = {"units": attributes["units"]} if "units" in attributes else {}
        taken[name] = _column(written, attributes)
        taken[RAW.of(name)] = _column(measured, {"long_name": f"{name} as measured"} | units)
        about = {"long_name": f"RMS misfit of {name} over the observations that this point stands for"}
        taken[MISFIT.of(name)] = _column(misfits[:, q].copy(), about | units)
        if selection.variance_shares is not None and not is_raw and (error := taken.get(ERROR.of(name))) is not None:
            shares = settings.error_share + (1 - settings.error_share) * selection.variance_shares[:, q]
            taken[ERROR.of(name)] = _column(error.values * np.sqrt(shares), error.attrs)
    about = {"long_name": "number of observations that this point stands for", "units": "1"}
    taken["count"] = _column(selection.misfits.counts, about)
    if selection.fitted:
        model = _model(observations, selection, selection.fitted)
        parts = model_variables(model, points.names, taken["lat"].values, taken["lon"].values)
        if clash := parts.keys() & taken.keys():
            raise DataError(f"a variable named {min(clash)} would clash with the output's own; rename it")
        taken |= parts
    for reason, rows in selection.rejected.items():
        if len(rows):
            rows = observations["source_index"].values[rows] if "source_index" in observations else rows
            about = {"long_name": f"source_index of each row that was rejected for the reason {reason}"}
            taken[SCREENS[reason]] = xr.Variable(f"model_{reason}", np.sort(rows), about)
    attributes = _attributes(observations, settings, selection, departing)
    if not selection.fitted and (lag := _longest_lag(observations, selection, taken)) > points.max_lag:
        attributes["max_gap_minutes"] = lag / 60_000
    coordinate_names = {*observations.coords, *PLACE_COLUMNS, *category_names(observations)}
    coordinates = xr.Coordinates(
        {name: taken.pop(name) for name in list(taken) if name in coordinate_names}, indexes={}
    )
    return xr.Dataset(taken, coordinates, attributes)


def _kept_rows(observations: xr.Dataset, selection: Selection) -> dict[str, xr.Variable]:
    """Every column at the kept rows, or where the method has moved them to."""
    rows = selection.points.rows[selection.kept]

    def at_rows(name: str, column: xr.Variable) -> xr.Variable:
        values = selection.moved[name] if name in selection.moved else column.values.take(rows)
        return _column(wrap_longitude(values) if name == "lon" else values, column.attrs)

    taken = {
        str(name): at_rows(str(name), column) if column.dims else column.copy()
        for name, column in observations.variables.items()
        if column.dims in ((DIMENSION,), ()) and name != DIMENSION and not str(name).startswith(POOL)
    }
    taken.setdefault("source_index", _column(rows, {"long_name": "row of the observations"}))
    return taken


def _column(values: np.ndarray, attributes: dict) -> xr.Variable:
    return xr.Variable((DIMENSION,), values, attributes, fastpath=values.dtype.kind == "f")


def _longest_lag(observations: xr.Dataset, selection: Selection, taken: dict[str, xr.Variable]) -> float:
    """In ms, from a merged row to the kept point that stands for it. Only such a row can exceed the time limit."""
    rows, points = selection.points.repeats
    if not len(rows):
        return 0.0
    kept_times = clocks.milliseconds(xr.Dataset(taken), selection.misfits.owners[points])
    return float(np.abs(clocks.milliseconds(observations, rows) - kept_times).max())


def _model(observations: xr.Dataset, selection: Selection, fitted: FittedField) -> Model:
    points, cells = selection.points, fitted.cells
    # Any point of a sheet ties that sheet's clock to real time, and its owner is in the same layer and categories.
    sheet_firsts = points.sheet_starts[cells.sheets]
    shifts = clocks.milliseconds(observations, points.rows[sheet_firsts]) - points.places[3, sheet_firsts]
    spans = points.sheet_spans[cells.sheets] + shifts[:, None]
    radii = np.sqrt(cells.farthest) + points.reach + NEARBY * selection.grid_step
    if points.shared_clock is None:
        return Model(fitted.kernel, fitted.fits, radii, spans, selection.misfits.owners[sheet_firsts].astype(np.int64))
    # Here the owner may be another population's. A sheet whose own gave way altogether has no fit to store.
    where = points.places.take(pad(sheet_firsts), axis=1)
    layer_rows = nearest_kept(points.places, selection.kept, points.max_lag, where)[0][: len(sheet_firsts)]
    stays = layer_rows >= 0
    fits = fitted.fits.part(stays, stays.repeat(fitted.fits.terms))
    return Model(fitted.kernel, fits, radii[stays], spans[stays], layer_rows[stays].astype(np.int64))


def _attributes(observations: xr.Dataset, settings: Settings, selection: Selection, departing: list[str]) -> dict:
    attributes = dict(observations.attrs)
    notes = list(selection.notes)
    repeats = len(selection.points.repeats.rows)
    read = int(selection.misfits.counts.sum()) + sum(map(len, selection.rejected.values()))
    if missing := observation_count(observations) - read:
        attributes[f"{REJECTED}missing"] = attributes.get(f"{REJECTED}missing", 0) + missing
    if repeats > 0.01 * read:
        notes.append(f"{repeats} rows repeat a position and were merged; the budget counts distinct positions")
    rejected = {"spike": 0} | {reason: len(rows) for reason, rows in selection.rejected.items()}
    if rejected["spike"] > max(0.02 * read, 10):
        notes.append(
            f"{rejected['spike'] / read:.0%} of the rows were taken for spikes; if they are real, give --no-spikes"
        )
    if reason := attributes.get("background_ignored"):
        notes.append(f"the background was not used: {reason}")
    background = "none"
    if departing:
        background = attributes.get("background_source") or ", ".join(BACKGROUND.of(name) for name in departing[:3])
        attributes["background_variables"] = json.dumps(departing)
    return attributes | {
        "thinning_settings": settings.model_copy(update={"background": bool(departing)}).model_dump_json(),
        "background_used": background,
        "observations_read": read,
        **{f"{REJECTED}{reason}": rows for reason, rows in rejected.items()},
        "grid_step_km": selection.grid_step,
        "min_spacing_km": selection.spacing,
        "max_gap_km": selection.gap + ROUNDING_KM,
        "notes": "\n".join(notes),
        **selection.attributes,
    }
