"""Putting the scenes in the order in which they are to be kept, so that the first of them cover the swath evenly."""

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.methods.lssvr.budget import Budget
from thinning.methods.search import Search
from thinning.points.geometry import ROUNDING_KM
from thinning.points.neighbours import Index, index_of, leaf_list, place_of, stamp, within
from thinning.points.spacing import settle

_PACKING = 0.8  # the least spacing of densely picked scenes, in mean spacings
_SLACK = 0.03  # of the count
_OFF_CENTRE = 0.1  # what it costs a scene to lie at the rim of the hole that it fills


def spread_first(index: Index, max_lag: float, cost: np.ndarray, is_wanted: np.ndarray, budget: Budget) -> np.ndarray:
    """All the scenes, led by wanted ones that lie as far apart as the count allows, and by those that fill the holes.

    Wherever there is a choice, the scene of lower cost goes first.
    """
    ranked = np.argsort(cost, kind="stable")
    wanted = np.flatnonzero(is_wanted)
    wanted_index, in_turn = index_of(index.places, wanted), wanted.searchsorted(ranked[is_wanted[ranked]])
    leaders: dict[float, np.ndarray] = {}

    def count_at(km: float) -> int:
        spread = wanted[settle(wanted_index, max_lag, in_turn, None, km, np.inf)]
        spacing, gap = budget.spacing + 2 * ROUNDING_KM, budget.gap - 2 * ROUNDING_KM
        fillers = fill_holes(index, max_lag, spread, cost, min(spacing, gap), gap)
        leaders[km] = np.r_[fillers, spread[np.argsort(cost[spread], kind="stable")]]
        return len(leaders[km])

    least = max(budget.spacing, 0.1 * budget.mean_spacing)
    bounds = (least, 1.001 * max(least, budget.gap))
    aim = max(1, round((1 - _SLACK) * budget.count))  # any beyond the count would be cut off, and leave a hole
    counts = Search(count_at, aim, _PACKING * budget.mean_spacing, bounds, _SLACK).try_lengths()
    first = leaders[min(counts, key=lambda km: (counts[km] > budget.count, abs(counts[km] - budget.count)))]
    return np.r_[first, ranked[~np.isin(ranked, first)]]


@compiled
def fill_holes(
    index: Index, max_lag: float, taken: np.ndarray, cost: np.ndarray, spacing: float, gap: float
) -> np.ndarray:
    """For each scene with none taken within `gap`, the one of least cost around it that keeps the `spacing`."""
    width, leaves = index.places.shape[1], leaf_list(index)
    cover, crowding = np.zeros(width), np.zeros(width)
    for scene in taken:
        stamp(index, scene, max_lag, gap, 1.0, cover, leaves)
        stamp(index, scene, max_lag, spacing, 1.0, crowding, leaves)
    found, squares = np.empty(width, np.int64), np.empty(width)
    fillers, count = np.empty(index.size, np.int64), 0
    for scene in range(index.size):
        if cover[scene]:
            continue
        best, least = scene, np.inf
        for hit in range(within(index, place_of(index.places, scene), max_lag, gap, leaves, found, squares)):
            price = cost[found[hit]] + _OFF_CENTRE * squares[hit] / gap**2
            if price < least and not crowding[found[hit]]:
                best, least = found[hit], price
        fillers[count], count = best, count + 1
        stamp(index, best, max_lag, gap, 1.0, cover, leaves)
        stamp(index, best, max_lag, spacing, 1.0, crowding, leaves)
    return fillers[:count]
