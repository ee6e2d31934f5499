"""A made-up surface wind: trades and westerlies, eddies of all sizes, fronts and vortices, drifting east together."""

from typing import NamedTuple

import numpy as np

from thinning.points.geometry import EARTH_KM

_DRIFT = 6e-3 / EARTH_KM  # radians of longitude a second: 6 m/s at the equator
_EDDY_WAVELENGTHS_KM = np.geomspace(7000, 70, 96)
_EDDY_SPEED = 1.9  # m/s, of the longest
_FRONT_WAVELENGTHS_KM = np.geomspace(11_000, 4000, 8)
_FRONT_SPEED = 3.5  # m/s on either side
_VORTICES = 48


class Sharpness(NamedTuple):
    """How much of the weather is resolved."""

    eddies: int
    front_width: float
    vortex_width: float
    lead_seconds: float


TRUTH = Sharpness(eddies=96, front_width=0.1, vortex_width=1.0, lead_seconds=0.0)
FORECAST = Sharpness(eddies=56, front_width=0.3, vortex_width=1.3, lead_seconds=10_000.0)


class Waves:
    """Plane waves through the globe, in random directions."""

    def __init__(self, wavelengths: np.ndarray, random: np.random.Generator) -> None:
        directions = random.normal(size=(len(wavelengths), 3))
        self.directions = (directions / np.linalg.norm(directions, axis=1)[:, None]).astype(np.float32)
        self.numbers = (self.directions * (2 * np.pi * EARTH_KM / wavelengths[:, None])).astype(np.float32)
        self.phases = random.uniform(0, 2 * np.pi, (len(wavelengths), 1)).astype(np.float32)

    def at(self, up: np.ndarray, count: int | None = None) -> np.ndarray:
        """The height of the first `count` waves, as (wave, point)."""
        phase = self.numbers[:count] @ up
        phase += self.phases[:count]
        return np.sin(phase, out=phase)


class Weather:
    """One seeded wind field over the whole globe and all time. Single precision, which is several times faster."""

    def __init__(self, seed: int) -> None:
        random = np.random.default_rng(seed)
        self._eddies = Waves(_EDDY_WAVELENGTHS_KM, random)
        # Energy falls as the square of the wavenumber, as it does in scatterometer winds.
        speeds = _EDDY_SPEED * np.sqrt(_EDDY_WAVELENGTHS_KM / _EDDY_WAVELENGTHS_KM[0])
        self._eddy_axes = (self._eddies.directions.T * speeds).astype(np.float32)
        self._fronts = Waves(_FRONT_WAVELENGTHS_KM, random)

        lat = np.radians(random.uniform(12, 70, _VORTICES)) * random.choice([-1, 1], _VORTICES)
        self._centres = _frame(lat, random.uniform(0, 2 * np.pi, _VORTICES))[0].T
        self._radii = (random.uniform(80, 300, (_VORTICES, 1)) / EARTH_KM).astype(np.float32)
        cyclonic_peaks = np.sign(lat) * random.uniform(10, 22, _VORTICES)
        self._vortex_axes = ((self._centres / self._radii).T * cyclonic_peaks).astype(np.float32)

    def wind(self, lat: np.ndarray, lon: np.ndarray, seconds: np.ndarray, sharpness: Sharpness) -> np.ndarray:
        """Eastward and northward wind in m/s, as (2, point), at positions in radians."""
        up, east, north = _frame(lat, (lon - _DRIFT * (seconds + sharpness.lead_seconds)) % (2 * np.pi))
        # Each eddy and vortex turns the air about an axis, so its wind is axis x up.
        axis = self._eddy_axes[:, : sharpness.eddies] @ self._eddies.at(up, sharpness.eddies)
        axis += self._vortex_axes @ self._vortex_strength(up, sharpness.vortex_width) / sharpness.vortex_width**2
        lat = lat.astype(np.float32)
        front = _FRONT_SPEED * np.sin(2 * lat) * np.tanh(self._fronts.at(up).sum(0) / sharpness.front_width)
        zonal = -7 * np.cos(lat) * np.cos(4 * lat)
        return np.stack([(axis * north).sum(0) + zonal + front / 2, front - (axis * east).sum(0)])

    def _vortex_strength(self, up: np.ndarray, width: float) -> np.ndarray:
        """How fast each vortex turns the air at each point. The speed that results peaks at one radius."""
        root = self._centres @ up
        root -= 1
        root *= -0.5 / (width * self._radii) ** 2
        root += 0.75
        return np.reciprocal(np.square(root, out=root), out=root)


def _frame(lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit vectors up, east and north, each as (3, point)."""
    angles = np.array([lat, lon], np.float32)
    sin_lat, sin_lon = np.sin(angles)
    cos_lat, cos_lon = np.cos(angles)
    return (
        np.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]),
        np.stack([-sin_lon, cos_lon, np.zeros_like(lon)]),
        np.stack([-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat]),
    )
