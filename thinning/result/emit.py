"""Build the thinned dataset from what a method selected."""

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.observations import DIMENSION, PLACE_COLUMNS, REJECTED, SPIKES, category_names
from thinning.points import clock as clocks
from thinning.points.geometry import ROUNDING_KM, wrap_longitude
from thinning.points.points import numbers
from thinning.result.misfits import root_mean_squares
from thinning.result.model import Model, model_variables
from thinning.result.selection import Field, Selection
from thinning.settings import Settings
from thinning.tessellation.scale import NEARBY


def emit(observations: xr.Dataset, settings: Settings, selection: Selection) -> xr.Dataset:
    points = selection.points
    rows = points.rows[selection.kept]
    riders = {*observations.coords, *PLACE_COLUMNS, *category_names(observations)}
    taken = {
        str(name): _column(column.values.take(rows), column.attrs) if column.dims else column.copy()
        for name, column in observations.variables.items()
        if column.dims in ((DIMENSION,), ()) and name != DIMENSION
    }
    taken.setdefault("source_index", _column(rows, {"long_name": "row of the observations"}))
    for name, column in ({"lon": wrap_longitude(taken["lon"].values)} | selection.moved).items():
        taken[name] = _column(column, taken[name].attrs)
    misfits = root_mean_squares(selection.misfits, points, observations, settings)
    raw = (settings.values or observations.attrs.get("default_values")) == "raw" and not selection.moved
    for name, values, misfit in zip(points.names, selection.values.T, misfits.T, strict=True):
        measured, attributes = taken[name].values.astype(np.float64), taken[name].attrs
        units = {"units": attributes["units"]} if "units" in attributes else {}
        fitted = values + numbers(observations, f"{name}_background")[rows] if settings.background else values
        taken[name] = _column((measured if raw else fitted).copy(), attributes)
        taken[f"{name}_raw"] = _column(measured, {"long_name": f"{name} as measured"} | units)
        about = {"long_name": f"RMS misfit of {name} over the observations that this point stands for"}
        taken[f"{name}_misfit"] = _column(misfit.copy(), about | units)
    about = {"long_name": "number of observations that this point stands for", "units": "1"}
    taken["count"] = _column(selection.misfits.counts, about)
    if selection.fitted:
        model = _model(observations, selection, selection.fitted)
        parts = model_variables(model, points.names, taken["lat"].values, taken["lon"].values)
        if clash := parts.keys() & taken.keys():
            raise DataError(f"a variable named {min(clash)} would clash with the output's own; rename it")
        taken |= parts
    if len(spikes := selection.spike_rows):
        spikes = observations["source_index"].values[spikes] if "source_index" in observations else spikes
        about = {"long_name": "source_index of each row that was rejected as a spike"}
        taken[SPIKES] = xr.Variable("model_spike", np.sort(spikes), about)
    attributes = _attributes(observations, settings, selection)
    if not selection.fitted and (lag := _longest_lag(observations, selection, taken)) > points.max_lag:
        attributes["max_gap_minutes"] = lag / 60_000
    coordinates = xr.Coordinates({name: taken.pop(name) for name in list(taken) if name in riders}, indexes={})
    return xr.Dataset(taken, coordinates, attributes)


def _column(values: np.ndarray, attributes: dict) -> xr.Variable:
    return xr.Variable((DIMENSION,), values, attributes)


def _longest_lag(observations: xr.Dataset, selection: Selection, taken: dict[str, xr.Variable]) -> float:
    """In ms, from a merged row to the kept point that stands for it. Only such a row can exceed the time limit."""
    rows, points = selection.points.repeats
    if not len(rows):
        return 0.0
    kept_times = clocks.milliseconds(xr.Dataset(taken), selection.misfits.owners[points])
    return float(np.abs(clocks.milliseconds(observations, rows) - kept_times).max())


def _model(observations: xr.Dataset, selection: Selection, fitted: Field) -> Model:
    points, cells = selection.points, fitted.cells
    # Any point of a sheet ties that sheet's clock to real time, and its owner is in the same layer and categories.
    witnesses = points.sheet_starts[cells.sheets]
    shifts = clocks.milliseconds(observations, points.rows[witnesses]) - points.places[3, witnesses]
    spans = points.sheet_spans[cells.sheets] + shifts[:, None]
    radii = np.sqrt(cells.farthest) + NEARBY * selection.grid_step
    return Model(fitted.kernel, fitted.fits, radii, spans, selection.misfits.owners[witnesses].astype(np.int64))


def _attributes(observations: xr.Dataset, settings: Settings, selection: Selection) -> dict:
    attributes, notes, repeats = dict(observations.attrs), list(selection.notes), len(selection.points.repeats.rows)
    read = len(selection.points) + repeats + len(selection.spike_rows)
    if missing := observations.sizes[DIMENSION] - read:
        attributes[f"{REJECTED}missing"] = attributes.get(f"{REJECTED}missing", 0) + missing
    if repeats > 0.01 * read:
        notes.append(f"{repeats} rows repeat a position and were merged; the budget counts distinct positions")
    if len(selection.spike_rows) > max(0.02 * read, 10):
        share = len(selection.spike_rows) / read
        notes.append(f"{share:.0%} of the rows were taken for spikes; if they are real, give --no-spikes")
    return attributes | {
        "thinning_settings": settings.model_dump_json(),
        "observations_read": read,
        f"{REJECTED}spike": len(selection.spike_rows),
        "grid_step_km": selection.grid_step,
        "min_spacing_km": selection.spacing,
        "max_gap_km": selection.gap + ROUNDING_KM,
        "notes": "\n".join(notes),
        **selection.attributes,
    }
