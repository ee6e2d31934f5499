"""Pools: means of a few close points, which the fits see in their place where the detail is not needed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.points import Points, pad
from thinning.tessellation.pixels import WIDTH_IN_GRID_STEPS
from thinning.tessellation.scale import Scale
from thinning.tessellation.survey import Survey

# With few points kept, pools save up to half the time. Larger pools save more, and blur where a kept point should lie.
_POOL_BELOW = 0.04  # pool only if less than this share is kept
_MOST_KEPT, _LEAST_KEPT = 0.08, 0.02  # the share of the pools that is kept
_WIDEST_IN_LENGTHS = 0.35  # of the kernel, unless that would keep less than the least share
_FEWEST_POOLS = 64

# For a model's grid, pools make the kriging affordable.
_SMALLEST_FOR_MODEL = 4.0  # points; with fewer, the kriging would cost more time than the pools save
_MOST_KEPT_FOR_MODEL = 0.3  # the share of the pools; more would leave the fits little choice

_ROOM = 1.5  # the most points in a pool, as a multiple of the size aimed at; the curve's jumps end most pools sooner
_REACH = 0.85  # how far a point may lie from the middle of its pool, in widths; less gives rounder, smaller pools


class Pools(NamedTuple):
    """Short runs of points along the curve, each of which the fits see as one."""

    points: Points  # mean positions and values, and their sites' anomalies; one of the mean size has its points' weight
    starts: np.ndarray  # (pool + 1,), into the real points
    sites: np.ndarray  # the real point that would be kept for each: near its middle, and of high appeal
    observations: float  # in a pool of the mean size; more than its points if those stand for several pixels

    @property
    def mean_size(self) -> float:
        return float(self.starts[-1] / len(self.sites))

    def of(self, points: np.ndarray) -> np.ndarray:
        """The pool of each of some real points."""
        return np.searchsorted(self.starts, points, "right") - 1


def pools_to_save_time(survey: Survey, share: float, kernel_length: float, appeal: np.ndarray | None) -> Pools | None:
    """Pools that are small beside the kernel, if the `share` of the points that is kept is low enough for any."""
    size = _points_within(survey.scale, _WIDEST_IN_LENGTHS * kernel_length)
    size = min(max(size, _LEAST_KEPT / share), _MOST_KEPT / share, len(survey.points) / _FEWEST_POOLS)
    if share < _POOL_BELOW and size >= 2:
        return _pool(survey.points, size, survey.scale, appeal)
    if (points := survey.points).sizes is None:
        return None
    return Pools(_as_means(points), np.arange(len(points) + 1), np.arange(len(points)), points.mean_size)


def pools_for_model(survey: Survey, share: float, model_grid: float, appeal: np.ndarray | None) -> Pools:
    """Pools that lose nothing of what a model with this grid step resolves; smaller ones if many points are kept."""
    size = max(_points_within(survey.scale, WIDTH_IN_GRID_STEPS * model_grid), _SMALLEST_FOR_MODEL)
    return _pool(survey.points, max(min(size, _MOST_KEPT_FOR_MODEL / share), 1.0), survey.scale, appeal)


def _points_within(scale: Scale, width: float) -> float:
    return (width / scale.step) ** scale.dimensions


def _as_means(points: Points) -> Points:
    """Points that stand for pixels, with the mean and the weight of those in place of their own."""
    if points.sizes is None or points.offsets is None:
        return points
    return replace(
        points,
        values=points.values + points.offsets,
        observed=None if points.observed is None else points.observed + points.offsets,
        weights=(points.sizes / points.mean_size * (1 if points.weights is None else points.weights)).astype(
            np.float32
        ),
        offsets=None,
    )


def _pool(points: Points, size: float, scale: Scale, appeal: np.ndarray | None) -> Pools:
    """Merge close points into weighted means of about `size` points each."""
    reach = _REACH * scale.step * size ** (1 / scale.dimensions)
    starts = _cut_runs(points.places, points.sheet_starts, round(_ROOM * size), reach)
    points = _as_means(points)
    weights = points.weights
    totals = np.diff(starts) if weights is None else np.add.reduceat(weights, starts[:-1], dtype=np.float64)

    def means(lines: np.ndarray) -> np.ndarray:
        weighted = lines if weights is None else (line * weights for line in lines)
        return np.array([np.add.reduceat(line, starts[:-1]) / totals for line in weighted])

    centres = means(points.xyz.T)
    sites = _sites(points.places, starts, centres, np.empty(0, np.float32) if appeal is None else appeal, reach)
    pooled = replace(
        points.only(sites),
        places=pad(np.vstack([centres, points.places[3, sites]])),
        values=means(points.values.T).T.copy(),
        observed=None if points.observed is None else means(points.observed.T).T.copy(),
        weights=(totals * len(sites) / len(points)).astype(np.float32),
    )
    return Pools(pooled, starts, sites, points.mean_size * len(points) / len(sites))


@compiled
def _cut_runs(places: np.ndarray, sheet_starts: np.ndarray, most: int, reach: float) -> np.ndarray:
    """Where each pool starts: at a new sheet, after `most` points, or at a point out of reach of the pool so far."""
    starts, count = np.empty(sheet_starts[-1] + 1, np.int64), 0
    for sheet in range(len(sheet_starts) - 1):
        x = y = z = 0.0  # the mean of the pool so far
        size = most
        for point in range(sheet_starts[sheet], sheet_starts[sheet + 1]):
            dx, dy, dz = places[0, point] - x, places[1, point] - y, places[2, point] - z
            if size == most or dx * dx + dy * dy + dz * dz > reach * reach:
                starts[count] = point
                count += 1
                size = 0
            size += 1
            x, y, z = x + dx / size, y + dy / size, z + dz / size
    starts[count] = sheet_starts[-1]
    return starts[: count + 1].copy()


@compiled
def _sites(places: np.ndarray, starts: np.ndarray, centres: np.ndarray, appeal: np.ndarray, reach: float) -> np.ndarray:
    """The point of each pool that lies nearest its centre. Low appeal counts as distance."""
    sites = np.empty(len(starts) - 1, np.int64)
    for pool in range(len(sites)):
        least = np.inf
        for point in range(starts[pool], starts[pool + 1]):
            cost = 4 * reach * reach * (1 - appeal[point]) if len(appeal) else 0.0
            for axis in range(3):
                cost += (places[axis, point] - centres[axis, pool]) ** 2
            if cost < least:
                sites[pool], least = point, cost
    return sites
