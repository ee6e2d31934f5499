"""Latitudes and longitudes of a fine grid, with few calls of its projection.

A projection is smooth, so in each patch of the grid a polynomial through a few points gives all the others to within
a centimetre. Where it would not, as at the limb of a disk, the date line or a pole, every point is projected.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

PATCH = 32  # points on a side; larger patches need fewer calls, but fail farther from the limb
_DEGREE = 6
_NODES = chebyshev.chebpts2(_DEGREE + 1)  # from -1 to 1, both included
_TO_COEFFICIENTS = np.linalg.inv(chebyshev.chebvander(_NODES, _DEGREE))
# In degrees. Terms fall by over ten from each degree to the next, and symmetry can cancel one, so two are tested.
_LARGEST_TERMS = np.r_[np.full(_DEGREE - 1, np.inf), 5e-6, 5e-7]
_RIM = np.nonzero(np.pad(np.zeros((PATCH - 2, PATCH - 2)), 1, constant_values=1))

Projection = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from x and y to (latitude and longitude, ...), or NaN


def navigate_mesh(project: Projection, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The position of each x with each y, as (latitude and longitude, y, x)."""
    (x_nodes, x_basis), (y_nodes, y_basis) = _patches(x), _patches(y)
    at_nodes = project(*np.broadcast_arrays(x_nodes[None, :, None, :], y_nodes[:, None, :, None]))
    terms = _TO_COEFFICIENTS @ at_nodes @ _TO_COEFFICIENTS.T  # (2, patch in y, patch in x, degree in y, degree in x)
    are_rough = ~(np.abs(terms) <= np.minimum.outer(_LARGEST_TERMS, _LARGEST_TERMS)).all(axis=(0, 3, 4))

    along_x = (terms @ x_basis.swapaxes(1, 2)).swapaxes(2, 3).reshape(2, len(y_nodes), _DEGREE + 1, -1)
    positions = (y_basis @ along_x).reshape(2, len(y_nodes), PATCH, len(x_nodes), PATCH)
    xs, ys = _in_patches(x), _in_patches(y)
    # A patch whose nodes and rim all lie off the Earth is empty, and is NaN already.
    down, across = np.nonzero(np.isnan(at_nodes[0]).all(axis=(2, 3)))
    are_rough[down, across] = ~np.isnan(project(xs[across][:, _RIM[0]], ys[down][:, _RIM[1]])[0]).all(axis=1)
    down, across = np.nonzero(are_rough)
    exact = project(*np.broadcast_arrays(xs[across, None, :], ys[down, :, None]))
    positions[:, down, :, across] = exact.swapaxes(0, 1)
    return positions.reshape(2, len(y_nodes) * PATCH, -1)[:, : len(y), : len(x)]


def _in_patches(axis: np.ndarray) -> np.ndarray:
    """As (patch, point); the last patch is filled up with the last point."""
    return np.pad(axis, (0, -len(axis) % PATCH), "edge").reshape(-1, PATCH)


def _patches(axis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes of each patch of an axis, and each polynomial at each of its points: (patch, point, degree)."""
    points = _in_patches(axis)
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    middle, half = (low + high) / 2, (high - low) / 2
    return middle + half * _NODES, chebyshev.chebvander((points - middle) / np.where(half > 0, half, 1), _DEGREE)
