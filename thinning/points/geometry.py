"""Positions on the sphere. Work is done on 3-D coordinates in km, so the date line and the poles are not special."""

import math

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.jit.decorators import inlined, lean
from kernelcore.jit.lanes import WIDTH

EARTH_KM = 6371.0
# Positions are rounded to 0.1 m, so that how a longitude was written cannot change a result.
_STEPS_PER_DEGREE = 1_000_000
ROUNDING_KM = 2e-4  # the most that this moves two positions apart
KEY_BITS = 2 * (360 * _STEPS_PER_DEGREE).bit_length()  # of a distance along the curve
_BLOCK = 128 * WIDTH  # positions that stay in the processor's cache between two loops
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(10, -1, -1))


def wrap_longitude(lon: ArrayLike) -> np.ndarray:
    """Longitudes in [-180, 180). Those already there are untouched."""
    lon = np.asarray(lon, np.float64)
    wrapped = lon - 360 * np.floor((lon + 180) / 360)
    return np.where(wrapped < -180, wrapped + 360, wrapped)


def to_xyz(lat: ArrayLike, lon: ArrayLike) -> np.ndarray:
    """Coordinates in km, of shape (position, 3)."""
    lat, lon = (np.array(angle, np.float64, ndmin=1) for angle in (lat, lon))
    return places(lat, lon, np.zeros(len(lat)), np.arange(len(lat)))[:3, : len(lat)].T


def to_lat_lon(xyz: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The positions on the surface above or below points of shape (position, 3)."""
    x, y, z = xyz.T
    return np.degrees(np.arctan2(z, np.sqrt(x * x + y * y))), wrap_longitude(np.degrees(np.arctan2(y, x)))


@inlined
def _rounded(lat: float, lon: float) -> tuple[float, float]:
    """Whole steps north of the equator and east of Greenwich, the latter in [-180, 180) degrees and 0 at a pole."""
    north, east, turn = np.rint(lat * _STEPS_PER_DEGREE), np.rint(lon * _STEPS_PER_DEGREE), 360.0 * _STEPS_PER_DEGREE
    east -= turn * np.floor((east + turn / 2 + 0.5) / turn)
    return north, east if abs(north) < turn / 4 else 0.0


@inlined
def _sine(steps: float) -> float:
    """For angles within 90 degrees of zero. Unlike the C library's, it can be vectorised."""
    angle, total = steps * (math.pi / 180 / _STEPS_PER_DEGREE), 0.0
    for coefficient in _SINE_SERIES:
        total = total * (angle * angle) + coefficient
    return total * angle


def places(lat: np.ndarray, lon: np.ndarray, clock: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """x, y, z and clock of some rows, as four lines padded to whole vectors with copies of the last."""
    out = np.empty((4, len(rows) + -len(rows) % WIDTH))  # here, since NumPy asks for huge pages and Numba does not
    _fill_places(lat, lon, clock, rows, out)
    return out


@lean
def _fill_places(lat: np.ndarray, lon: np.ndarray, clock: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, out.shape[1], _BLOCK):
        block = slice(first, first + _BLOCK)
        x, y, z, time = out[0][block], out[1][block], out[2][block], out[3][block]
        for i in range(len(x)):
            row = rows[min(first + i, len(rows) - 1)]
            x[i], y[i], time[i] = lat[row], lon[row], clock[row]
        _to_cartesian(x, y, z)


@inlined
def _to_cartesian(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """In place: `x` comes with the latitudes and `y` with the longitudes."""
    right_angle = 90.0 * _STEPS_PER_DEGREE
    for i in range(len(x)):
        north, east = _rounded(x[i], y[i])
        from_axis = EARTH_KM * _sine(right_angle - abs(north))
        x[i] = from_axis * _sine(right_angle - abs(east))
        y[i] = from_axis * _sine(math.copysign(right_angle - abs(right_angle - abs(east)), east))
        z[i] = EARTH_KM * _sine(north)


@inlined
def _spaced_bits(bits: int) -> int:
    bits = (bits | bits << 16) & 0x0000FFFF0000FFFF
    bits = (bits | bits << 8) & 0x00FF00FF00FF00FF
    bits = (bits | bits << 4) & 0x0F0F0F0F0F0F0F0F
    bits = (bits | bits << 2) & 0x3333333333333333
    return (bits | bits << 1) & 0x5555555555555555


def curve_keys(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Distance along a Z-order curve: equal only for coincident positions, and mostly close for close ones."""
    keys = np.empty(len(lat), np.int64)  # here, as in `places`
    _fill_keys(lat, lon, keys)
    return keys


@lean
def _fill_keys(lat: np.ndarray, lon: np.ndarray, keys: np.ndarray) -> None:
    for i in range(len(lat)):
        north, east = _rounded(lat[i], lon[i])
        row, column = int(north + 90.0 * _STEPS_PER_DEGREE), int(east + 180.0 * _STEPS_PER_DEGREE)
        keys[i] = _spaced_bits(row) << 1 | _spaced_bits(column)
