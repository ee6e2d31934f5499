"""The made-up weather as WRF would write it: on a Lambert grid, with staggered winds along its axes."""

from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import xarray as xr

from stream.simulator.granule import BLOCK, checked_start
from stream.simulator.orbit import EPOCH
from stream.simulator.products import gain_with_height, sea_temperature
from stream.simulator.weather import FORECAST, Weather
from thinning.observations import DIMENSION

_RADIUS_KM = 6370.0  # WRF's
_TOP_PA = 5000.0
_TIMING_SPREAD = 8000.0  # seconds by which a member's weather is early or late


def simulate_wrf(
    centre: tuple[float, float],
    *,
    start: datetime | np.datetime64 | str = EPOCH,
    duration: timedelta | np.timedelta64 | str = "1h",
    member: int = 0,
    seed: int = 0,
    step_km: float = 45.0,
    size: int = 80,
    levels: int = 8,
) -> xr.Dataset:
    """An hourly `wrfout` of `size` by `size` cells around a latitude and a longitude.

    Member 0 has the weather of `simulate_forecast`, and each other member has it somewhat earlier or later.

    >>> dict(simulate_wrf((45, -100), size=10)["U"].sizes)
    {'Time': 2, 'bottom_top': 8, 'south_north': 10, 'west_east_stag': 11}
    """
    first = checked_start(start, seed)
    hours = pd.date_range(first.floor("h"), (first + pd.Timedelta(duration)).ceil("h"), freq="h")
    true_lat = float(np.copysign(np.clip(abs(centre[0]), 1, 70), centre[0]))
    delay = np.random.default_rng([seed, member]).normal(0, _TIMING_SPREAD) if member else 0.0
    weather, sharpness = Weather(seed), FORECAST._replace(lead_seconds=FORECAST.lead_seconds + delay)
    centres, faces = (step_km * (np.arange(count) - (count - 1) / 2) for count in (size, size + 1))

    def at(y: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, ...]:
        """The latitude, the longitude, the northward wind and the winds along x and y, each as (hour, y, x)."""
        lat, lon, turn = _lambert(np.tile(x, len(y)), np.repeat(y, len(x)), true_lat, centre[1])
        north_of, east_of = np.radians([lat, lon])
        blocks = [slice(begin, begin + BLOCK) for begin in range(0, len(lat), BLOCK)]
        east, north = np.stack(
            [
                np.hstack([weather.wind(north_of[each], east_of[each], seconds, sharpness) for each in blocks])
                for seconds in (hours - EPOCH).total_seconds()
            ],
            axis=1,
        )
        along = east * np.cos(turn) - north * np.sin(turn), east * np.sin(turn) + north * np.cos(turn)
        fields = np.broadcast_arrays(lat, lon, north, *along)
        return tuple(field.reshape(len(hours), len(y), len(x)).astype(np.float32) for field in fields)

    lat, lon, north, u10, v10 = at(centres, centres)
    base = np.linspace(99_500, _TOP_PA, levels, dtype=np.float32)[:, None, None]
    gain = gain_with_height(base)
    aloft = np.zeros((len(hours), levels, size, size), np.float32)
    flat, layered = ("Time", "south_north", "west_east"), ("Time", "bottom_top", "south_north", "west_east")
    variables = {
        "XLAT": (flat, lat, "degree_north"),
        "XLONG": (flat, lon, "degree_east"),
        "U10": (flat, u10, "m s-1"),
        "V10": (flat, v10, "m s-1"),
        "SST": (flat, sea_temperature(lat, north), "K"),
        "U": ((*layered[:3], "west_east_stag"), at(centres, faces)[3][:, None] * gain, "m s-1"),
        "V": ((*layered[:2], "south_north_stag", "west_east"), at(faces, centres)[4][:, None] * gain, "m s-1"),
        "P": (layered, aloft + 0.01 * base, "Pa"),
        "PB": (layered, aloft + 0.99 * base, "Pa"),
    }
    times = hours.strftime("%Y-%m-%d_%H:%M:%S")
    about = {"TITLE": "Synthetic, in the layout of WRF's output", "SIMULATION_START_DATE": times[0], "GRID_ID": 1}
    about |= {"MAP_PROJ": 1, "DX": 1000 * step_km, "DY": 1000 * step_km, "CEN_LAT": true_lat, "CEN_LON": centre[1]}
    about |= {"TRUELAT1": true_lat, "TRUELAT2": true_lat, "MOAD_CEN_LAT": true_lat, "STAND_LON": centre[1]}
    fields = {name: (dimensions, values, {"units": units}) for name, (dimensions, values, units) in variables.items()}
    return xr.Dataset({"Times": ("Time", np.array(times, "S19"))} | fields, attrs=about)


def centre_of(observations: xr.Dataset) -> tuple[float, float]:
    """A centre for a domain that holds some of these observations: the middle one's place, kept off the poles."""
    middle = observations.isel({DIMENSION: observations.sizes[DIMENSION] // 2})
    return float(middle["lat"].clip(-70, 70)), float(middle["lon"])


def _lambert(x: np.ndarray, y: np.ndarray, true_lat: float, middle_lon: float) -> tuple[np.ndarray, ...]:
    """The latitude and longitude of points in km on a tangent cone, and the angle in radians from their x to east."""
    parallel = np.radians(true_lat)
    cone, apex = np.sin(parallel), _RADIUS_KM / np.tan(parallel)
    turn = np.arctan2(x / apex, 1 - y / apex)
    colatitude = 2 * np.arctan(np.tan(np.pi / 4 - parallel / 2) * np.hypot(x / apex, 1 - y / apex) ** (1 / cone))
    return 90 - np.degrees(colatitude), (middle_lon + np.degrees(turn / cone) + 180) % 360 - 180, turn
