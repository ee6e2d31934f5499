"""A scatterometer with two swaths, which crosses the square once a cycle."""

import numpy as np
from scipy import sparse
from scipy.fft import irfft2, rfft2

from benchmarks.cycling.atmosphere import GRID_KM, POINTS, SIDE_KM, matern_spectrum, winds

# The errors of a measured wind component, in m/s: one of its own, and one that it shares with its neighbours.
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
WINDS_PER_CYCLE = 2 * _CELLS_PER_SWATH * POINTS


def positions(cycle: int) -> np.ndarray:
    """Where the winds of a cycle are measured, as (wind, km east and north)."""
    one_swath = _CELL_KM * np.arange(_CELLS_PER_SWATH)
    scan_line = np.r_[one_swath, one_swath + _SWATHS_APART_KM] + cycle * _SHIFT_PER_CYCLE_KM
    north = np.repeat(_FIRST_ROW_KM + _CELL_KM * np.arange(POINTS), len(scan_line))
    east = np.tile(scan_line, POINTS) - (-1) ** cycle * _SLANT * north
    return np.column_stack([east % SIDE_KM, north])


def interpolation(places: np.ndarray) -> sparse.csr_array:
    """The matrix that takes a field from the grid to some places, by a cubic through four points along each axis."""
    nodes = (-1, 0, 1, 2)
    below, beyond = np.divmod(places.T / GRID_KM, 1)
    lagrange = [np.prod([(beyond - other) / (node - other) for other in nodes if other != node], 0) for node in nodes]
    x_weights, y_weights = np.stack(lagrange, axis=-1)
    columns, rows = (below.astype(int)[..., None] + nodes) % POINTS
    weights = y_weights[:, :, None] * x_weights[:, None, :]
    grid_points = POINTS * rows[:, :, None] + columns[:, None, :]
    place = np.repeat(np.arange(len(places)), len(nodes) ** 2)
    return sparse.csr_array((weights.ravel(), (place, grid_points.ravel())), shape=(len(places), POINTS**2))


def measure(truth: np.ndarray, places: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The true winds at some places, with both kinds of error."""
    power = matern_spectrum(_SHARED_ERROR_KM)
    variance = irfft2(power)[0, 0]
    white = random.standard_normal((2, POINTS, POINTS))
    shared = irfft2(np.sqrt(power / variance) * rfft2(white)).reshape(2, POINTS**2).T
    own = random.standard_normal(places.shape)
    return interpolation(places) @ (winds(truth) + SHARED_ERROR * shared) + OWN_ERROR * own


def spoil(measured: np.ndarray, places: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Ruin about 2% of the winds: patches are reversed or doubled, as by rain, and one scan line reads calm."""
    spoilt = measured.copy()
    for middle in random.choice(places, _BAD_PATCHES):
        patch = np.hypot(*(places - middle).T) < random.uniform(20, 50)
        spoilt[patch] *= random.choice([-1, 2])
    north = places[:, 1]
    spoilt[north == random.choice(north)] = 0
    return spoilt
