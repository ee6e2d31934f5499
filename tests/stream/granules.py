"""Small files for the tests of reading and writing."""

import eccodes
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

LAT = {"standard_name": "latitude", "units": "degrees_north"}
LON = {"standard_name": "longitude", "units": "degrees_east"}
TIME = {"standard_name": "time", "units": "seconds since 2020-01-01"}


def write_netcdf(path, variables, attributes=(), format="NETCDF4", unlimited=None):
    """Store `{name: (dimensions, values, attributes)}` exactly as given."""
    with netCDF4.Dataset(path, "w", format=format) as file:
        file.setncatts(dict(attributes))
        for name, (dimensions, values, about) in variables.items():
            values, about = np.asarray(values), dict(about)
            for dimension, size in zip(dimensions.split(), values.shape, strict=True):
                if dimension not in file.dimensions:
                    file.createDimension(dimension, None if dimension == unlimited else size)
            variable = file.createVariable(
                name, values.dtype, dimensions.split(), fill_value=about.pop("_FillValue", None)
            )
            variable.set_auto_maskandscale(False)
            variable.setncatts(about)
            variable[...] = values
    return path


def write_points(path, rows=4, format="NETCDF4", unlimited=None, **columns):
    """A CF point file along a meridian. A column is its values, or its values and attributes."""
    steps = np.arange(float(rows))
    columns = {"lat": (steps / 10, LAT), "lon": (steps * 0, LON), "time": (steps, TIME)} | columns
    pairs = {
        name: each if isinstance(each, tuple) else (each, {}) for name, each in columns.items() if each is not None
    }
    return write_netcdf(path, {name: ("obs", *pair) for name, pair in pairs.items()}, (), format, unlimited)


def write_ioda(path, rows, **columns):
    """An IODA file along a meridian. `MetaData_depth=(values, attributes)` is the variable `MetaData/depth`."""
    steps = np.arange(float(rows))
    places = {
        "MetaData_latitude": (steps / 10, LAT),
        "MetaData_longitude": (steps * 0, LON),
        "MetaData_dateTime": (steps, TIME),
    }
    pairs = {name: each if isinstance(each, tuple) else (each, {}) for name, each in (places | columns).items()}
    return write_netcdf(path, {name.replace("_", "/", 1): ("Location", *pair) for name, pair in pairs.items()})


def write_table(path, **columns):
    """A CSV file along a meridian, unless the columns give positions."""
    rows = len(next(iter(columns.values())))
    pd.DataFrame({"lat": np.arange(rows) / 10, "lon": 0.0} | columns).to_csv(path, index=False)
    return path


def write_bufr(path, descriptors, subsets, values, compressed=True, replications=None):
    message = eccodes.codes_bufr_new_from_samples("BUFR4")
    if replications:
        eccodes.codes_set_array(message, "inputDelayedDescriptorReplicationFactor", replications)
    eccodes.codes_set(message, "numberOfSubsets", subsets)
    eccodes.codes_set(message, "compressedData", int(compressed))
    eccodes.codes_set_array(message, "unexpandedDescriptors", descriptors)
    for key, column in values.items():
        eccodes.codes_set_array(message, key, column)
    eccodes.codes_set(message, "pack", 1)
    path.write_bytes(eccodes.codes_get_message(message))
    eccodes.codes_release(message)
    return path


def winds(side=20):
    """A smooth patch of winds, as the reader gives them."""
    lat, lon = np.mgrid[0:side, 0:side].reshape(2, -1) / 4
    fields = {"eastward_wind": 5 + np.sin(lat), "northward_wind": np.cos(lon) * lat}
    variables = {name: ("obs", field, {"units": "m s-1", "standard_name": name}) for name, field in fields.items()}
    variables |= {f"{name}_error": ("obs", np.full(side**2, 1.5)) for name in fields}
    time = np.datetime64("2021-08-01T03:00", "ns") + (lat * 16).astype("m8[s]")
    places = {"lat": lat, "lon": lon, "time": time, "source_index": np.arange(side**2)}
    attributes = {"platform": "Metop-B", "height_m": 10.0, "grid_step_km": 27.8}
    return xr.Dataset(variables, {name: ("obs", column) for name, column in places.items()}, attributes)
