"""An instrument with two swaths, which crosses the square once a cycle and measures the wind or the temperature."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from benchmarks.quality.cycling.atmosphere import GRID_KM, POINTS, SIDE_KM, TRUTH, to_grid, to_waves

# The errors of a measured value, in m/s or K: one of its own, and one that it shares with its neighbours.
OWN_ERROR = 0.4
SHARED_ERROR = 0.5
TOTAL_ERROR = float(np.hypot(OWN_ERROR, SHARED_ERROR))
_SHARED_ERROR_KM = 40.0

_CELL_KM = 25.0
_CELLS_PER_SWATH = 21
_SWATHS_APART_KM = 1600.0
_SHIFT_PER_CYCLE_KM = 560.0
_SLANT = 0.2  # of the track, to the west and the east in turn
_FIRST_ROW_KM = 7.0  # so that no cell lies on a grid point
_BAD_PATCHES = 10
_CLOUDY_SHARE = 0.15
_CLOUD_KM = 30.0
_CLOUD_COOLING = 7.0  # K for each standard deviation of the cloud's thickness


class Quantity(NamedTuple):
    """What is measured. Multiplying a state of the truth's by `of_state` gives the waves of each component."""

    components: tuple[str, ...]
    units: str
    of_state: np.ndarray


WIND = Quantity(("eastward_wind", "northward_wind"), "m s-1", TRUTH.wind_of_state)
TEMPERATURE = Quantity(("sea_surface_temperature",), "K", np.ones((1, 1, 1), np.complex64))  # the buoyancy itself


class Operator:
    """The observation operator, H: it takes states on the truth's grid to a quantity at some places."""

    def __init__(self, quantity: Quantity, places: np.ndarray) -> None:
        self._of_state = quantity.of_state
        self._from_grid = _interpolation(places)

    def __call__(self, states: np.ndarray) -> np.ndarray:
        """The values, as (place, component), or as (place, component, member) for an ensemble."""
        return self.interpolate(to_grid(states[..., None, :, :] * self._of_state))

    def interpolate(self, grids: np.ndarray) -> np.ndarray:
        """Take (..., row, column) to (place, ...), with the other axes reversed."""
        at_places = grids.reshape(-1, POINTS**2) @ self._from_grid.T
        return at_places.reshape(*grids.shape[:-2], -1).T

    def adjoint(self, values: np.ndarray) -> np.ndarray:
        """Spread (place, component) back into a state."""
        grids = (self._from_grid.T @ values.astype(np.float32)).T.reshape(-1, POINTS, POINTS)
        return (to_waves(grids) * self._of_state.conj()).sum(axis=0)


def positions(cycle: int) -> np.ndarray:
    """Where the observations of a cycle lie, as (observation, km east and north)."""
    one_swath = _CELL_KM * np.arange(_CELLS_PER_SWATH)
    scan_line = np.r_[one_swath, one_swath + _SWATHS_APART_KM] + cycle * _SHIFT_PER_CYCLE_KM
    north = np.repeat(_FIRST_ROW_KM + _CELL_KM * np.arange(POINTS), len(scan_line))
    east = np.tile(scan_line, POINTS) - (-1) ** cycle * _SLANT * north
    return np.column_stack([east % SIDE_KM, north])


def _interpolation(places: np.ndarray) -> sparse.csr_array:
    """The matrix that takes a field from the truth's grid to some places, by a cubic along each axis."""
    nodes = (-1, 0, 1, 2)
    below, beyond = np.divmod(places.T / GRID_KM, 1)
    lagrange = [np.prod([(beyond - other) / (node - other) for other in nodes if other != node], 0) for node in nodes]
    x_weights, y_weights = np.stack(lagrange, axis=-1)
    columns, rows = (below.astype(int)[..., None] + nodes) % POINTS
    weights = y_weights[:, :, None] * x_weights[:, None, :]
    grid_points = POINTS * rows[:, :, None] + columns[:, None, :]
    place = np.repeat(np.arange(len(places)), len(nodes) ** 2)
    return sparse.csr_array(
        (weights.ravel().astype(np.float32), (place, grid_points.ravel())), shape=(len(places), POINTS**2)
    )


def measure(truth: np.ndarray, operator: Operator, random: np.random.Generator) -> np.ndarray:
    """The true values at the operator's places, with both kinds of error."""
    exact = operator(truth)
    shared = operator.interpolate(_random_fields(random, _SHARED_ERROR_KM, count=exact.shape[1]))
    return exact + SHARED_ERROR * shared + OWN_ERROR * random.standard_normal(exact.shape)


def cool_by_cloud(measured: np.ndarray, operator: Operator, random: np.random.Generator) -> np.ndarray:
    """Lower the temperatures under small clouds that no flag tells of. Their thin edges are the hardest to find."""
    thickness = operator.interpolate(_random_fields(random, _CLOUD_KM, count=1))
    return measured - _CLOUD_COOLING * np.maximum(thickness - np.quantile(thickness, 1 - _CLOUDY_SHARE), 0)


def spoil(measured: np.ndarray, places: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Ruin about 2% of the winds: patches are reversed or doubled, as by rain, and one scan line reads calm."""
    spoilt = measured.copy()
    for middle in random.choice(places, _BAD_PATCHES):
        patch = np.hypot(*(places - middle).T) < random.uniform(20, 50)
        spoilt[patch] *= random.choice([-1, 2])
    north = places[:, 1]
    spoilt[north == random.choice(north)] = 0
    return spoilt


def _random_fields(random: np.random.Generator, length_km: float, count: int) -> np.ndarray:
    """Fields of variance 1 on the truth's grid, whose features are about `length_km` in size."""
    power = TRUTH.matern_spectrum(length_km)
    variance = to_grid(power)[0, 0] / POINTS**2
    return to_grid(np.sqrt(power / variance) * to_waves(random.standard_normal((count, POINTS, POINTS))))
