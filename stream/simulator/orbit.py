"""Where a scatterometer like ASCAT looks: two swaths beside a circular, sun-synchronous track."""

from datetime import datetime, timedelta

import numpy as np

from thinning.points.geometry import EARTH_KM

EPOCH = datetime(2024, 1, 1)  # the satellite crosses the equator northwards, and row 0 is measured
PERIOD = timedelta(seconds=6080)

_INCLINATION = np.radians(98.7)
_EPOCH_LONGITUDE = np.radians(-37.5)
_SWATH_KM = 525.0
_NADIR_GAP_KM = 720.0
_SOLAR_DAY_SECONDS = 86_400  # the orbit's plane follows the sun, so the Earth turns under it once a solar day


def seconds_per_row(grid_step: float) -> float:
    """The time in which the satellite moves on by one grid step."""
    return PERIOD.total_seconds() * grid_step / (2 * np.pi * EARTH_KM)


def cell_offsets(grid_step: float) -> np.ndarray:
    """Kilometres from the track to each cell of a row, from right to left."""
    side = _NADIR_GAP_KM / 2 + grid_step * (np.arange(max(1, round(_SWATH_KM / grid_step))) + 0.5)
    return np.concatenate([-side[::-1], side])


def footprints(seconds: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude in radians, as (row, cell), of the rows measured so many seconds after the epoch."""
    along = 2 * np.pi * seconds[:, None] / PERIOD.total_seconds()
    across = offsets / EARTH_KM
    to_node = np.cos(along) * np.cos(across)
    ahead = np.sin(along) * np.cos(across)
    left = np.sin(across)
    to_east = ahead * np.cos(_INCLINATION) - left * np.sin(_INCLINATION)
    to_pole = ahead * np.sin(_INCLINATION) + left * np.cos(_INCLINATION)
    node = _EPOCH_LONGITUDE - 2 * np.pi * (seconds[:, None] / _SOLAR_DAY_SECONDS % 1)
    return np.arcsin(np.clip(to_pole, -1, 1)), np.arctan2(to_east, to_node) + node
