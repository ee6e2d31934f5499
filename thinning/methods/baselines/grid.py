"""Equal-area boxes: bands of latitude counted from the equator, each cut into as many boxes as its area holds.

A box's number is its band times `_BAND`, plus its place in the band counted eastward from longitude 0.
"""

import math

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from thinning.points.geometry import EARTH_KM

_BAND = 50_000_017  # more than the boxes of one metre on the equator, and prime so that numbers hash well
_ROUNDING = 1e6  # per degree, so that how a longitude was written cannot move a point across an edge


@compiled
def box_numbers(lat: np.ndarray, lon: np.ndarray, rows: np.ndarray, width: float) -> np.ndarray:
    """The box, `width` km on a side, of some of the positions."""
    height, numbers = math.degrees(width / EARTH_KM), np.empty(len(rows), np.int64)
    bands, sizes = np.full(1024, np.inf), np.empty(1024)  # those met last
    for i, row in enumerate(rows):
        north, east = np.rint(lat[row] * _ROUNDING) / _ROUNDING, np.rint(lon[row] * _ROUNDING)
        band = np.floor(min(max(north, -90 + 1e-9), 90 - 1e-9) / height)
        slot = int(band) & 1023
        if bands[slot] != band:
            bands[slot], sizes[slot] = band, _boxes_in(band, height)
        east -= 360 * _ROUNDING * np.floor((east + 0.5) / (360 * _ROUNDING))
        column = int((east + 0.5) / (360 * _ROUNDING) * sizes[slot]) if abs(north) < 90 - 1e-9 else 0
        numbers[i] = int(band) * _BAND + column
    return numbers


@compiled
def box_centres(numbers: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude of the middle of some boxes."""
    height, lat, lon = math.degrees(width / EARTH_KM), np.empty(len(numbers)), np.empty(len(numbers))
    for i, number in enumerate(numbers):
        band, column = divmod(number, _BAND)
        south, north = _edges(band, height)
        lat[i], lon[i] = (south + north) / 2, (column + 0.5) * 360 / _boxes_in(band, height)
    return lat, lon


@inlined
def _edges(band: float, height: float) -> tuple[float, float]:
    return max(band * height, -90.0), min((band + 1) * height, 90.0)


@inlined
def _boxes_in(band: float, height: float) -> float:
    south, north = _edges(band, height)
    area = 2 * math.pi * (math.sin(math.radians(north)) - math.sin(math.radians(south)))
    return max(1.0, np.rint(area / math.radians(height) ** 2))
