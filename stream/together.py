"""Joining the rows of several datasets into one: granules into a window, and platforms into one file."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError
from stream.formats.ioda_names import merged_header
from stream.formats.units import can_convert, convert, convert_difference, same_units
from stream.originals import ORIGINAL
from thinning.companions import COMPANIONS, MEMBER
from thinning.observations import DIMENSION, REJECTED, category_names, value_names
from thinning.points.as_measured import REASON
from thinning.points.categories import MISSING

INSTRUMENT = ("product", "platform")  # the columns that tell instruments apart
_PLACES = ("time", "pressure", "depth", "height")  # a row without one of these cannot be placed among rows with it
_NAME_LISTS = ("categories", "instrument_categories", "channel_variables")
_CREDIT = ("institution", "license", "acknowledgment", "acknowledgement", "references", "source", "title")
_TEXTS_LISTED = (*_CREDIT, "background_source", "background_used", "source_file", REASON)


def join(datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    """The rows of several inputs as one dataset, to be thinned with one budget and one spacing.

    The coordinates `product`, `platform` and `source_file` say where each row came from. Rows of different products,
    platforms or sensors never share a fit. The inputs must hold the same variables, which take the units of the
    first.

    >>> import stream
    >>> first = stream.simulate(duration="1min")
    >>> both = join([first.assign_attrs(platform="Metop-B"), first.assign_attrs(platform="Metop-C")])
    >>> both["platform"].values[[0, -1]].tolist()
    ['Metop-B', 'Metop-C']
    """
    # An empty granule may lack any column.
    filled = [dataset for dataset in datasets if dataset.sizes[DIMENSION]] or datasets[:1]
    # One platform may carry two sensors of a product, as Aqua does for sea temperature.
    sensors = {str(dataset.attrs.get("sensor", "")) for dataset in filled}
    instrument = (*INSTRUMENT, "sensor") if len(sensors) > 1 else INSTRUMENT
    parts = [_with_origin(_like(filled[0], dataset), (*instrument, "source_file")) for dataset in filled]
    attributes = _merged_attributes([dataset.attrs for dataset in filled], [dataset.attrs for dataset in datasets])
    for key in ("categories", "instrument_categories"):
        attributes[key] = " ".join(dict.fromkeys([*attributes.get(key, "").split(), *instrument]))
    joined = concatenate(parts)
    joined.attrs = attributes
    return joined


def kind_of(dataset: xr.Dataset) -> Hashable:
    """What datasets have in common if they are the same kind of observation, and so can be joined."""
    variables = frozenset((name, dataset.variables[name].attrs.get("dart_type")) for name in value_names(dataset))
    columns = frozenset(name for name in (*_PLACES, ORIGINAL) if name in dataset.variables)
    return variables, columns, dataset.attrs.get("height_m")


def concatenate(datasets: Sequence[xr.Dataset]) -> xr.Dataset:
    """One after another, with the first's attributes. A column that only some have is missing in the others' rows."""
    ensembles = _concatenated_ensembles(datasets)
    datasets = [dataset.drop_dims(MEMBER) if MEMBER in dataset.sizes else dataset for dataset in datasets]
    columns: dict[Any, xr.Variable] = {}
    for dataset in datasets:
        for name, column in dataset.variables.items():
            if name not in columns or (_is_text(column) and not _is_text(columns[name])):
                columns[name] = column
    categories = {name for dataset in datasets for name in category_names(dataset)}
    joined = {
        name: _column(np.concatenate([_share(each, name, model, name in categories) for each in datasets]), model.attrs)
        for name, model in columns.items()
    }
    coordinates = {name for dataset in datasets for name in dataset.coords}
    return xr.Dataset(joined | ensembles, attrs=datasets[0].attrs).set_coords(coordinates)


def _concatenated_ensembles(datasets: Sequence[xr.Dataset]) -> dict[Any, xr.Variable]:
    """The variables on (obs, member), as wide as the largest ensemble. The members that a row lacks are NaN."""
    rows = sum(dataset.sizes[DIMENSION] for dataset in datasets)
    width = max(dataset.sizes.get(MEMBER, 0) for dataset in datasets)
    ensembles: dict[Any, xr.Variable] = {}
    start = 0
    for dataset in datasets:
        stop = start + dataset.sizes[DIMENSION]
        for name, members in dataset.variables.items():
            if set(members.dims) == {DIMENSION, MEMBER}:
                if name not in ensembles:
                    blank = np.full((rows, width), np.nan, np.result_type(members.dtype, np.float32))
                    ensembles[name] = xr.Variable((DIMENSION, MEMBER), blank, members.attrs)
                ensembles[name].values[start:stop, : dataset.sizes[MEMBER]] = members.transpose(DIMENSION, MEMBER)
        start = stop
    return ensembles


def _column(values: np.ndarray, attributes: dict[Any, Any]) -> xr.Variable:
    """xarray makes a new string for every row of text that it is given, and so it is given only the distinct ones."""
    if values.dtype != object:
        return xr.Variable((DIMENSION,), values, attributes)
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return xr.Variable((DIMENSION,), distinct, attributes)[codes]


def _is_text(column: xr.Variable) -> bool:
    return column.dtype.kind in "UO"


def _share(dataset: xr.Dataset, name: str, model: xr.Variable, is_category: bool) -> np.ndarray:
    """One dataset's part of a column, of the same kind as `model`."""
    if name not in dataset.variables:
        gaps: dict[str, Any] = {"U": "", "O": "", "M": np.datetime64("NaT", "ns"), "m": np.timedelta64("NaT", "ns")}
        return np.full(dataset.sizes[DIMENSION], gaps.get(model.dtype.kind, MISSING if is_category else np.nan))
    if (column := dataset.variables[name]).dims != (DIMENSION,):
        column = column.set_dims({DIMENSION: dataset.sizes[DIMENSION]})
    if _is_text(column) or not _is_text(model):
        return column.values
    # Ids that are codes in one granule may all be plain numbers in another. Those become text as they were typed.
    numbers = column.values
    missing = np.isnan(numbers) | ((numbers == MISSING) & is_category)
    return np.where(missing, "", np.array([str(number).removesuffix(".0") for number in numbers], str))


def _like(first: xr.Dataset, dataset: xr.Dataset) -> xr.Dataset:
    """A dataset in the units of the first. It is refused if its rows cannot stand beside the first's."""

    def refuse(difference: str) -> DataError:
        one, other = (each.attrs.get("source_file") or each.attrs.get("product") for each in (first, dataset))
        return DataError(f"{one} and {other} cannot share a file: {difference}; thin them separately")

    names = value_names(dataset)
    if set(names) != set(value_names(first)):
        raise refuse(f"one holds {', '.join(value_names(first))} and the other {', '.join(names)}")
    for place in _PLACES:
        if (place in first.variables) != (place in dataset.variables):
            raise refuse(f"only one of them has a {place}")
    for name in names:
        theirs, ours = (str(each.variables[name].attrs.get("units", "")) for each in (dataset, first))
        if not theirs or not ours or same_units(theirs, ours):
            continue
        if not can_convert(theirs, ours):
            raise refuse(f"{name} is in {ours} in one and in {theirs} in the other")
        changes = {each.of(name): convert_difference if each.is_difference else convert for each in COMPANIONS}
        for changed, change in ({name: convert} | changes).items():
            if (column := dataset.variables.get(changed)) is not None:
                values = change(column.values, theirs, ours)
                dataset = dataset.assign({changed: (column.dims, values, column.attrs | {"units": ours})})
    return dataset


def _with_origin(dataset: xr.Dataset, names: Sequence[str]) -> xr.Dataset:
    """With the attributes that say where the rows came from as columns, unless it has those already."""
    first = np.zeros(dataset.sizes[DIMENSION], np.intp)
    texts = {name: np.array([str(dataset.attrs.get(name, ""))], object) for name in names if name not in dataset}
    return dataset.assign_coords({name: _column(text, {})[first] for name, text in texts.items()})


def _merged_attributes(filled: list[dict], every: list[dict]) -> dict[str, Any]:
    """What the inputs that have rows agree on, the credit of each, and the counts summed over `every` input."""
    merged = {
        key: value
        for key, value in filled[0].items()
        if all(key in other and np.array_equal(value, other[key]) for other in filled)
    }

    def stated(key: str) -> list[str]:
        return list(dict.fromkeys(str(attributes[key]) for attributes in filled if key in attributes))

    merged |= {key: "; ".join(sorted(stated(key))) for key in _TEXTS_LISTED if stated(key)}
    merged |= {key: " ".join(dict.fromkeys(" ".join(stated(key)).split())) for key in _NAME_LISTS if stated(key)}
    counts = (key for attributes in every for key in attributes if key.startswith((REJECTED, "background_missing")))
    merged |= {key: sum(attributes.get(key, 0) for attributes in every) for key in counts}
    if stated("forecast_grid_km"):  # the finest, so that nothing that the model resolves is smoothed away
        merged["forecast_grid_km"] = min(map(float, stated("forecast_grid_km")))
    if times := sorted(stated("time_coverage_start") + stated("time_coverage_end")):
        merged |= {"time_coverage_start": times[0], "time_coverage_end": times[-1]}
    for key in filter(stated, ("input_notes", "notes")):
        merged[key] = "\n".join(dict.fromkeys("\n".join(stated(key)).splitlines()))
    # Where the products' advice differs, the one that changes the measurements least is taken.
    if "raw" in stated("default_values"):
        merged["default_values"] = "raw"
    if "0" in stated("spike_screen"):
        merged["spike_screen"] = 0
    return merged | merged_header(filled)
