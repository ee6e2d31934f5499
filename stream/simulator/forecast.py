"""A gridded forecast of the made-up weather."""

import math
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import UsageError
from stream import netcdf
from stream.formats.publish import publishing
from stream.simulator.granule import BLOCK, checked_start
from stream.simulator.orbit import EPOCH, PERIOD
from stream.simulator.products import LEVELS_HPA, SEA_TEMPERATURE, gain_with_height, sea_temperature
from stream.simulator.weather import FORECAST, Weather
from thinning.observations import WIND

MAX_VALUES = 250_000_000  # of each component


def simulate_forecast(
    *,
    start: datetime | np.datetime64 | str = EPOCH,
    duration: timedelta | np.timedelta64 | str = PERIOD,
    grid_step: float = 0.5,
    seed: int = 0,
    mixed: bool = False,
) -> xr.Dataset:
    """An hourly global forecast of the 10 m wind, which covers the winds that `simulate` gives for the same arguments.

    It is the field that those carry as their own background. `grid_step` is in degrees here. With `mixed` it also has
    the sea surface temperature and the wind on pressure levels, for the products of `simulate_product`.

    >>> dict(simulate_forecast(duration="90min", grid_step=5).sizes)
    {'time': 3, 'lat': 37, 'lon': 72}
    """
    if not 0.05 <= grid_step <= 30:
        raise UsageError("the forecast's grid step must be from 0.05 to 30 degrees")
    first = checked_start(start, seed)
    hours = pd.date_range(first.floor("h"), (first + pd.Timedelta(duration)).ceil("h"), freq="h")
    rows = math.ceil(180 / grid_step)
    lat = np.linspace(90, -90, rows + 1)
    lon = np.arange(2 * rows) * (180 / rows)
    if not 0 < len(hours) * lat.size * lon.size * (6 if mixed else 1) <= MAX_VALUES:
        raise UsageError(f"the duration must be positive, and give the forecast at most {MAX_VALUES:,} values")

    weather = Weather(seed)
    points = np.radians(np.meshgrid(lat, lon, indexing="ij")).reshape(2, -1)
    winds = np.empty((2, len(hours), points.shape[1]), np.float32)
    for place, seconds in enumerate((hours - EPOCH).total_seconds()):
        for begin in range(0, points.shape[1], BLOCK):
            block = slice(begin, begin + BLOCK)
            winds[:, place, block] = weather.wind(points[0, block], points[1, block], seconds, FORECAST)
    variables: dict[str, tuple] = {
        name: (("time", "lat", "lon"), wind.reshape(-1, len(lat), len(lon)), {"standard_name": name, "units": "m s-1"})
        for name, wind in zip(WIND, winds, strict=True)
    }
    coordinates: dict[str, tuple] = {
        "time": ("time", hours, {"standard_name": "time"}),
        "lat": ("lat", lat, {"standard_name": "latitude", "units": "degrees_north"}),
        "lon": ("lon", lon, {"standard_name": "longitude", "units": "degrees_east"}),
        "forecast_reference_time": ((), hours[0], {"standard_name": "forecast_reference_time"}),
    }
    if mixed:
        gains = gain_with_height(100.0 * np.array(LEVELS_HPA))[:, None, None].astype(np.float32)
        for name, (dimensions, wind, attributes) in list(variables.items()):
            variables[f"{name}_aloft"] = (("time", "level", *dimensions[1:]), wind[:, None] * gains, attributes)
        sea = sea_temperature(lat[:, None], variables[WIND[1]][1]).astype(np.float32)
        variables[SEA_TEMPERATURE] = (("time", "lat", "lon"), sea, {"standard_name": SEA_TEMPERATURE, "units": "K"})
        coordinates["level"] = ("level", list(LEVELS_HPA), {"standard_name": "air_pressure", "units": "hPa"})
    comment = f"Simulated by tsvr with seed {seed}. This is not a forecast of real weather."
    return xr.Dataset(
        variables, coordinates, {"title": "Synthetic forecast", "comment": comment, "Conventions": "CF-1.9"}
    )


def write_forecast(forecast: xr.Dataset, path: Path) -> None:
    """As netCDF that appears whole or not at all."""
    with publishing(path) as temporary, netcdf.writing(temporary) as file:
        forecast.dump_to_store(xr.backends.NetCDF4DataStore(file))
