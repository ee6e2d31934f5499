"""The scenes around each scene: its nearest neighbours, and a sample of a wider area."""

from typing import NamedTuple, Self

import numpy as np

from thinning.points.neighbours import build_index
from thinning.points.points import Points
from thinning.points.spacing import nearest_kept
from thinning.tessellation.scale import neighbourhoods, spread_evenly

_NEIGHBOURS = 8
_SAMPLED = 32  # scenes that stand for a wider area
_AREA = 8  # kept scenes that such an area has room for
_LEAST_STRIDE = 6  # so that the area is wider than a small cloud, however many scenes are kept


class Surroundings(NamedTuple):
    """Scenes are known by their place among the points. Where neighbours are too few, a scene stands in itself."""

    neighbours: np.ndarray  # (scene, _NEIGHBOURS), the nearest first
    areas: np.ndarray  # (area, _SAMPLED)
    area_of: np.ndarray  # (scene,)

    @classmethod
    def of(cls, points: Points, share: float) -> Self:
        """`share` is that of the points that will be kept."""
        stride = max(_LEAST_STRIDE, _AREA / share / _SAMPLED)
        sample = spread_evenly(slice(0, len(points)), int(len(points) / stride))
        sample = np.union1d(sample, points.sheet_starts[:-1][np.diff(points.sheet_starts) > 0])
        area_of = nearest_kept(points.places, sample, points.max_lag, points.places)[0][: len(points)]
        areas = sample[_nearest(points.only(sample), _SAMPLED)]
        return cls(_nearest(points, _NEIGHBOURS), areas, area_of)

    def mean_of_neighbours(self, values: np.ndarray) -> np.ndarray:
        total = np.zeros(values.shape)
        for column in self.neighbours.T:
            total += values.take(column, axis=0)
        return total / _NEIGHBOURS

    def level_of_area(self, values: np.ndarray, share: float) -> np.ndarray:
        """For each scene, the value that `share` of those in its area lie below."""
        return np.sort(values.take(self.areas, axis=0), axis=1)[:, int(share * _SAMPLED)].take(self.area_of, axis=0)


def _nearest(points: Points, count: int) -> np.ndarray:
    everyone = np.arange(len(points))
    found = neighbourhoods(points, build_index(points.places, len(points)), everyone, count).neighbours
    return np.where(found >= 0, found, everyone[:, None])
