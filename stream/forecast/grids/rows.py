"""Grids of rows and columns whose coordinates are known, on the globe or on a map projection."""

import abc
from typing import Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.forecast.grids.stencil import Grid, Stencil
from stream.formats.cf.mappings import load_pyproj

_SLACK = 1.01  # on the spacing of coordinates, which files round
_EDGE = 1e-4  # in grid steps: a position that misses the outermost points by rounding alone is on them


class Between(NamedTuple):
    """For each position along a line of points: the points before and after it, and the weight of the one after."""

    before: np.ndarray
    after: np.ndarray
    share: np.ndarray  # NaN beyond the ends


class Axis:
    """A line of points with coordinates in any order. `offsets` say where each point is in the flat values."""

    def __init__(self, coordinates: np.ndarray, offsets: np.ndarray) -> None:
        coordinates, order = np.unique(np.asarray(coordinates, float), return_index=True)
        if len(coordinates) < 2 or not np.isfinite(coordinates).all():
            raise DataError("its grid needs at least two points each way, and a coordinate for every one")
        self.coordinates = coordinates
        self._offsets = offsets[order]
        edges = coordinates[[0, -1]] + _EDGE * (coordinates[[0, -1]] - coordinates[[1, -2]])
        self._knots = np.r_[edges[0], coordinates, edges[1]]
        self._places = np.r_[0, np.arange(len(coordinates)), len(coordinates) - 1].astype(float)

    def locate(self, positions: np.ndarray) -> Between:
        place = np.interp(positions, self._knots, self._places, left=np.nan, right=np.nan)
        before = np.fmin(place, len(self.coordinates) - 2).astype(np.intp)
        return Between(self._offsets.take(before), self._offsets[1:].take(before), place - before)


class Longitudes:
    """An axis of longitudes, which goes round the globe unless one gap between them is wider than the others."""

    def __init__(self, longitudes: np.ndarray, offsets: np.ndarray) -> None:
        turned, order = np.unique(np.asarray(longitudes, float) % 360, return_index=True)
        gaps = np.diff(turned, append=turned[0] + 360)
        widest = int(gaps.argmax())
        self.is_global = len(gaps) > 2 and gaps[widest] < 1.5 * np.delete(gaps, widest).max()
        first = 0 if self.is_global else (widest + 1) % len(turned)
        places = np.arange(first, first + len(turned) + self.is_global)
        self._axis = Axis(
            turned[places % len(turned)] + 360 * (places // len(turned)), offsets[order][places % len(turned)]
        )
        self.coordinates = self._axis.coordinates
        # The circle is cut in the middle of the gap, if there is one.
        self._cut = turned[first] - (0 if self.is_global else gaps[widest] / 2)

    def locate(self, lon: np.ndarray) -> Between:
        return self._axis.locate(lon - 360 * np.floor((lon - self._cut) / 360))


class RowGrid(Grid):
    """Points in rows of one latitude.

    Where the rows go round the globe and stop just short of a pole, a position in the cap lies between the last row on
    its own side and the same row on the far side.
    """

    has_rows_of_latitude = True

    def __init__(self, latitudes: np.ndarray, is_global: bool) -> None:
        self._latitudes = latitudes = np.asarray(latitudes, float)
        self._count = len(latitudes)
        rows = np.arange(self._count)
        ordered = Axis(latitudes, rows).coordinates
        for pole, last, next_to_last in ((-90, *ordered[:2]), (90, *ordered[:-3:-1])):
            if is_global and 0 < abs(pole - last) <= _SLACK * abs(last - next_to_last):
                # The far side of a row has the row's number plus the number of rows.
                rows = np.r_[rows, np.argmax(latitudes == last) + self._count]
                latitudes = np.r_[latitudes, 2 * pole - last]
        self._rows = Axis(latitudes, rows)

    @abc.abstractmethod
    def _in_rows(self, rows: np.ndarray, lon: np.ndarray) -> Between:
        """Where each longitude falls in its row."""

    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        south, north, share = self._rows.locate(lat)
        rows = np.stack([south, north])
        is_far = rows >= self._count
        if not is_far.any():
            return _bilinear(self._in_rows(rows, lon), share)
        stencil = _bilinear(self._in_rows(rows % self._count, lon + 180 * is_far), share)
        return stencil._replace(across_pole=np.tile(is_far, (2, 1)))


class RegularGrid(RowGrid):
    """The same longitudes in every row, as in a regular or a full Gaussian grid.

    `strides` are the steps in the flat values from one row, and from one column, to the next.
    """

    def __init__(self, latitudes: np.ndarray, longitudes: np.ndarray, strides: tuple[int, int]) -> None:
        self._row_stride, column_stride = self._strides = strides
        self._longitudes = longitudes
        self._columns = Longitudes(longitudes, np.arange(len(longitudes)) * column_stride)
        super().__init__(latitudes, self._columns.is_global)

    def _in_rows(self, rows: np.ndarray, lon: np.ndarray) -> Between:
        west, east, share = self._columns.locate(lon)
        starts = rows * self._row_stride
        return Between(starts + west, starts + east, share)

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _coordinates_at(points, self._latitudes, self._longitudes, self._strides)

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self._latitudes, self._columns.coordinates


class ReducedGrid(RowGrid):
    """Rows that each have their own even spacing, as in a reduced Gaussian grid. `steps` may be negative."""

    def __init__(
        self, latitudes: np.ndarray, first_longitudes: np.ndarray, steps: np.ndarray, sizes: np.ndarray
    ) -> None:
        self._firsts = first_longitudes
        self._steps = steps
        self._sizes = sizes
        self._starts = np.cumsum(sizes) - sizes
        self._is_ring = sizes * np.abs(steps) > 360 - np.abs(steps) / 2
        super().__init__(latitudes, bool(self._is_ring.all()))

    def _in_rows(self, rows: np.ndarray, lon: np.ndarray) -> Between:
        sizes = self._sizes[rows]
        starts = self._starts[rows]
        steps = self._steps[rows]
        place = ((lon - self._firsts[rows]) / steps + _EDGE) % np.abs(360 / steps) - _EDGE
        before = np.clip(place.astype(np.intp), 0, np.maximum(sizes - 1, 0))
        is_inside = self._is_ring[rows] | (place <= sizes - 1 + _EDGE)
        after = (before + 1) % np.maximum(sizes, 1)
        share = np.where(is_inside, np.maximum(place - before, 0), np.nan)
        return Between(np.where(is_inside, starts + before, 0), np.where(is_inside, starts + after, 0), share)

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.searchsorted(self._starts, points, "right") - 1
        return self._latitudes[rows], self._firsts[rows] + (points - self._starts[rows]) * self._steps[rows]

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        return self._latitudes, np.linspace(self._firsts, self._firsts + (self._sizes - 1) * self._steps, 90).ravel()


class ProjectedGrid(Grid):
    """Rows and columns on a map projection, such as Lambert's or a rotated pole. `crs` is a `pyproj.CRS`."""

    def __init__(self, crs: Any, y: np.ndarray, x: np.ndarray, strides: tuple[int, int]) -> None:
        self._transformer = projection(crs)
        self._rows = Axis(y, np.arange(len(y)) * strides[0])
        self._columns = (Longitudes if crs.is_geographic else Axis)(x, np.arange(len(x)) * strides[1])
        self._is_rotated = crs.is_geographic
        self._layout = y, x, strides

    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        x, y = self._project(lat, lon)
        west, east, share = self._columns.locate(x)
        south, north, row_share = self._rows.locate(y)
        starts = np.stack([south, north])
        return _bilinear(Between(starts + west, starts + east, share), row_share)

    def turning(self, lat: np.ndarray, lon: np.ndarray, stencil: Stencil) -> np.ndarray:
        """From where a short step north leads on the map."""
        x0, y0 = self._project(np.maximum(lat - 1e-4, -90), lon)
        x1, y1 = self._project(np.minimum(lat + 1e-4, 90), lon)
        across = ((x1 - x0 + 180) % 360 - 180) * np.cos(np.radians(y0)) if self._is_rotated else x1 - x0
        return np.arctan2(across, y1 - y0)

    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        y, x = _coordinates_at(points, *self._layout)
        return self._transformer.transform(x, y, direction="INVERSE")[::-1]

    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        x, y = (np.linspace(axis.coordinates[0], axis.coordinates[-1], 50) for axis in (self._columns, self._rows))
        lon, lat = self._transformer.transform(*np.meshgrid(x, y), direction="INVERSE")
        return lat.ravel(), lon.ravel()

    def _project(self, lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, ...]:
        """The x and y of positions, with NaN for those that the projection cannot show."""
        return tuple(np.where(np.isfinite(each), each, np.nan) for each in self._transformer.transform(lon, lat))


def projection(crs: Any) -> Any:
    """A transformer from longitude and latitude, on the projection's own figure of the Earth, to its x and y."""
    return load_pyproj().Transformer.from_crs(crs.source_crs or crs.geodetic_crs, crs, always_xy=True)


def _coordinates_at(
    points: np.ndarray, y: np.ndarray, x: np.ndarray, strides: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    return y[points // strides[0] % len(y)], x[points // strides[1] % len(x)]


def _bilinear(in_rows: Between, share_of_second_row: np.ndarray) -> Stencil:
    """From where positions fall within each of two rows, as arrays of (row, position)."""
    rows = np.stack([1 - share_of_second_row, share_of_second_row])
    after = rows * in_rows.share
    return Stencil(np.concatenate([in_rows.before, in_rows.after]), np.concatenate([rows - after, after]))
