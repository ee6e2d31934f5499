"""Made-up observations, and brute-force checks that use none of the product's geometry."""

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree

START = np.datetime64("2020-01-01T00:00:00", "ns")


def dataset(lat, lon, *, minutes=0.0, attrs=None, coords=None, **values):
    time = START + np.round(np.broadcast_to(minutes, np.shape(lat)) * 60e3).astype("timedelta64[ms]")
    columns = {"lat": lat, "lon": lon, "time": time, "source_index": np.arange(len(lat))} | (coords or {})
    data = {name: ("obs", np.array(column, float), {"units": "m s-1"}) for name, column in values.items()}
    return xr.Dataset(data, {name: ("obs", np.array(column)) for name, column in columns.items()}, attrs)


def grid(rows=50, columns=50, step=0.2, lat=0.0, lon=0.0):
    north, east = np.mgrid[:rows, :columns].reshape(2, -1) * step
    return north + lat, east + lon


def winds(lat, lon, *, noise=0.1, seed=0, **options):
    """Waves and a front."""
    x, y, z = xyz(lat, lon).T / 300
    errors = np.random.default_rng(seed).normal(0, noise, (2, len(lat)))
    u, v = 5 * np.sin(y + z) + 3 * np.tanh(3 * np.sin(0.7 * z - 0.4 * y)), 4 * np.cos(x + 0.8 * y - z)
    return dataset(lat, lon, u=u + errors[0], v=v + errors[1], **options)


def joined(*parts):
    both = xr.concat(parts, "obs")
    return both.assign_coords(source_index=("obs", np.arange(both.sizes["obs"])))


def xyz(lat, lon):
    lat, lon = np.radians(np.asarray(lat)), np.radians(np.asarray(lon))
    return 6371 * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]


def spacing(kept):
    points = xyz(kept.lat, kept.lon)
    return cKDTree(points).query(points, k=2)[0][:, 1].min()


def gap(kept, observations):
    return cKDTree(xyz(kept.lat, kept.lon)).query(xyz(observations.lat, observations.lon))[0].max()


def rmse(a, b, names=("u", "v")):
    return float(np.sqrt(np.mean([(a[name].values - b[name].values) ** 2 for name in names])))


def random_field(rows, columns, km, seed, smoothness=1.5, step_km=22.2):
    """A Gaussian field of variance 1 with a Matern correlation of length `km`, on `grid(rows, columns)`."""
    waves = 2 * np.pi * np.fft.fftfreq(256, step_km)
    power = (1 + (waves[:, None] ** 2 + waves**2) * km**2 / (2 * smoothness)) ** -(smoothness + 1)
    field = np.fft.ifft2(np.fft.fft2(np.random.default_rng(seed).normal(size=(256, 256))) * np.sqrt(power)).real
    return (field / field.std())[:rows, :columns].ravel()
