"""What every format needs to know about the columns of a dataset."""

from collections.abc import Container, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import UsageError
from stream.readers.dataset.screening import REASONS
from thinning.companions import COMPANIONS, ERROR
from thinning.observations import DIMENSION, PLACE_COLUMNS, category_names, value_names

FORMAT_VERSION = 3
_VERSION_WITHOUT_SPECTRA = 2  # which older releases read too
VERSION_ATTRIBUTE = "tsvr_format_version"
WHERE_AND_WHEN = ("time", "lat", "lon", "pressure", "depth", "height")
# xarray leaves these on a variable that it has unpacked. A reader would apply them to our plain numbers.
_OF_THE_SOURCE = {"valid_range", "valid_min", "valid_max", "actual_range", "bounds", "ancillary_variables"}
_KNOWN: dict[str, dict[str, Any]] = {
    "lat": {"standard_name": "latitude", "units": "degrees_north"},
    "lon": {"standard_name": "longitude", "units": "degrees_east"},
    "time": {"standard_name": "time"},
    "pressure": {"standard_name": "air_pressure", "units": "Pa"},
    "depth": {"standard_name": "depth", "units": "m", "positive": "down"},
    "height": {"standard_name": "height", "units": "m", "positive": "up"},
    "count": {"long_name": "number of observations that this point stands for", "units": "1"},
    "source_index": {"long_name": "flat index into the source arrays"},
    "priority": {"long_name": "priority; larger is better"},
}


def row_columns(dataset: xr.Dataset, without: Container[str] = ()) -> dict[str, np.ndarray]:
    """The columns on `obs`: place, then values, then the rest."""
    names = [str(name) for name, variable in dataset.variables.items() if variable.dims == (DIMENSION,)]
    order = dict.fromkeys([*(name for name in WHERE_AND_WHEN if name in names), *value_names(dataset), *names])
    return {name: storable(dataset.variables[name].values) for name in order if name not in without}


def table_columns(dataset: xr.Dataset, constants: dict[str, Any]) -> dict[str, Any]:
    """The columns on `obs` for a table, in which integers may have gaps and a reason is a word."""
    columns: dict[str, Any] = row_columns(dataset)
    for name, column in columns.items():
        if name in dataset.coords and name not in (*PLACE_COLUMNS, *WHERE_AND_WHEN) and is_whole_with_gaps(column):
            columns[name] = pd.array(column, "Int64")
    if "reason" in columns:
        columns["reason"] = np.array(REASONS)[columns["reason"]]
    return columns | constant_columns(constants, dataset.sizes[DIMENSION], columns)


def storable(array: np.ndarray) -> np.ndarray:
    """Convert to a type that every format has: numbers in native byte order, times or text. Durations are seconds."""
    if array.dtype.kind == "O":
        array = np.where(pd.isna(array), "", array).astype(str)
    if array.dtype.kind == "U":
        return _without_surrogates(array)
    if array.dtype.kind == "S":
        return np.strings.decode(array, "utf-8", "replace")
    if array.dtype.kind == "m":
        return array / np.timedelta64(1, "s")
    return array.astype(np.float32 if array.dtype.char == "e" else array.dtype.newbyteorder("="), copy=False)


def _without_surrogates(words: np.ndarray) -> np.ndarray:
    """A column of file names may hold bytes that are not UTF-8, which Python keeps as code points that are no text."""
    points = np.ascontiguousarray(words).view(np.uint32)
    is_surrogate = (points >= 0xD800) & (points < 0xE000)
    return np.where(is_surrogate, np.uint32(ord("?")), points).view(words.dtype) if is_surrogate.any() else words


def is_whole_with_gaps(array: np.ndarray) -> bool:
    """Whether it looks like integers that are held as floats because some are missing."""
    if array.dtype.kind != "f" or not (gaps := np.isnan(array)).any():
        return False
    return bool((gaps | ((np.abs(array) < 2**53) & (array == np.rint(array)))).all())


def constant_columns(constants: dict[str, Any], rows: int, taken: Iterable[Hashable]) -> dict[str, np.ndarray]:
    """The constants as columns of a format without groups, where `ObsType/windEastward` is `ObsType_windEastward`."""
    columns = {name.replace("/", "_"): np.full(rows, value) for name, value in constants.items()}
    if clash := columns.keys() & set(taken):
        raise UsageError(f"the constant {min(clash)} would replace a column of that name")
    return columns


def describe(dataset: xr.Dataset, name: str, values: Container[str]) -> dict[str, Any]:
    """CF attributes for a variable. A companion takes its units from its value, and no standard name but an error's."""
    own = {}
    if (variable := dataset.variables.get(name)) is not None:
        own = {key: value for key, value in variable.attrs.items() if key not in _OF_THE_SOURCE}
        own |= {"units": "s"} if variable.dtype.kind == "m" else {}
    for companion in COMPANIONS:
        if name.endswith(companion.suffix) and (base := name.removesuffix(companion.suffix)) in values:
            theirs = dataset.variables[base].attrs
            about = {"long_name": companion.meaning.format(base)} | {k: theirs[k] for k in ("units",) if k in theirs}
            if companion.cf_modifier and " " not in theirs.get("standard_name", " "):
                about["standard_name"] = f"{theirs['standard_name']} {companion.cf_modifier}"
            return about
    if name in values and ERROR.of(name) in dataset.variables:
        own["ancillary_variables"] = ERROR.of(name)
    known = {} if name in values else _KNOWN.get(name, {})
    return {"long_name": name.replace("_", " ")} | own | known


def describe_file(dataset: xr.Dataset, constants: Iterable[str]) -> dict[str, Any]:
    """The global attributes, with those that let the reader tell values from categories and carried columns.

    No clock time is among them, so that the same input gives the same bytes.
    """
    categories = category_names(dataset)
    labels = [str(name) for name in dataset.coords if name not in (*PLACE_COLUMNS, "kept", "reason", *categories)]
    thinned = "thinning_settings" in dataset.attrs
    attributes = {"title": "Thinned observations" if thinned else "Observations"} | dataset.attrs
    attributes |= {
        "history": "thinned by tsvr" if thinned else "written by tsvr",
        VERSION_ATTRIBUTE: np.int32(_VERSION_WITHOUT_SPECTRA),
        "tsvr_variables": " ".join(value_names(dataset)),
    }
    for key, names in {"tsvr_categories": categories, "tsvr_carry": [*labels, *constants]}.items():
        attributes[key] = " ".join(names) or None
    return {key: value for key, value in attributes.items() if value is not None}


def valid_text(value: object) -> str:
    """As text that UTF-8 can hold, which a file's name need not be."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return text.encode(errors="replace").decode()
