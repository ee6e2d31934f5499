"""JEDI IODA, version 3. Its readers take only float32, int32, int64, bytes and strings, and no NaN."""

import re
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from stream import netcdf
from stream.formats.ioda_names import PRE_QC, Header
from stream.settings.output import OutputSettings
from stream.writers.assimilation import require_time_and_errors, row_seconds
from stream.writers.columns import valid_text
from stream.writers.ioda_layout import IodaVariable, lay_out, path_of
from thinning.observations import category_names

_FILLS: dict[str, Any] = {
    "f4": np.float32(9.969209968386869e36),
    "i1": np.int8(-127),
    "i4": np.int32(-2147483647),
    "i8": np.int64(-9223372036854775806),
}
_OF_ONE_GRANULE = re.compile(r"(?i)date|time")


def check(dataset: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse what JEDI would throw away."""
    require_time_and_errors(dataset, "IODA")


def write(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    """Write the variables as `ioda_layout` arranges them."""
    header = Header.of(dataset.attrs)
    scales, entries = lay_out(dataset, header, settings)
    with netcdf.writing(path) as file:
        file.set_fill_off()
        _write_attributes(file, dataset, header, settings)
        pending = []
        for name, scale in scales.items():
            file.createDimension(name, len(scale))
            if name not in entries:
                pending.append((file.createVariable(name, scale.dtype, (name,)), scale))
        pending += [_define(file, where, entry) for where, entry in entries.items()]
        for variable, stored in pending:
            if stored.size:
                variable[...] = stored


def _define(file: netCDF4.Dataset, where: str, entry: IodaVariable) -> tuple[netCDF4.Variable, np.ndarray]:
    """Create a variable, and give it with the array to store in it."""
    array = entry.values
    if array.dtype.kind == "u" and array.max(initial=0) >= 2**63:  # no type of IODA's holds it
        array = array.astype(str)
    if array.dtype.kind in "OUST":
        return file.createVariable(where, str, entry.dimensions, fill_value=""), array.astype(object)
    kind = entry.kind or ("f4" if array.dtype.kind == "f" else "i4")
    is_known = np.abs(array.astype(np.float64)) < _FILLS["f4"]
    known = np.where(is_known, array, 0)
    if kind != "f4" and not _FILLS[kind] < known.min(initial=0) <= known.max(initial=0) <= np.iinfo(kind).max:
        kind = "i8"
    variable = file.createVariable(where, kind, entry.dimensions, fill_value=_FILLS[kind])
    variable.set_auto_maskandscale(False)
    if entry.units:
        variable.setncattr_string("units", entry.units)
    return variable, np.where(is_known, known.astype(kind), _FILLS[kind])


def _write_attributes(file: netCDF4.Dataset, dataset: xr.Dataset, header: Header, settings: OutputSettings) -> None:
    stated = dataset.attrs
    categories = [name for name in category_names(dataset) if name != PRE_QC and name in dataset.variables]
    described = {
        "description": stated.get("title"),
        "source": stated.get("source"),
        "sensor": stated.get("sensor"),
        "platformCommonName": stated.get("platform"),
    }
    is_window = "window_end" in stated
    inherited = {
        name: value for name, value in header.attributes.items() if not (is_window and _OF_ONE_GRANULE.search(name))
    }
    own = {
        "_ioda_layout": "ObsGroup",
        "_ioda_layout_version": 0,
        "converter": "tsvr",
        "sourceFiles": stated.get("source_file"),
        "thinning_settings": stated.get("thinning_settings"),
        "background_used": stated.get("background_used"),
        "tsvr_categories": " ".join(path_of(dataset, name, settings) for name in categories) or None,
        "datetimeRange": _time_range(dataset),
    }
    for name, value in (described | inherited | own).items():
        if value is not None:
            _set_attribute(file, name, np.asarray(value))


def _set_attribute(file: netCDF4.Dataset, name: str, value: np.ndarray) -> None:
    if value.dtype.kind in "iu":
        file.setncattr(name, value.astype(np.int32) if (np.abs(value) < 2**31).all() else value)
    elif value.dtype.kind == "f":
        file.setncattr(name, value)
    else:
        words = [valid_text(word) for word in value.ravel().tolist()]
        file.setncattr_string(name, words[0] if len(words) == 1 else words)


def _time_range(dataset: xr.Dataset) -> list[str] | None:
    seconds = row_seconds(dataset)
    if not len(known := seconds[~np.isnan(seconds)]):
        return None
    span = np.array([known.min(), known.max()], np.int64).astype("M8[s]")
    return np.datetime_as_string(span, timezone="UTC").tolist()
