"""The smooth grid of a regional model, in which a position is found without a search tree, several times as fast."""

import numpy as np

from stream.forecast.grids.stencil import EDGE, Grid, Stencil, is_placed

_BLOCK = 1 << 13  # points that stay in the processor's cache
_MOST_STEPS = 12
_ARRIVED = 1e-3  # a step of this many cells leaves an error of about its square
_TRIED_EACH_WAY = 24


def regional_grid(lat: np.ndarray, lon: np.ndarray, x_sign: int) -> "RegionalGrid | None":
    """The grid with these positions as (row, column), or None if it is too large or too bent for this way."""
    if min(lat.shape) < 2 or not is_placed(lat, lon).all():
        return None
    grid = RegionalGrid(lat, lon, x_sign)
    return grid if grid.finds_its_own_points() else None


class RegionalGrid(Grid):
    """Rows and columns on a stereographic map about their middle, with the map's points as complex numbers.

    A position is found by Newton's method from the middle: the cell reached so far is extended to say where to go next.
    The x axis runs along the rows, or against them if `x_sign` is -1.
    """

    def __init__(self, lat: np.ndarray, lon: np.ndarray, x_sign: int) -> None:
        self._height, self._width = lat.shape
        self._lat, self._lon = lat.ravel(), lon.ravel()
        self._x_sign = x_sign
        middle = self._height // 2, self._width // 2
        self._middle = np.radians(float(lat[middle])), float(lon[middle])
        self._points = np.empty(lat.size, complex)
        self._radius = 0.0
        for block in (slice(start, start + _BLOCK) for start in range(0, lat.size, _BLOCK)):
            self._points[block] = self._on_map(self._lat[block], self._lon[block])
            self._radius = np.maximum(self._radius, np.abs(self._points[block]).max())

    def finds_its_own_points(self) -> bool:
        """Whether it lies within a hemisphere, and the method leads to points from all over it, edges included."""
        rows, columns = (np.linspace(0, size - 1, _TRIED_EACH_WAY).round() for size in (self._height, self._width))
        row, column = (each.ravel() for each in np.meshgrid(rows, columns))
        found = self._locate(self._points[(row * self._width + column).astype(np.intp)])
        return bool(self._radius < 1 and (np.abs(found - [row, column]) < EDGE).all())

    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        row, column = self._locate(self._on_map(lat, lon))
        first, up, across = self._cell(np.nan_to_num(row), np.nan_to_num(column))
        is_inside = (np.abs(up - 0.5) <= 0.5 + EDGE) & (np.abs(across - 0.5) <= 0.5 + EDGE) & ~np.isnan(row)
        up = np.where(is_inside, up, np.nan)
        weights = np.stack([(1 - up) * (1 - across), (1 - up) * across, up * (1 - across), up * across])
        return Stencil(first + np.array([[0], [1], [self._width], [self._width + 1]]), weights)

    def turning(self, lat: np.ndarray, lon: np.ndarray, stencil: Stencil) -> np.ndarray:
        """The map keeps angles, so this is the angle on it between east and the rows of the position's cell."""
        corners, weights = self._points.take(stencil.points), stencil.weights
        along = (weights[0] + weights[1]) * (corners[1] - corners[0])
        along += (weights[2] + weights[3]) * (corners[3] - corners[2])
        # By Napier's analogy, east on the map is turned from its x axis by twice the angle of this number.
        north, middle = np.tan(np.radians(lat) / 2), np.tan(self._middle[0] / 2)
        half_turn = (1 + north * middle) + 1j * (north + middle) * np.tan(np.radians(lon - self._middle[1]) / 2)
        return np.angle(self._x_sign * along * half_turn.conj() ** 2)

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._lat[points].astype(float), self._lon[points].astype(float)

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self._lat.astype(float), self._lon.astype(float)

    def _on_map(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
        """The edge of the hemisphere is at a distance of 1."""
        sin_middle, cos_middle = np.sin(self._middle[0]), np.cos(self._middle[0])
        # Tangents of half angles give each sine and cosine for the price of one.
        north = np.tan(np.radians(lat, dtype=float) / 2)
        east = np.tan(np.radians(np.subtract(lon, self._middle[1], dtype=float)) / 2)
        one_and_cos_lat, one_and_cos_lon = 2 / (1 + north**2), 2 / (1 + east**2)
        sin_lat, cos_lat = north * one_and_cos_lat, one_and_cos_lat - 1
        across, ahead = cos_lat * east * one_and_cos_lon, cos_lat * (one_and_cos_lon - 1)
        points = np.empty(len(lat), complex)
        with np.errstate(all="ignore"):  # at the antipode
            scale = 1 / (1 + sin_middle * sin_lat + cos_middle * ahead)
            points.real, points.imag = scale * across, scale * (cos_middle * sin_lat - sin_middle * ahead)
        return points

    def _cell(self, row: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The first point of the nearest cell, and the row and the column as counted from there."""
        top, left = np.floor(row).clip(0, self._height - 2), np.floor(column).clip(0, self._width - 2)
        return (top * self._width + left).astype(np.intp), row - top, column - left

    def _locate(self, targets: np.ndarray) -> np.ndarray:
        """The row and the column of points of the map, with fractions. They are NaN, or beyond the grid, outside it."""
        found = np.full((2, len(targets)), np.nan)
        left = np.flatnonzero(np.abs(targets) <= self._radius * (1 + EDGE))
        row, column = np.array([[self._height / 2], [self._width / 2]])
        with np.errstate(all="ignore"):
            for _ in range(_MOST_STEPS):
                first, up, across = self._cell(row, column)
                origin, beside, above = (self._points.take(first + step) for step in (0, 1, self._width))
                twist = self._points.take(first + self._width + 1) - above - beside + origin
                # Beyond the cell the twist is left out, since rounded positions make it mere noise.
                by_column = beside - origin + up.clip(0, 1) * twist
                miss = targets[left] - origin - across * by_column - up * (above - origin)
                by_row = above - origin + across.clip(0, 1) * twist
                area = (by_column.conj() * by_row).imag
                rows, columns = (by_column.conj() * miss).imag / area, (miss.conj() * by_row).imag / area
                row, column = row + rows, column + columns
                length = np.abs(rows) + np.abs(columns)
                found[:, left[length < _ARRIVED]] = row[length < _ARRIVED], column[length < _ARRIVED]
                goes_on = (length >= _ARRIVED) & (length < np.inf)
                left, row, column = left[goes_on], row[goes_on], column[goes_on]
                if not len(left):
                    break
        return found
