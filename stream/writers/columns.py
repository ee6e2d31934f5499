"""What every format needs to know about the columns of a dataset."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import UsageError
from thinning.observations import COMPANIONS, DIMENSION, value_names

_FIRST = ("time", "lat", "lon", "pressure")
_MEANINGS = {
    "_raw": "measured {}",
    "_error": "observation error of {}",
    "_misfit": "RMS misfit of the observations of {} that this point stands for",
    "_background": "background of {}",
    "_truth": "true {}",
}
# xarray leaves these on a variable that it has unpacked. A reader would apply them to our plain numbers.
_OF_THE_SOURCE = {"valid_range", "valid_min", "valid_max", "actual_range", "bounds", "ancillary_variables"}
_KNOWN: dict[str, dict[str, Any]] = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "time": {"standard_name": "time"},
    "pressure": {"standard_name": "air_pressure", "units": "Pa"},
    "count": {"long_name": "number of observations that this point stands for", "units": "1"},
    "source_index": {"long_name": "flat index into the source arrays"},
    "priority": {"long_name": "priority; larger is better"},
}


def row_columns(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    """The columns on `obs`: place, then values, then the rest."""
    names = [str(name) for name, variable in dataset.variables.items() if variable.dims == (DIMENSION,)]
    order = dict.fromkeys([*(name for name in _FIRST if name in names), *value_names(dataset), *names])
    return {name: storable(dataset.variables[name].values) for name in order}


def storable(array: np.ndarray) -> np.ndarray:
    """In a type that every format has: numbers in this machine's byte order, times or text. Durations are seconds."""
    if array.dtype.kind == "O":
        return np.where(pd.isna(array), "", array).astype(str)
    if array.dtype.kind == "S":
        return np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("="), copy=False)


def is_whole_with_gaps(array: np.ndarray) -> bool:
    """Whether it looks like integers that are held as floats because some are missing."""
    if array.dtype.kind != "f" or not (gaps := np.isnan(array)).any():
        return False
    return bool((gaps | ((np.abs(array) < 2**53) & (array == np.rint(array)))).all())


def constant_columns(constants: dict[str, Any], rows: int, taken: Iterable[Hashable]) -> dict[str, np.ndarray]:
    """For formats without groups, where `ObsType/windEastward` is `ObsType_windEastward`."""
    columns = {name.replace("/", "_"): np.full(rows, value) for name, value in constants.items()}
    if clash := columns.keys() & set(taken):
        raise UsageError(f"the constant {min(clash)} would replace a column of that name")
    return columns


def describe(dataset: xr.Dataset, name: str, values: list[str]) -> dict[str, Any]:
    """CF attributes for a variable. A companion takes its units from its value, and no standard name but an error's."""
    own = {}
    if (variable := dataset.variables.get(name)) is not None:
        own = {key: value for key, value in variable.attrs.items() if key not in _OF_THE_SOURCE}
        own |= {"units": "s"} if variable.dtype.kind == "m" else {}
    for suffix in COMPANIONS:
        if name.endswith(suffix) and (base := name.removesuffix(suffix)) in values:
            theirs = dataset.variables[base].attrs
            about = {"long_name": _MEANINGS[suffix].format(base)} | {k: theirs[k] for k in ("units",) if k in theirs}
            if suffix == "_error" and " " not in theirs.get("standard_name", " "):
                about["standard_name"] = f"{theirs['standard_name']} standard_error"
            return about
    if name in values and f"{name}_error" in dataset.variables:
        own["ancillary_variables"] = f"{name}_error"
    return {"long_name": name.replace("_", " ")} | own | _KNOWN.get(name, {})
