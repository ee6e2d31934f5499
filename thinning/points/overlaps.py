"""Where populations overlap: which of them gives way, and how much denser that makes the observations."""

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.neighbours import Index, index_of, leaf_list, nearest, place_of, within
from thinning.points.points import Points

_CLEARLY_HEAVIER = 1.1  # errors that differ by less than 5% count as equal


def outranked(points: Points, km: float) -> np.ndarray:
    """Which points lie within `km` of a better point of another population.

    Better is to have a background; failing a difference in that, the higher priority; and then the smaller error.
    """
    shared = points.shared_places
    beaten = np.zeros(len(points), bool)
    runs = [points.run_of(population) for population in points.populations]
    has_background = np.repeat([each.has_background for each in points.populations], [r.stop - r.start for r in runs])
    merits = [(has_background, 1.0), (points.priority, 1.0), (points.weights, _CLEARLY_HEAVIER)]
    for run in (run for run in runs if run.stop > run.start):
        rivals, squares = nearest(index_of(shared, np.r_[run]), shared, shared[3], points.max_lag, km)
        is_contested = squares[: len(points)] <= km * km
        is_contested[run] = False
        undecided = np.flatnonzero(is_contested)
        for merit, margin in merits:
            if merit is not None:
                ours, theirs = merit[undecided], merit[run.start + rivals[undecided]]
                beaten[undecided[theirs > margin * ours]] = True
                undecided = undecided[(theirs <= margin * ours) & (ours <= margin * theirs)]
    return beaten


@compiled
def count_near(index: Index, some: np.ndarray, max_lag: float, km: float) -> np.ndarray:
    """How many of the indexed places lie within `km` of each of some of them, itself included."""
    counts, leaves = np.empty(len(some)), leaf_list(index)
    found, squares = np.empty(index.places.shape[1], np.int64), np.empty(index.places.shape[1])
    for i, point in enumerate(some):
        counts[i] = within(index, place_of(index.places, point), max_lag, km, leaves, found, squares)
    return counts
