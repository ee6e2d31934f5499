"""A mesh: points in no rows or columns, such as the centres of the cells of MPAS and ICON."""

import itertools

import numpy as np
from scipy.spatial import cKDTree

from kernelcore.errors import DataError
from stream.forecast.grids.stencil import EDGE, Grid, Stencil, frame, is_placed

_NEIGHBOURS = (6, 14)  # the second is tried where no triangle of the first holds the position
_LONGEST_SIDE = 4  # in spacings of the mesh around a corner; a triangle with a longer one spans a hole
_POINTS_MEASURED = 2000


class Mesh(Grid):
    """A position takes the linear weights of the Delaunay triangle that holds it, among its nearest points.

    Triangulating a whole mesh would take many times as long as thinning a granule, while SciPy's tree is quickly built.
    """

    def __init__(self, lat: np.ndarray, lon: np.ndarray) -> None:
        self._placed = np.flatnonzero(is_placed(lat, lon))
        if len(self._placed) < 3:
            raise DataError("its mesh needs at least three points, and their positions")
        self._lat, self._lon = lat, lon
        self._tree = cKDTree(frame(*self.outline())[0], balanced_tree=False, compact_nodes=False)
        # A search from far outside a regional mesh is slow, and this bound spares it.
        sample = self._tree.data[:: self._tree.n // _POINTS_MEASURED + 1]
        self._reach = 2 * _LONGEST_SIDE * self._spacing(sample).max()

    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        up, east, north = frame(lat, lon)
        stencil = Stencil(np.zeros((3, len(lat)), np.intp), np.full((3, len(lat)), np.nan))
        left = np.arange(len(lat))
        for count in _NEIGHBOURS:
            nearest = self._tree.query(up[left], min(count, self._tree.n), distance_upper_bound=self._reach)[1].T
            left, nearest = left[nearest[2] < self._tree.n], nearest[:, nearest[2] < self._tree.n]
            nearest = np.where(nearest < self._tree.n, nearest, nearest[0])
            around = self._tree.data[nearest]
            # On the plane that touches the globe at the position, seen from its centre, great circles are straight.
            x, y, height = ((around * axis[left]).sum(axis=2) for axis in (east, north, up))
            height[height <= 0] = np.nan
            corners, weights = _delaunay_triangle(x / height, y / height)
            corners = np.take_along_axis(nearest, corners, axis=0)
            found = ~np.isnan(weights[0])
            found[found] = ~self._spans_a_hole(corners[:, found], nearest[:, found])
            stencil.points[:, left[found]] = self._placed[corners[:, found]]
            stencil.weights[:, left[found]] = weights[:, found]
            left = left[~found]
        return stencil

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._lat[points].astype(float), self._lon[points].astype(float)

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self.positions(self._placed)

    def steps_km(self, stencil: Stencil) -> np.ndarray:
        """The side of a square with the area that a point stands for. A mesh has two triangles for each point."""
        return np.sqrt(np.linalg.norm(np.cross(*self._sides_km(stencil)), axis=-1))

    def _spacing(self, points: np.ndarray) -> np.ndarray:
        """The distance from some of its points to the third nearest other."""
        return self._tree.query(points, [min(4, self._tree.n)])[0][:, 0]

    def _spans_a_hole(self, corners: np.ndarray, nearest: np.ndarray) -> np.ndarray:
        """Such as an island in an ocean's mesh. Only triangles that look long beside the nearest pair are measured."""
        points = self._tree.data
        longest = np.linalg.norm(points[corners] - points[np.roll(corners, 1, axis=0)], axis=2).max(axis=0)
        closest = np.linalg.norm(points[nearest[1:3]] - points[nearest[0]], axis=2).min(axis=0)
        is_long = longest > 2 * closest
        spacings = self._spacing(points[corners[:, is_long].ravel()]).reshape(3, -1)
        is_long[is_long] = longest[is_long] > _LONGEST_SIDE * spacings.max(axis=0, initial=0)
        return is_long


def _delaunay_triangle(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corners and weights of the triangle that holds the origin, among points given as (point, position).

    Of all that hold it, Delaunay's has the least weighted mean of its corners' squared distances. NaN means none does.
    """
    squares = x * x + y * y
    cross = {(a, b): x[a] * y[b] - y[a] * x[b] for a, b in itertools.combinations(range(len(x)), 2)}
    least = np.full(x.shape[1], np.inf)
    corners, weights = np.zeros((3, x.shape[1]), np.intp), np.full((3, x.shape[1]), np.nan)
    for a, b, c in itertools.combinations(range(len(x)), 3):
        with np.errstate(all="ignore"):
            tried = np.stack([cross[b, c], -cross[a, c], cross[a, b]]) / (cross[b, c] - cross[a, c] + cross[a, b])
            cost = (np.abs(tried) * squares[[a, b, c]]).sum(axis=0)
        is_better = (tried.min(axis=0) >= -EDGE) & (cost < least)
        np.copyto(least, cost, where=is_better)
        np.copyto(weights, tried, where=is_better)
        np.copyto(corners, [[a], [b], [c]], where=is_better)
    return corners, weights
