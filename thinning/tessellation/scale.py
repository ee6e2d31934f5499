"""What a sample of neighbourhoods says about the data: grid step, shape, and the size of each variable."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.observations import POOL_REJECTED, pool_sizes
from thinning.points.neighbours import Index, k_nearest
from thinning.points.points import Points
from thinning.settings import Settings
from thinning.sharing import for_each, parts

NEIGHBOURS = 12  # in a sampled neighbourhood; fewer mislead where scans overlap, and more cost time
NEARBY = 2.0  # grid steps within which a point is a close neighbour; more would reach across gaps
TRUSTED = 0.1  # observations of less weight have no say in a granule's statistics
MOSTLY_FLAT = 0.25  # the share of flat neighbourhoods in a field like rain; less would take in rounded values
MEDIAN_TO_DEVIATION = 1.48  # of the size of a normal error
_SAMPLE_SIZES = (64, 512, 8192)  # the fewest, enough for an orbit, and enough for anything
# The 12th neighbour is 3 times as far as the 4th on a line, and at most about twice as far on a surface.
_TRACK_RATIO = 2.6


class Sample(NamedTuple):
    """Some points, and the nearest neighbours of each."""

    points: np.ndarray
    neighbours: np.ndarray  # (point, NEIGHBOURS); -1 where a sheet has too few
    distances: np.ndarray

    def complete(self) -> "Sample":
        """The neighbourhoods that lack no point."""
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
        """The share of the points that must be kept for this mean distance."""
        return min(1.0, (self.step / spacing) ** self.dimensions)


def quantile(values: np.ndarray, share: float = 0.5) -> float:
    """The value that `share` of the values lie below. On a small sample NumPy's own costs ten times as much."""
    return float(np.sort(values)[int(share * len(values))])


def robust_deviations(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median of each column, and its standard deviation as the median distance from that gives it."""
    middle = len(values) // 2
    medians = np.sort(values, axis=0)[middle]
    return medians, MEDIAN_TO_DEVIATION * np.sort(np.abs(values - medians), axis=0)[middle]


def neighbourhoods(points: Points, index: Index, wanted: np.ndarray, size: int = NEIGHBOURS) -> Sample:
    """The nearest other points in the same sheet of each of some points, which are given in ascending order."""

    def search(part: slice) -> tuple[np.ndarray, np.ndarray]:
        return k_nearest(index, points.sheet_starts, points.sheet_spans, wanted[part], size)

    found = for_each(search, parts(len(wanted), cost=3 * size))
    return Sample(wanted, *map(np.concatenate, zip(*found, strict=True)))


def trusted(points: Points, sample: Sample) -> Sample:
    """The neighbourhoods that lack no point, and are not those of a poor observation."""
    sample = sample.complete()
    return sample if points.weights is None else sample.where(points.weights[sample.points] >= TRUSTED)


def spread_evenly(run: slice, size: int) -> np.ndarray:
    """One point from each of `size` equal parts of a run, at a place that varies: a stride would alias with a grid."""
    edges = run.start + np.arange(size + 1) * (run.stop - run.start) // max(size, 1)
    jitter = np.arange(size) * 0.6180339887 % 1
    return edges[:-1] + (jitter * np.diff(edges)).astype(np.int64)


def draw_sample(points: Points, index: Index, times: int = 1, run: slice | None = None) -> Sample:
    """Neighbourhoods from all over the points, or over a run of them; `times` as many as usual."""
    run = run or slice(0, len(points))
    count = run.stop - run.start
    fewest, enough, most = _SAMPLE_SIZES
    size = min(count, times * max(fewest, min(count // 16, enough), min(count // 200, most)))
    return neighbourhoods(points, index, spread_evenly(run, size))


def measure_scale(sample: Sample, observations: xr.Dataset, settings: Settings) -> Scale:
    """The grid step and the shape. The step comes from the farthest neighbours, as scans may be oversampled."""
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
    """The grid step that the settings or the product give, or that of its pools; 0 if it has to be measured."""
    step = settings.grid_step or float(observations.attrs.get("grid_step_km", 0))
    if (sizes := pool_sizes(observations)) is None:
        return step
    return step * float(sizes[observations.variables[POOL_REJECTED].values == 0].mean()) ** 0.5
