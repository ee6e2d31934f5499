"""Opening a thinned file."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from stream import netcdf
from stream.all_rows import kept_rows
from stream.formats import times
from stream.formats.files import naming, plain_file
from stream.formats.spectra import CHANNEL, SPECTRA, stored_channels
from stream.writers.cf import MODEL_GROUP
from stream.writers.columns import FORMAT_VERSION, VERSION_ATTRIBUTE
from thinning.observations import DIMENSION, PLACE_COLUMNS

_LAYOUT = (
    "Conventions",
    "featureType",
    "history",
    "tsvr_variables",
    "tsvr_categories",
    "tsvr_carry",
    SPECTRA,
    VERSION_ATTRIBUTE,
)


def open_thinned(source: str | Path) -> xr.Dataset:
    """The dataset that `write` stored in the CF format, in memory; of a file with all rows, the kept ones.

    >>> import tempfile, stream
    >>> buoy = xr.Dataset({"sst": ("obs", [288.5])}, {"lat": ("obs", [54.0]), "lon": ("obs", [7.5])})
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     stream.write(buoy, f"{folder}/buoy.nc")
    ...     open_thinned(f"{folder}/buoy.nc").equals(buoy)
    True
    """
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
        variables: dict[Hashable, xr.Variable] = {}
        # Version 1 has the model beside the rows, under the same names.
        for group in (None, *file.groups.keys() & {MODEL_GROUP}):
            stored = xr.open_dataset(xr.backends.NetCDF4DataStore(file, group=group), decode_cf=False).load()
            variables |= {name: _decoded(variable) for name, variable in stored.variables.items()}
        if SPECTRA in stated:
            variables = _with_channels_apart(variables, stated)
    labels = {*PLACE_COLUMNS, *f"{stated.get('tsvr_categories', '')} {stated.get('tsvr_carry', '')}".split()}
    coordinates = {name: variables.pop(name) for name in list(variables) if name in labels}
    return kept_rows(xr.Dataset(variables, coordinates, {k: v for k, v in stated.items() if k not in _LAYOUT}))


def _with_channels_apart(stored: dict[Hashable, xr.Variable], stated: dict[str, Any]) -> dict[Hashable, xr.Variable]:
    """With a column for each channel of a spectrum. The values come in the order that the model has them in."""
    described = {name: (variable.dims, variable.attrs) for name, variable in stored.items()}
    channels = stored_channels(stated[SPECTRA], described, lambda name: stored[name].values)
    columns = {name: variable for name, variable in stored.items() if CHANNEL not in variable.dims}
    spectra = {name: variable.values.T.copy() for name, variable in stored.items() if name not in columns}
    for name, (spectrum, place, attributes) in channels.items():
        columns[name] = xr.Variable((DIMENSION,), spectra[spectrum][place], attributes, fastpath=True)
    return {name: columns[name] for name in str(stated.get("tsvr_variables", "")).split() if name in columns} | columns


def _decoded(variable: xr.Variable) -> xr.Variable:
    """As it was before it was written. Times are decoded here, since xarray's would be off by nanoseconds."""
    about = {k: v for k, v in variable.attrs.items() if k not in ("_FillValue", "coordinates", "ancillary_variables")}
    values = variable.values
    if values.dtype.kind == "O":
        values = values.astype(str)
    elif about.get("units") == times.UNIX_UNITS and about.pop("calendar", None):
        values = times.as_datetimes(times.microseconds(values, about.pop("units")))
    return xr.Variable(variable.dims, values, about)
