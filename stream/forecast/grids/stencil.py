"""What every kind of grid gives: the points around a position, with their weights."""

import abc
import functools
from typing import NamedTuple

import numpy as np

from thinning.points.geometry import EARTH_KM

EDGE = 1e-3  # of a cell: rounded positions leave hairline cracks between cells, and around the grid
_LEAST_UNMASKED_WEIGHT = 0.5
_LEAST_TURN = np.radians(0.5)  # less changes a vector by under a hundredth


class Stencil(NamedTuple):
    """The grid points around each of some positions: four, or three on a mesh. The arrays are (corner, position)."""

    points: np.ndarray  # places in a field's flat values
    weights: np.ndarray  # NaN for a position outside the grid
    across_pole: np.ndarray | None = None  # true for a point beyond the pole, where east and north are reversed

    def at(self, positions: np.ndarray | slice) -> "Stencil":
        """The stencil of some of the positions."""

        def part(table: np.ndarray) -> np.ndarray:
            return table[:, positions] if isinstance(positions, slice) else table.take(positions, axis=1)

        across_pole = None if self.across_pole is None else part(self.across_pole)
        return Stencil(part(self.points), part(self.weights), across_pole)

    def mean(self, corners: np.ndarray) -> np.ndarray:
        """The weighted mean of values at the points. NaNs are left out, and where they outweigh the rest it is NaN."""
        means = (corners * self.weights).sum(axis=0)
        if len(unsettled := np.flatnonzero(np.isnan(means) & ~np.isnan(self.weights[0]))):
            corners = corners[:, unsettled]
            weights = np.where(np.isnan(corners), 0, self.weights[:, unsettled])
            total = weights.sum(axis=0)
            total[total < _LEAST_UNMASKED_WEIGHT] = np.nan
            means[unsettled] = (np.nan_to_num(corners) * weights).sum(axis=0) / total
        return means


class Grid(abc.ABC):
    """The points at which a field has its values. Positions are in degrees."""

    has_rows_of_latitude = False

    @abc.abstractmethod
    def stencil(self, lat: np.ndarray, lon: np.ndarray) -> Stencil:
        """The points around some positions. The result for one depends on no other."""

    @abc.abstractmethod
    def positions(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes of some places in a field's flat values."""

    @abc.abstractmethod
    def outline(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitudes and longitudes of enough points to show what the grid spans."""

    def turning(self, lat: np.ndarray, lon: np.ndarray, stencil: Stencil) -> np.ndarray:
        """The angle in radians, anticlockwise, from east to the grid's x axis."""
        return np.zeros(len(lat))

    @functools.cached_property
    def is_turned(self) -> bool:
        """Whether its x axis points anywhere but east, so that it matters along which axes a vector lies."""
        if self.has_rows_of_latitude:
            return False
        lat, lon = (each[:: len(each) // 1000 + 1] for each in self.outline())
        return bool((np.abs(self.turning(lat, lon, self.stencil(lat, lon))) > _LEAST_TURN).any())

    def steps_km(self, stencil: Stencil) -> np.ndarray:
        """The step at each position of a stencil. Where a cell is oblong, the longer step limits what it resolves."""
        sides = self._sides_km(stencil)
        with np.errstate(invalid="ignore"):  # a side along a pole has no length
            return np.linalg.norm(np.cross(*sides), axis=-1) / np.linalg.norm(sides, axis=-1).min(axis=0)

    def _sides_km(self, stencil: Stencil) -> np.ndarray:
        """The two sides that meet at each cell's first corner, as (side, position, xyz)."""
        corners = frame(*self.positions(stencil.points[:3]))[0]
        return EARTH_KM * (corners[1:] - corners[0])


def is_placed(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Which points have a position, and not a fill value."""
    return (np.abs(lat) <= 90.001) & (np.abs(lon) <= 720)


def frame(lat: np.ndarray, lon: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The unit vectors up, east and north, each with x, y and z along its last axis."""
    (sin_lat, sin_lon), (cos_lat, cos_lon) = np.sin(np.radians([lat, lon])), np.cos(np.radians([lat, lon]))
    up = np.stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat], axis=-1)
    east = np.stack([-sin_lon, cos_lon, np.zeros_like(sin_lon)], axis=-1)
    return up, east, np.stack([-sin_lat * cos_lon, -sin_lat * sin_lon, cos_lat], axis=-1)
