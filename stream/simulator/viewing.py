"""The angles of the satellite and of the sun at each simulated observation, which radiative transfer needs."""

import numpy as np
import xarray as xr

from stream.simulator.orbit import EPOCH, cell_offsets, footprints
from thinning.observations import DIMENSION
from thinning.points.geometry import EARTH_KM

_HEIGHT_KM = 824.0
_TILT = np.radians(23.44)  # of the Earth's axis


def viewing_columns(winds: xr.Dataset) -> dict[str, tuple]:
    """In degrees, by the names that the sounders' profiles give them."""
    lat, lon = np.radians(winds["lat"].values), np.radians(winds["lon"].values)
    seconds = (winds["time"].values - np.datetime64(EPOCH)) / np.timedelta64(1, "s")
    offsets = cell_offsets(winds.attrs["grid_step_km"])
    across = offsets[winds["source_index"].values % len(offsets)] / EARTH_KM
    view = np.arctan2(np.sin(across), 1 + _HEIGHT_KM / EARTH_KM - np.cos(across))
    beneath_satellite = (angle[:, 0] for angle in footprints(seconds, np.zeros(1)))
    # The sun is overhead at noon in Greenwich, and farthest south ten days before the new year.
    days = seconds / 86_400
    beneath_sun = -_TILT * np.cos(2 * np.pi * (days + 10) / 365.2422), np.pi * (1 - 2 * (days % 1))
    solar_zenith, solar_azimuth = _arc_and_azimuth(lat, lon, *beneath_sun)
    angles = {
        "view_angle": view,
        "satellite_zenith_angle": np.abs(view + across),
        "bearing_or_azimuth": _arc_and_azimuth(lat, lon, *beneath_satellite)[1],
        "solar_zenith_angle": solar_zenith,
        "solar_azimuth": solar_azimuth,
    }
    columns = {name: (DIMENSION, np.degrees(angle), {"units": "degree"}) for name, angle in angles.items()}
    columns["view_angle"][2]["ioda_name"] = "MetaData/sensorViewAngle"
    return columns


def _arc_and_azimuth(
    lat: np.ndarray, lon: np.ndarray, to_lat: np.ndarray, to_lon: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The way to another place on the sphere: its length, and its direction clockwise from north, all in radians."""
    east = np.cos(to_lat) * np.sin(to_lon - lon)
    north = np.cos(lat) * np.sin(to_lat) - np.sin(lat) * np.cos(to_lat) * np.cos(to_lon - lon)
    up = np.sin(lat) * np.sin(to_lat) + np.cos(lat) * np.cos(to_lat) * np.cos(to_lon - lon)
    return np.arctan2(np.hypot(east, north), up), np.arctan2(east, north) % (2 * np.pi)
