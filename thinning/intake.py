"""Bringing a dataset that a caller built into the form that `thinning.observations` describes."""

import math
import numbers

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from thinning.companions import BACKGROUND, MEMBER, MEMBERS
from thinning.observations import DIMENSION, PASCALS_IN, PLACE_COLUMNS, category_names, value_names

_HOW_TO_CONVERT = "stream.read(data) converts a Dataset of any shape, a DataArray, a DataFrame or a file"


def standardise(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset itself if it is in that form already, as all that `stream.read` gives are."""
    if not isinstance(dataset, xr.Dataset):
        kind = type(dataset).__name__
        raise UsageError(f"observations are an xarray.Dataset on {DIMENSION!r}, not a {kind}; {_HOW_TO_CONVERT}")
    if odd := [name for name in dataset.variables if not isinstance(name, str)]:
        raise DataError(f"the name of the variable {odd[0]!r} is not text; rename it")
    step = dataset.attrs.get("grid_step_km", 0)
    if not isinstance(step, numbers.Real) or not 0 <= float(step) < math.inf:
        raise DataError(f"the attribute grid_step_km must be a distance, not {step!r}")
    if DIMENSION not in dataset.sizes:
        raise DataError(f"the observations have no dimension {DIMENSION!r}; {_HOW_TO_CONVERT}")
    if DIMENSION in dataset.xindexes:
        dataset = dataset.reset_index(DIMENSION)
    if not isinstance(categories := dataset.attrs.get("categories", ""), str):
        dataset = dataset.assign_attrs(categories=" ".join(categories))
    names = [name for name in (*PLACE_COLUMNS, *category_names(dataset)) if name in dataset.variables]
    columns = {name: _standard_column(name, dataset.variables[name], dataset.sizes[DIMENSION]) for name in names}
    changed = {name: column for name, column in columns.items() if column is not dataset.variables[name]}
    return _with_standard_members(dataset.assign_coords(changed) if changed else dataset)


def _with_standard_members(dataset: xr.Dataset) -> xr.Dataset:
    """With each ensemble on (obs, member), and its mean as the background where none is given."""
    for name in value_names(dataset):
        members = dataset.variables.get(MEMBERS.of(name))
        if members is None or members.dims == (DIMENSION,):
            continue
        if set(members.dims) != {DIMENSION, MEMBER} or members.dtype.kind not in "fiu":
            raise DataError(f"{MEMBERS.of(name)} must be numbers on the dimensions {DIMENSION!r} and {MEMBER!r}")
        if members.dims != (DIMENSION, MEMBER):
            dataset = dataset.assign({MEMBERS.of(name): members.transpose(DIMENSION, MEMBER)})
        if BACKGROUND.of(name) not in dataset.variables:
            dataset = dataset.assign({BACKGROUND.of(name): members.mean(MEMBER, keep_attrs=True)})
    return dataset


def _standard_column(name: str, column: xr.Variable, rows: int) -> xr.Variable:
    """With a value for each row, times in UTC, pressure in Pa, and a missing label as it will be stored."""
    if not column.dims:
        column = column.set_dims({DIMENSION: rows})
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        in_utc = column.to_index().tz_convert(None)
        column = xr.Variable(column.dims, in_utc.to_numpy(), column.attrs)
    if name not in PLACE_COLUMNS and column.values.dtype.kind == "O" and (missing := pd.isna(column.values)).any():
        column = xr.Variable(column.dims, np.where(missing, "", column.values).astype(str), column.attrs)
    if name == "pressure" and (units := str(column.attrs.get("units", "Pa"))) != "Pa":
        if units.lower() not in PASCALS_IN:
            raise DataError(f"pressure must be in Pa or hPa, not {units}")
        about = column.attrs | {"units": "Pa"}
        column = xr.Variable(column.dims, column.values * float(PASCALS_IN[units.lower()]), about)
    return column
