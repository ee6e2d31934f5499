"""A grid that is known only by the latitude and longitude of each point, as ocean and regional models write them."""

import numpy as np
from scipy.spatial import cKDTree

from kernelcore.errors import DataError
from stream.forecast.grids.stencil import EDGE, Grid, Stencil, frame, is_placed

_NEWTON_STEPS = 5
_CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])  # (row, column) from a cell's first point
_NEAREST_TRIED = 4  # in a sheared grid, the nearest point need not be a corner of the position's own cell


class CurvilinearGrid(Grid):
    """Rows and columns of any shape on the globe. The positions are in degrees, as (row, column).

    The x axis runs along the rows, or against them if `x_sign` is -1.
    """

    def __init__(self, lat: np.ndarray, lon: np.ndarray, x_sign: int = 1) -> None:
        self._x_sign = x_sign
        placed = is_placed(lat, lon)
        if min(lat.shape) < 2 or placed.sum() < len(_CORNERS):
            raise DataError("its grid needs at least two points each way, and their positions")
        self._lat = np.where(placed, lat, np.nan).ravel()
        self._lon = np.where(placed, lon, np.nan).ravel()
        self._shape = lat.shape
        self._xyz = frame(self._lat, self._lon)[0]
        self._placed = np.flatnonzero(placed)
        self._tree = cKDTree(self._xyz[self._placed], balanced_tree=False)
        by_row = self._xyz.reshape(*lat.shape, 3)
        # No position in a cell is farther from a corner than the longest sides together.
        self._reach = sum(np.nanmax(np.linalg.norm(np.diff(by_row, axis=axis), axis=2)) for axis in (0, 1))
        # The last column has the first as its neighbour if they are no farther apart than others are.
        first, second, last = (by_row[:, column] for column in (0, 1, -1))
        seam, step = (np.nansum(np.linalg.norm(other - first, axis=1)) for other in (last, second))
        self._is_ring = lat.shape[1] > 2 and seam < 1.5 * step

    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        up, east, north = frame(lat, lon)
        stencil = Stencil(np.zeros((4, len(lat)), np.intp), np.full((4, len(lat)), np.nan))
        left = np.arange(len(lat))
        for rank in range(1, _NEAREST_TRIED + 1):
            nearest = np.zeros(len(lat), np.intp)
            found = self._tree.query(up[left], k=[rank], distance_upper_bound=self._reach)[1][:, 0]
            left, found = left[found < self._tree.n], found[found < self._tree.n]
            nearest[left] = self._placed[found]
            for corner in _CORNERS:
                points, exists = self._cell(nearest[left], corner)
                weights = _weights(self._xyz[points], up[left], east[left], north[left])
                found = exists & (weights >= -EDGE).all(axis=0)
                stencil.points[:, left[found]] = points[:, found]
                stencil.weights[:, left[found]] = weights[:, found]
                left = left[~found]
        return stencil

    def turning(self, lat: np.ndarray, lon: np.ndarray, stencil: Stencil) -> np.ndarray:
        """From the direction in which the rows of the position's cell run."""
        _, east, north = frame(lat, lon)
        corners = self._xyz[stencil.points]
        weights = stencil.weights[..., None]
        first_row = (weights[0] + weights[1]) * (corners[1] - corners[0])
        along = first_row + (weights[2] + weights[3]) * (corners[3] - corners[2])
        along *= self._x_sign
        return np.arctan2((along * north).sum(axis=1), (along * east).sum(axis=1))

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._lat[points], self._lon[points]

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self._lat[self._placed], self._lon[self._placed]

    def _cell(self, points: np.ndarray, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The four points of the cells that have some points as this corner, and whether there are such cells."""
        height, width = self._shape
        rows = points // width + (_CORNERS[:, :1] - corner[0])
        columns = points % width + (_CORNERS[:, 1:] - corner[1])
        exists = (rows >= 0) & (rows < height) & (self._is_ring | ((columns >= 0) & (columns < width)))
        return rows % height * width + columns % width, exists.all(axis=0)


def _weights(corners: np.ndarray, up: np.ndarray, east: np.ndarray, north: np.ndarray) -> np.ndarray:
    """The bilinear weights that put each position at the weighted mean of its cell's corners, by Newton's method.

    A position outside its cell gets a weight that is negative or NaN.
    """
    with np.errstate(all="ignore"):
        height = (corners * up).sum(axis=2)
        # The corners as complex numbers, on the plane that touches the globe at the position.
        flat = ((corners * east).sum(axis=2) + 1j * (corners * north).sum(axis=2)) / np.where(
            height > 0, height, np.nan
        )
        along = flat[1] - flat[0]
        across = flat[2] - flat[0]
        twist = flat[3] - flat[2] - along
        column = row = np.full(len(up), 0.5)
        for _ in range(_NEWTON_STEPS):
            miss = flat[0] + column * along + row * across + column * row * twist
            by_column = along + row * twist
            by_row = across + column * twist
            area = (by_column.conj() * by_row).imag
            column = column - (miss.conj() * by_row).imag / area
            row = row - (by_column.conj() * miss).imag / area
        has_converged = np.abs(miss) < EDGE * (np.abs(along) + np.abs(across))
        weights = np.stack([(1 - row) * (1 - column), (1 - row) * column, row * (1 - column), row * column])
    return np.where(has_converged, weights, np.nan)
