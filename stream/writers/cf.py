"""The thinned file: CF point data, with the model that `restore` needs in a group of its own."""

import contextlib
import re
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream import netcdf
from stream.formats import times
from stream.formats.ioda_names import split_channel
from stream.formats.spectra import CHANNEL, SPECTRA, as_spectra
from stream.settings.output import OutputSettings
from stream.writers.columns import (
    FORMAT_VERSION,
    VERSION_ATTRIBUTE,
    WHERE_AND_WHEN,
    constant_columns,
    describe,
    describe_file,
    row_columns,
    storable,
    valid_text,
)
from thinning.observations import DIMENSION, value_names

# Beside the rows, the model's dimensions would make a table of the file their product.
MODEL_GROUP = "thinning_model"
_MODEL_PREFIX = "model_"  # of its dimensions
_LONGEST_NAME = 255  # bytes; the library writes one more, and then cannot read it
_NAMING = f"use up to {_LONGEST_NAME} letters, digits and underscores"


def write(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    columns, dataset = dataset, as_spectra(dataset)
    values = set(value_names(dataset))
    if dataset is not columns:
        values |= {split_channel(name)[0] for name in value_names(columns)} & dataset.variables.keys()
    arrays = row_columns(dataset)
    taken = [*columns.variables, *dataset.variables, *dataset.sizes, MODEL_GROUP]
    constants = constant_columns(settings.constants, dataset.sizes[DIMENSION], taken)
    place = [name for name in WHERE_AND_WHEN if name in arrays and name not in values]
    arrays |= constants | {
        str(name): storable(variable.values) for name, variable in dataset.variables.items() if name not in arrays
    }
    if odd := [name for name in arrays if not _is_legal(name)]:
        raise DataError(f"{odd[0][:60]!r} cannot name a variable in a CF file; {_NAMING}")
    arrays = {name: _narrowed(_clear_of_fill(array)) for name, array in arrays.items()}
    attributes = describe_file(columns, constants) | {
        # The oldest version that has the file's types. The usual checker cannot finish on a point file of a later one.
        "Conventions": "CF-1.9" if any(map(_is_wide, arrays.values())) else "CF-1.8",
        # Point data must have a time, so a snapshot does not claim to be that.
        "featureType": "point" if "time" in dataset.variables else None,
    }
    if dataset is not columns:
        attributes |= {SPECTRA: dataset.attrs[SPECTRA], VERSION_ATTRIBUTE: np.int32(FORMAT_VERSION)}
    with netcdf.writing(path) as file:
        file.set_fill_off()
        _set_attributes(file, attributes)
        for dimension, size in dataset.sizes.items():
            _group_for(file, [dimension]).createDimension(str(dimension), size)
        # Defining everything before writing anything saves the library a pass over its metadata for each variable.
        pending = []
        for name, array in arrays.items():
            dimensions = (DIMENSION,) if name in constants else dataset.variables[name].dims
            about = describe(dataset, name, values)
            if dimensions in ((DIMENSION,), (DIMENSION, CHANNEL)) and name not in place:
                about["coordinates"] = " ".join(place)
            pending.append(_define(_group_for(file, dimensions), name, dimensions, array, about))
        for variable, stored in pending:
            if stored.size:
                variable[...] = stored


def _group_for(file: netCDF4.Dataset, dimensions: Any) -> netCDF4.Dataset:
    is_model = any(str(dimension).startswith(_MODEL_PREFIX) for dimension in dimensions)
    return file.createGroup(MODEL_GROUP) if is_model else file


def _is_legal(name: str) -> bool:
    fits = name.isprintable() and len(name.encode()) <= _LONGEST_NAME
    return fits and name != MODEL_GROUP and bool(re.fullmatch(r"\w[^/ ]*", name))


def _is_wide(array: np.ndarray) -> bool:
    return array.dtype.kind == "u" or array.dtype == np.int64


def _clear_of_fill(array: np.ndarray) -> np.ndarray:
    """Integers in a wider type if one is netCDF's default fill for theirs, which every reader takes for missing."""
    if array.dtype.kind not in "iu" or array.itemsize == 8:
        return array
    return array.astype(np.int64) if (array == netCDF4.default_fillvals[array.dtype.str[1:]]).any() else array


def _narrowed(array: np.ndarray) -> np.ndarray:
    # The two lowest 32-bit values are left out, since one is netCDF's default fill.
    fits = _is_wide(array) and array.min(initial=0) > 1 - 2**31 and array.max(initial=0) < 2**31
    return array.astype(np.int32) if fits else array


def _define(
    file: netCDF4.Dataset, name: str, dimensions: Any, array: np.ndarray, about: dict[str, Any]
) -> tuple[netCDF4.Variable, np.ndarray]:
    if array.dtype.kind == "M":
        array, about = times.unix_seconds(array), about | {"units": times.UNIX_UNITS, "calendar": "standard"}
    elif array.dtype.kind == "b":
        array = array.astype(np.int8)
    is_text = array.dtype.kind in "OUST"
    fill = np.nan if array.dtype.kind == "f" and np.isnan(array).any() else None
    # Zarr's types spell out their byte order, of which netCDF4 warns even where it is the machine's own.
    kind = str if is_text else array.dtype.newbyteorder("=")
    variable = file.createVariable(name, kind, dimensions, fill_value=fill)
    variable.set_auto_maskandscale(False)
    _set_attributes(variable, about)
    return variable, array.astype(object) if is_text else array


def _set_attributes(owner: netCDF4.Dataset | netCDF4.Variable, attributes: dict[str, Any]) -> None:
    def convert(value: Any) -> Any:
        if isinstance(value, str):
            return valid_text(value)
        if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
            return valid_text("\n".join(value))
        with contextlib.suppress(ValueError):  # from a ragged list
            if (numbers := np.asarray(value)).dtype.kind in "fiub" and numbers.ndim < 2:
                return numbers.astype(int) if numbers.dtype.kind == "b" else storable(numbers)
        return valid_text(value)

    try:
        owner.setncatts({key: convert(value) for key, value in attributes.items() if value is not None})
    except AttributeError as error:
        if "illegal characters" not in str(error) and "name in use" not in str(error):
            raise OSError(str(error)) from None
        key = next(key for key, value in attributes.items() if value is not None and key not in owner.ncattrs())
        raise DataError(f"netCDF does not allow an attribute named {key!r}; rename or drop it") from None
