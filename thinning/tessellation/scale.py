"""What a sample of neighbourhoods says about the data: grid step, shape, and the size of each variable."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.observations import WIND
from thinning.points.neighbours import Index, k_nearest
from thinning.points.points import Points
from thinning.settings import Settings

NEIGHBOURS = 12
NEARBY = 2.0  # grid steps
MOSTLY_FLAT = 0.25  # the share of flat neighbourhoods that marks such a field
_SAMPLE_SIZES = (64, 512, 8192)  # the fewest, enough for an orbit, and enough for anything
# The 12th neighbour is 3 times as far as the 4th on a line, and at most about twice as far on a surface.
_TRACK_RATIO = 2.6
_UNLIKE = 10  # the ratio of spreads


class Sample(NamedTuple):
    points: np.ndarray
    neighbours: np.ndarray  # (point, NEIGHBOURS); -1 where a sheet has too few
    distances: np.ndarray

    def complete(self) -> "Sample":
        return self.where((self.points >= 0) & (self.neighbours >= 0).all(axis=1))

    def where(self, chosen: np.ndarray) -> "Sample":
        return self if chosen.all() else Sample(*(part[chosen] for part in self))

    def flat(self, values: np.ndarray) -> np.ndarray:
        """Which neighbourhoods hold a single value, as most do in a field like rain."""
        return (values.take(self.neighbours, axis=0) == values[self.points, None]).all(axis=(1, 2))


class Scale(NamedTuple):
    """How far apart the observations are, and whether they lie on a surface (2) or along a track (1)."""

    step: float
    dimensions: int

    def spacing(self, keep: float) -> float:
        """The mean distance between kept points."""
        return self.step / keep ** (1 / self.dimensions)

    def keep(self, spacing: float) -> float:
        return min(1.0, (self.step / spacing) ** self.dimensions)


def quantile(values: np.ndarray, share: float = 0.5) -> float:
    """Without interpolation, and so at a tenth of the cost of NumPy's on a small sample."""
    return float(np.sort(values)[int(share * len(values))])


def neighbourhoods(points: Points, index: Index, wanted: np.ndarray) -> Sample:
    return Sample(wanted, *k_nearest(index, points.sheet_starts, points.sheet_spans, wanted, NEIGHBOURS))


def draw_sample(points: Points, index: Index, times: int = 1) -> Sample:
    fewest, enough, most = _SAMPLE_SIZES
    size = min(len(points), times * max(fewest, min(len(points) // 16, enough), min(len(points) // 200, most)))
    # One point from each equal run, at a place that varies, because a fixed stride aliases with a regular grid.
    edges = np.arange(size + 1) * len(points) // max(size, 1)
    jitter = np.arange(size) * 0.6180339887 % 1
    return neighbourhoods(points, index, edges[:-1] + (jitter * np.diff(edges)).astype(np.int64))


def measure_scale(sample: Sample, observations: xr.Dataset, settings: Settings) -> Scale:
    """The nearest neighbour misleads on oversampled scans, so the step comes from the farthest of the sample's."""
    known = int(quantile((sample.neighbours >= 0).sum(1))) if len(sample.points) else 0
    dimensions, step = 2, 1.0
    if known:
        distances = sample.distances[sample.neighbours[:, known - 1] >= 0]
        if known == NEIGHBOURS and quantile(distances[:, -1] / distances[:, 3]) > _TRACK_RATIO:
            dimensions = 1
        steps_away = known / 2 if dimensions == 1 else max(1.0, (known / 3) ** 0.5)
        step = quantile(distances[:, known - 1]) / steps_away
    return Scale(stated_step(observations, settings) or step, dimensions)


def stated_step(observations: xr.Dataset, settings: Settings) -> float:
    """The grid step that the settings or the product give; 0 if it has to be measured."""
    return settings.grid_step or float(observations.attrs.get("grid_step_km", 0))


def value_scales(points: Points, observations: xr.Dataset) -> np.ndarray:
    """The spread of each variable. Variables of the same units share one, so that winds stay vectors.

    Those without units share one too, unless their spreads show that they measure different things.
    """
    units = [str(observations.variables[name].attrs.get("units", "")) for name in points.names]
    variances = np.array([column.var() for column in points.values.T])
    alike = np.array([[unit == other for other in units] for unit in units])
    scales = np.sqrt((alike * variances).sum(axis=1) / alike.sum(axis=1))
    unknown = [q for q, name in enumerate(points.names) if not units[q] and name not in WIND]
    if unknown and variances[unknown].max() > _UNLIKE**2 * variances[unknown].min():
        scales[unknown] = np.sqrt(variances[unknown])
    return np.where(scales > 0, scales, 1.0)
