"""Build the thinned dataset from what a method selected."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.observations import DIMENSION, PLACE_COLUMNS, REJECTED, SPIKES, category_names
from thinning.points import clock as clocks
from thinning.points.geometry import ROUNDING_KM, wrap_longitude
from thinning.points.points import Points, numbers
from thinning.result.misfits import root_mean_squares
from thinning.result.model import Model, model_variables
from thinning.result.selection import Field, Selection
from thinning.settings import Settings
from thinning.tessellation.scale import NEARBY


class Source(NamedTuple):
    observations: xr.Dataset
    settings: Settings
    points: Points
    spikes: np.ndarray  # rows


def emit(source: Source, selection: Selection) -> xr.Dataset:
    observations, settings, points = source[:3]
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
        model = _model(source, selection, selection.fitted)
        parts = model_variables(model, points.names, taken["lat"].values, taken["lon"].values)
        if clash := parts.keys() & taken.keys():
            raise DataError(f"a variable named {min(clash)} would clash with the output's own; rename it")
        taken |= parts
    if len(source.spikes):
        spikes = observations["source_index"].values[source.spikes] if "source_index" in observations else source.spikes
        about = {"long_name": "source_index of each row that was rejected as a spike"}
        taken[SPIKES] = xr.Variable("model_spike", np.sort(spikes), about)
    attributes = _attributes(source, selection)
    if not selection.fitted and (lag := _longest_lag(source, selection, taken)) > points.window:
        attributes["max_gap_minutes"] = lag / 60_000
    # The public constructor aligns and copies every variable, which is a fifth of the time on a 3-minute granule.
    columns: dict = taken
    return xr.Dataset._construct_direct(columns, riders & taken.keys(), attrs=attributes)


def _column(values: np.ndarray, attributes: dict) -> xr.Variable:
    # The fast path skips checks that would be most of the work on a small granule.
    return xr.Variable((DIMENSION,), values, attributes, fastpath=True)


def _longest_lag(source: Source, selection: Selection, taken: dict[str, xr.Variable]) -> float:
    """In ms, from a merged row to the kept point that stands for it. Only such a row can be over a window away."""
    rows, points = source.points.repeats
    if not len(rows):
        return 0.0
    kept_times = clocks.milliseconds(xr.Dataset(taken), selection.misfits.owners[points])
    return float(np.abs(clocks.milliseconds(source.observations, rows) - kept_times).max())


def _model(source: Source, selection: Selection, fitted: Field) -> Model:
    points, cells = source.points, fitted.cells
    # Any point of a sheet ties that sheet's clock to real time, and its owner is in the same layer and categories.
    witnesses = points.sheet_starts[cells.sheets]
    shifts = clocks.milliseconds(source.observations, points.rows[witnesses]) - points.places[3, witnesses]
    spans = points.sheet_spans[cells.sheets] + shifts[:, None]
    radii = np.sqrt(cells.farthest) + NEARBY * selection.grid_step
    return Model(fitted.kernel, fitted.fits, radii, spans, selection.misfits.owners[witnesses].astype(np.int64))


def _attributes(source: Source, selection: Selection) -> dict:
    attributes, notes, repeats = dict(source.observations.attrs), list(selection.notes), len(source.points.repeats.rows)
    read = len(source.points) + repeats + len(source.spikes)
    if missing := source.observations.sizes[DIMENSION] - read:
        attributes[f"{REJECTED}missing"] = attributes.get(f"{REJECTED}missing", 0) + missing
    if repeats > 0.01 * read:
        notes.append(f"{repeats} rows repeat a position and were merged; the budget counts distinct positions")
    if len(source.spikes) > max(0.02 * read, 10):
        notes.append(
            f"{len(source.spikes) / read:.0%} of the rows were taken for spikes; if they are real, give --no-spikes"
        )
    return attributes | {
        "thinning_settings": source.settings.model_dump_json(),
        "observations_read": read,
        f"{REJECTED}spike": len(source.spikes),
        "grid_step_km": selection.grid_step,
        "min_spacing_km": selection.spacing,
        "max_gap_km": selection.gap + ROUNDING_KM,
        "notes": "\n".join(notes),
        **selection.attributes,
    }
