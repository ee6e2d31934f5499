"""Small forecasts whose values are known everywhere, and observations to put them beside."""

import eccodes
import numpy as np
import xarray as xr

import stream
from stream.settings.input import InputSettings

START = np.datetime64("2024-01-01T00:00", "ns")
SPIN = np.array([12.0, -9.0, 15.0])  # m/s: the air turns as a solid about an axis that misses the poles


def after(hours):
    return START + np.rint(np.asarray(hours) * 3.6e12).astype("m8[ns]")


def frame(lat, lon):
    """The unit vectors up, east and north."""
    lat, lon = np.radians(np.broadcast_arrays(lat, lon))
    up = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=-1)
    east = np.stack([-np.sin(lon), np.cos(lon), 0 * lon], axis=-1)
    return up, east, np.cross(up, east)


def true_wind(lat, lon):
    up, east, north = frame(lat, lon)
    air = np.cross(SPIN, up)
    return np.stack([(air * east).sum(-1), (air * north).sum(-1)])


def along_axes(wind, angle):
    """A wind on the axes of a grid whose x is turned anticlockwise from east by an angle."""
    east, north = wind
    return np.stack([east * np.cos(angle) + north * np.sin(angle), north * np.cos(angle) - east * np.sin(angle)])


def globe_mesh(count):
    """The latitudes and longitudes of points that cover the globe evenly."""
    return np.degrees(np.arcsin((2 * np.arange(count) + 1) / count - 1)), np.arange(count) * 137.50776405 % 360


def true_sst(lat, lon):
    return 288 + frame(lat, lon)[0] @ np.array([6.0, 8.0, -5.0])


def observed(lat, lon, hours=0.0, names=("eastward_wind", "northward_wind"), units="m s-1", **places):
    columns = {"lat": lat, "lon": lon, "time": after(hours)} | places
    columns = dict(zip(columns, np.broadcast_arrays(*map(np.atleast_1d, columns.values())), strict=True))
    about = {"units": units} if units else {}
    values = {name: ("obs", np.zeros(len(columns["lat"])), about) for name in names}
    return xr.Dataset(values, {name: ("obs", column) for name, column in columns.items()})


def sea(lat, lon, hours=0.0, units="K"):
    return observed(lat, lon, hours, ["sea_surface_temperature"], units)


def backgrounds(observations, forecast, **settings):
    """As (variable, row)."""
    found = stream.add_forecast(observations, InputSettings(forecast=forecast, **settings))
    return np.stack([found[f"{name}_background"].values for name in observations.data_vars])


def everywhere(count=2000):
    """Positions all over the globe, with the poles, the caps and both seams."""
    random = np.random.default_rng(1)
    lat = np.r_[np.degrees(np.arcsin(random.uniform(-1, 1, count))), 90, -90, 89.9, -89.7, 89.5, 10, 10, 10, 10, 10]
    return lat, np.r_[random.uniform(-180, 180, count), 30, -100, 170, 5, -60, 180, -180, 179.99, -0.01, 360]


def gridded(step=2.0, hours=(0.0,), lat=None, lon=None):
    """The true wind and sea temperature in CF, plus the valid time in hours."""
    lat = np.arange(90, -90.01, -step) if lat is None else lat
    lon = np.arange(0, 360, step) if lon is None else lon
    fields = [*true_wind(lat[:, None], lon), true_sst(lat[:, None], lon)]
    names = {"eastward_wind": "m s-1", "northward_wind": "m s-1", "sea_surface_temperature": "K"}
    variables = {
        f"field{place}": (("time", "y", "x"), np.add.outer(hours, field), {"standard_name": name, "units": units})
        for place, (field, (name, units)) in enumerate(zip(fields, names.items(), strict=True))
    }
    axes = {"y": ("y", lat, {"units": "degrees_north"}), "x": ("x", lon, {"units": "degrees_east"})}
    return xr.Dataset(variables, axes | {"time": after(hours)})


def saved(dataset, path, **options):
    path.parent.mkdir(exist_ok=True)
    dataset.to_netcdf(path, **options)
    return path


def grib_handle(sample, values, **keys):
    """A message from one of ecCodes' samples, valid at START unless the keys say otherwise."""
    handle = eccodes.codes_grib_new_from_samples(sample)
    for key, value in ({"dataDate": 20240101, "dataTime": 0, "bitsPerValue": 24} | keys).items():
        (eccodes.codes_set_array if np.ndim(value) else eccodes.codes_set)(handle, key, value)
    if callable(values):
        values = values(*grib_points(handle))
    values = np.ravel(values).astype(float)
    if np.isnan(values).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999))
    return handle


def grib_points(handle):
    """Where ecCodes says that a message's values lie."""
    if eccodes.codes_get(handle, "gridType").startswith("reduced"):
        count = eccodes.codes_get_array(handle, "pl").sum()
    else:
        count = eccodes.codes_get(handle, "Ni") * eccodes.codes_get(handle, "Nj")
    eccodes.codes_set_values(handle, np.arange(float(count)))
    return [eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes")]


def write_grib(path, *handles):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(b"".join(map(eccodes.codes_get_message, handles)))
    for handle in handles:
        eccodes.codes_release(handle)
    return path


def regular_keys(lat, lon):
    """The keys of a regular grid with these rows and columns, in this order."""
    return {
        "Ni": len(lon),
        "Nj": len(lat),
        "iScansNegatively": int(lon[1] < lon[0]),
        "jScansPositively": int(lat[1] > lat[0]),
        "latitudeOfFirstGridPointInDegrees": float(lat[0]),
        "latitudeOfLastGridPointInDegrees": float(lat[-1]),
        "longitudeOfFirstGridPointInDegrees": float(lon[0] % 360),
        "longitudeOfLastGridPointInDegrees": float(lon[-1] % 360),
        "iDirectionIncrementInDegrees": float(abs(lon[1] - lon[0])),
        "jDirectionIncrementInDegrees": float(abs(lat[1] - lat[0])),
    }
