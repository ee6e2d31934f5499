"""JEDI IODA, version 3. Its readers take only float32, int32, int64 and strings, and no NaN."""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream import netcdf
from stream.formats import times
from stream.formats.ioda_names import PRE_QC, TO_IODA, WORST_USABLE_MARK, split_channel
from stream.formats.platforms import satellite_code
from stream.readers.dataset.screening import REASONS
from stream.settings.output import OutputSettings
from stream.writers.columns import is_whole_with_gaps, row_columns
from thinning.observations import COMPANIONS, DIMENSION, category_names, value_names

Entries = dict[str, tuple[np.ndarray, str]]  # values and units, by group and name
_FILLS: dict[str, Any] = {
    "f4": np.float32(9.969209968386869e36),
    "i4": np.int32(-2147483647),
    "i8": np.int64(-9223372036854775806),
}
_GROUPS = {
    "": "ObsValue",
    "_error": "ObsError",
    "_raw": "RawObsValue",
    "_background": "ProductBackground",
    "_misfit": "ThinningMisfit",
}
_METADATA = {
    "lat": ("latitude", "degrees_north"),
    "lon": ("longitude", "degrees_east"),
    "pressure": ("pressure", "Pa"),
    "count": ("thinningCount", "1"),
    "source_index": ("sourceIndex", "1"),
    "kept": ("thinningKept", ""),
    "reason": ("thinningReason", ""),
}
_SPELLINGS = dict.fromkeys(("m/s", "m s**-1", "m s^-1", "m.s-1", "ms-1"), "m s-1") | {"kelvin": "K", "deg": "degree"}
_CELSIUS = ("c", "°c", "degc", "deg_c", "celsius", "degree_c", "degrees_c", "degree_celsius", "degrees_celsius")
_UNITS = {"windEastward": "m s-1", "windNorthward": "m s-1", "windSpeed": "m s-1", "brightnessTemperature": "K"}
_SST = ("seaSurfaceTemperature", "seaSurfaceSkinTemperature")


def check_ioda(dataset: xr.Dataset) -> None:
    """Refuse what JEDI would throw away. A file without rows needs nothing."""
    if not dataset.sizes[DIMENSION]:
        return
    if "time" not in dataset.variables:
        raise DataError("IODA needs a time, and the input has none; give --time 2021-08-01T03:00 or such")
    for name in value_names(dataset):
        error = dataset.variables.get(f"{name}_error")
        if error is None or (np.isnan(error.values).all() and "kept" not in dataset.variables):
            raise DataError(f"IODA needs an observation error, and none is known for {name}; give --error")


def write_ioda(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    check_ioda(dataset)
    rows = dataset.sizes[DIMENSION]
    values = value_names(dataset)
    channels = sorted({channel for name in values if (channel := split_channel(name)[1]) is not None})
    known = {*dataset.variables, *(split_channel(name)[0] for name in values)}
    if rows and (unknown := settings.ioda_names.keys() - known):
        raise UsageError(f"--ioda-name: there is no column {min(unknown)}; pass a source column through with --carry")
    entries = _metadata(dataset, values, settings)
    for where, entry in _observed(dataset, values, channels, settings).items():
        _add(entries, where, *entry)
    for name, value in settings.constants.items():
        where = name if "/" in name else f"MetaData/{name}"
        if where in entries and where not in ("MetaData/height", "MetaData/satelliteIdentifier"):
            raise UsageError(f"the constant {name} would replace a column of that name")
        units = {"pressure": "Pa", "height": "m", "stationElevation": "m"}.get(where.removeprefix("MetaData/"), "")
        entries[where] = (np.full(rows, value, float if units and not isinstance(value, str) else None), units)
    with netcdf.writing(path) as file:
        file.set_fill_off()
        _write_attributes(file, dataset, settings)
        pending = []
        for name, scale in {"Location": np.arange(rows), "Channel": np.array(channels, np.int32)}.items():
            if len(scale) or name == "Location":
                file.createDimension(name, len(scale))
                pending.append((file.createVariable(name, scale.dtype, (name,)), scale))
        if channels:
            numbers = file.createVariable("MetaData/sensorChannelNumber", "i4", ("Channel",), fill_value=_FILLS["i4"])
            pending.append((numbers, np.array(channels, np.int32)))
        pending += [_define(file, where, array, units) for where, (array, units) in entries.items()]
        for variable, stored in pending:
            if stored.size:
                variable[...] = stored


def _metadata(dataset: xr.Dataset, values: list[str], settings: OutputSettings) -> Entries:
    rows = dataset.sizes[DIMENSION]
    columns = row_columns(dataset)
    seconds = _whole_seconds(columns.pop("time", np.empty(0, "M8[s]")))
    entries: Entries = {"MetaData/dateTime": (seconds, times.UNIX_UNITS)}
    implied: Entries = {}  # by the product, unless a column says it
    if "height_m" in dataset.attrs:
        implied["MetaData/height"] = (np.full(rows, float(dataset.attrs["height_m"])), "m")
    if (code := satellite_code(str(dataset.attrs.get("platform", "")))) is not None:
        implied["MetaData/satelliteIdentifier"] = (np.full(rows, code), "")
    observed = {PRE_QC, *(name + suffix for name in values for suffix in ("", *COMPANIONS))}
    for name, column in columns.items():
        if name not in observed:
            units = _METADATA[name][1] if name in _METADATA else dataset.variables[name].attrs.get("units", "")
            column = np.array(REASONS)[column] if name == "reason" else column
            if column.dtype.kind == "M":
                column, units = _whole_seconds(column), times.UNIX_UNITS
            elif is_whole_with_gaps(column) and (np.abs(column) > 2**24).any():  # float32 would lose digits
                column = _as_integers(column)
            _add(entries, _path(dataset, name, settings), column, _SPELLINGS.get(units, units))
    return implied | entries


def _path(dataset: xr.Dataset, name: str, settings: OutputSettings) -> str:
    """The group and name of a column that is not observed."""
    usual = dataset.variables[name].attrs.get("ioda_name", TO_IODA.get(name, name))
    where = settings.ioda_names.get(name, _METADATA[name][0] if name in _METADATA else usual)
    return where if "/" in where else f"MetaData/{where}"


def _whole_seconds(instants: np.ndarray) -> np.ndarray:
    """Rounded up, so that a row stays inside a window that is (begin, end]."""
    return _as_integers(np.ceil(times.unix_seconds(instants)))


def _as_integers(whole: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(whole), _FILLS["i8"], np.nan_to_num(whole).astype(np.int64))


def _add(entries: Entries, where: str, column: np.ndarray, units: str) -> None:
    if where in entries:
        raise UsageError(f"two columns would both be {where}; rename one with --ioda-name")
    entries[where] = (column, units)


def _observed(dataset: xr.Dataset, values: list[str], channels: list[int], settings: OutputSettings) -> Entries:
    rows = dataset.sizes[DIMENSION]
    marks = dataset.variables[PRE_QC].values if PRE_QC in dataset.variables else np.zeros(rows, np.int32)
    if "reason" in dataset.variables:
        reason = dataset.variables["reason"].values
        marks = np.where(reason, WORST_USABLE_MARK + reason, marks)
    entries: Entries = {}
    for name in values:
        base, channel = split_channel(name)
        about = dataset.variables[name].attrs
        usual = TO_IODA.get(str(about.get("standard_name"))) or TO_IODA.get(base, base)
        theirs = settings.ioda_names.get(base, usual).rpartition("/")[2]
        units, shift = _convert_units(dataset[name], theirs, settings)
        found = {"PreQC": (marks, "")}
        for suffix, group in _GROUPS.items():
            if name + suffix in dataset.variables:
                spread = suffix in ("_error", "_misfit")
                found[group] = (dataset.variables[name + suffix].values + (0.0 if spread else shift), units)
        found.setdefault("ObsError", (np.empty(0), units))
        for group, (column, its_units) in found.items():
            where = f"{group}/{theirs}"
            if channel is not None:
                blank = np.full((rows, len(channels)), _FILLS["i4"] if group == "PreQC" else np.nan)
                entries.setdefault(where, (blank, its_units))[0][:, channels.index(channel)] = column
            else:
                _add(entries, where, column, its_units)
    return entries


def _convert_units(value: xr.DataArray, theirs: str, settings: OutputSettings) -> tuple[str, float]:
    """IODA's spelling of the units, and what to add to a value to be in them."""
    units = str(value.attrs.get("units", ""))
    if theirs in _SST and not units:
        units = "C" if (value.values < 100).any() else "K"  # no sea is at 100 K or 100 C
    units = "C" if units.lower() in _CELSIUS else _SPELLINGS.get(units.lower(), units)
    if theirs in _SST and units in ("K", "C"):
        return settings.sst_units, 273.15 * ((settings.sst_units == "K") - (units == "K"))
    wanted = settings.sst_units if theirs in _SST else _UNITS.get(theirs, units)
    if units and units != wanted:
        raise DataError(f"IODA needs {theirs} in {wanted}, and {value.name} is in {units}")
    return wanted, 0.0


def _define(file: netCDF4.Dataset, where: str, array: np.ndarray, units: str) -> tuple[netCDF4.Variable, np.ndarray]:
    dimensions = ("Location", "Channel")[: array.ndim]
    if array.dtype.kind == "u" and array.max(initial=0) >= 2**63:  # no type of IODA's holds it
        array = array.astype(str)
    if array.dtype.kind in "OUST":
        return file.createVariable(where, str, dimensions, fill_value=""), array.astype(object)
    kind = "f4"
    if array.dtype.kind != "f":
        fits = _FILLS["i4"] < array.min(initial=0) and array.max(initial=0) < 2**31
        kind = "i4" if fits and not units.startswith("seconds since") else "i8"
    stored = np.where(np.abs(array) < _FILLS["f4"], array, _FILLS["f4"]) if kind == "f4" else array
    variable = file.createVariable(where, kind, dimensions, fill_value=_FILLS[kind])
    variable.set_auto_maskandscale(False)
    if units:
        variable.setncattr_string("units", units)
    return variable, stored.astype(kind)


def _write_attributes(file: netCDF4.Dataset, dataset: xr.Dataset, settings: OutputSettings) -> None:
    stated = dataset.attrs
    categories = [name for name in category_names(dataset) if name != PRE_QC and name in dataset.variables]
    words: dict[str, Any] = {
        "_ioda_layout": "ObsGroup",
        "converter": "tsvr",
        "description": stated.get("title"),
        "source": stated.get("source"),
        "sourceFiles": stated.get("source_file"),
        "platformCommonName": stated.get("platform"),
        "thinning_settings": stated.get("thinning_settings"),
        "tsvr_categories": " ".join(_path(dataset, name, settings) for name in categories),
    }
    for name, text in words.items():
        if text:
            file.setncattr_string(name, str(text).encode(errors="replace").decode())
    file.setncattr("_ioda_layout_version", np.int32(0))
    observed = dataset.variables["time"].values if "time" in dataset.variables else np.empty(0, "M8[s]")
    if len(known := observed[~np.isnat(observed)]):
        span = _whole_seconds(np.array([known.min(), known.max()])).astype("M8[s]")
        file.setncattr_string("datetimeRange", np.datetime_as_string(span, timezone="UTC").tolist())
