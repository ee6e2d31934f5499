"""Opening a thinned file."""

from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream import netcdf
from stream.all_rows import kept_rows
from stream.formats import times
from stream.formats.files import naming, plain_file
from stream.writers.cf import FORMAT_VERSION, VERSION_ATTRIBUTE
from thinning.observations import PLACE_COLUMNS

_LAYOUT = (
    "Conventions",
    "featureType",
    "history",
    "tsvr_variables",
    "tsvr_categories",
    "tsvr_carry",
    VERSION_ATTRIBUTE,
)


def open_thinned(source: str | Path) -> xr.Dataset:
    """The dataset that `write` stored in the CF format, in memory; of a file with all rows, the kept ones."""
    with naming(source), plain_file(source) as path, netcdf.reading(path) as file:
        stated = {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in netcdf.attributes(file).items()
        }
        version = stated.get(VERSION_ATTRIBUTE)
        if not isinstance(version, int):
            raise DataError("is not a file that tsvr wrote in the cf format, the only one that holds the model")
        if version > FORMAT_VERSION:
            raise DataError(f"has format version {version}, and this tsvr reads up to {FORMAT_VERSION}; upgrade tsvr")
        file.set_auto_maskandscale(False)
        variables = {name: _load(variable) for name, variable in file.variables.items()}
    labels = f"{stated.get('tsvr_categories', '')} {stated.get('tsvr_carry', '')}".split()
    coordinates = {name: variables.pop(name) for name in list(variables) if name in (*PLACE_COLUMNS, *labels)}
    return kept_rows(xr.Dataset(variables, coordinates, {k: v for k, v in stated.items() if k not in _LAYOUT}))


def _load(variable: netCDF4.Variable) -> tuple[Any, np.ndarray, dict[str, Any]]:
    stated = netcdf.attributes(variable)
    about = {k: v for k, v in stated.items() if k not in ("_FillValue", "coordinates", "ancillary_variables")}
    values = np.asarray(variable[...])
    if variable.dtype is str:
        values = values.astype(str)
    elif about.get("units") == times.UNIX_UNITS and about.pop("calendar", None):
        values = times.as_datetimes(times.microseconds(values, about.pop("units")))
    return variable.dimensions, values, about
