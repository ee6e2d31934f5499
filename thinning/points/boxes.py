"""Equal-area boxes: bands of latitude counted from the equator, each cut into as many boxes as its area holds.

A box's number is its cell in a table with a row for each band, from the south, and a column for each place in a band,
eastward from longitude 0.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from thinning.points.geometry import EARTH_KM

_ROUNDING = 1e6  # per degree, so that how a longitude was written cannot move a point across an edge
_BLOCK = 1024  # positions whose passing results stay in the processor's cache


class BoxGrid(NamedTuple):
    """The table of the boxes of one width."""

    height: float  # of a band, in degrees
    southern_bands: int
    columns: int

    @classmethod
    def of(cls, width: float) -> Self:
        """Boxes of `width` km on a side."""
        height = math.degrees(width / EARTH_KM)
        return cls(height, math.ceil(90 / height), math.ceil(360 / height) | 1)  # odd, so that numbers hash well

    @property
    def size(self) -> int:
        """Every box's number is below this."""
        return 2 * self.southern_bands * self.columns

    def numbers(self, lat: np.ndarray, lon: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The box of each of some rows."""
        numbers = np.empty(len(rows), np.int64)
        _fill_numbers(self, lat, lon, rows, numbers)
        return numbers


@compiled
def _fill_numbers(grid: BoxGrid, lat: np.ndarray, lon: np.ndarray, rows: np.ndarray, numbers: np.ndarray) -> None:
    bands, turns = np.empty(_BLOCK), np.empty(_BLOCK)
    known_bands, sizes = np.full(1024, np.inf), np.empty(1024)  # those met last
    some_lat, some_lon = np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(rows), _BLOCK):
        some_numbers = numbers[first : first + _BLOCK]
        for i in range(len(some_numbers)):
            some_lat[i], some_lon[i] = lat[rows[first + i]], lon[rows[first + i]]
        for i in range(len(some_numbers)):  # a loop of its own, so that it is vectorised
            bands[i], turns[i] = _band_and_turn(some_lat[i], some_lon[i], grid.height)
        for i in range(len(some_numbers)):
            band = bands[i]
            slot = np.uint64(int(band) & 1023)
            if known_bands[slot] != band:
                known_bands[slot], sizes[slot] = band, _boxes_in(band, grid.height)
            some_numbers[i] = (int(band) + grid.southern_bands) * grid.columns + int(turns[i] * sizes[slot])


@inlined
def _band_and_turn(lat: float, lon: float, height: float) -> tuple[float, float]:
    """A position's band, and how far east it lies as a share of the full circle."""
    north, east = np.rint(lat * _ROUNDING) / _ROUNDING, np.rint(lon * _ROUNDING)
    east -= 360 * _ROUNDING * np.floor((east + 0.5) / (360 * _ROUNDING))
    is_off_pole = abs(north) < 90 - 1e-9
    band = np.floor((north if is_off_pole else math.copysign(90 - 1e-9, north)) / height)
    return band, (east + 0.5) / (360 * _ROUNDING) if is_off_pole else 0.0


@compiled
def box_centres(grid: BoxGrid, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Latitude and longitude of the middle of some boxes."""
    lat, lon, band_before, size = np.empty(len(numbers)), np.empty(len(numbers)), np.inf, 0.0
    for i, number in enumerate(numbers):
        row, column = divmod(number, grid.columns)
        band = float(row - grid.southern_bands)
        if band != band_before:
            band_before, size = band, _boxes_in(band, grid.height)
        south, north = _edges(band, grid.height)
        lat[i], lon[i] = (south + north) / 2, (column + 0.5) * 360 / size
    return lat, lon


@inlined
def _edges(band: float, height: float) -> tuple[float, float]:
    return max(band * height, -90.0), min((band + 1) * height, 90.0)


@inlined
def _boxes_in(band: float, height: float) -> float:
    south, north = _edges(band, height)
    area = 2 * math.pi * (math.sin(math.radians(north)) - math.sin(math.radians(south)))
    return max(1.0, np.rint(area / math.radians(height) ** 2))
