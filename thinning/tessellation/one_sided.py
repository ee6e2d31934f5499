"""Find outliers that lie on one side only, as undetected cloud can only cool an infrared pixel.

The other side is clean, so it tells how far good values stray from the median of their neighbours. A point that lies
much farther out on the bad side is an outlier. The search then spreads from each outlier to its neighbours, and so
into a cloud. A median follows either side of a straight front, so a front is left alone.
"""

import numpy as np
import scipy

from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import NEARBY, NEIGHBOURS, neighbourhoods, spread_evenly

_RING = 8  # the nearest neighbours, to which the search spreads
_LIMIT = 3.0  # standard deviations; a lower limit rejects good values, and biases the rest
_WORTH_A_LOOK = 2.0  # standard deviations below the mean along the curve; fewer cost time, and more miss outliers
_TURNS = 4  # each reaches one pixel farther into a cloud, and into a real cold eddy
_ALONG = 17  # places on the curve, whose mean spares most points the search for their neighbours
_SAMPLE_SIZE = 1024  # points from which the clean side is measured; more cost time, and steady the limit a little
# A standard deviation is taken from this quantile of the clean side, at which a normal distribution has two of them.
# Real fields have long tails, so a lower one would take their eddies for cloud; a higher one is mostly chance.
_TWO_DEVIATIONS = 0.977


def find_one_sided(points: Points, index: Index, step: float, side: str) -> np.ndarray:
    """The outliers on one `side`, "below" or "above", in ascending order."""
    levels = points.values * (1.0 if side == "below" else -1.0)  # bad values are now the low ones
    runs = [points.run_of(population) for population in points.populations]
    found = [_search(points, index, levels, run, step) for run in runs if run.stop - run.start > 4 * NEIGHBOURS]
    return np.concatenate([np.empty(0, np.int64), *found])


def _search(points: Points, index: Index, levels: np.ndarray, run: slice, step: float) -> np.ndarray:
    """An outlier's level is replaced by the median around it, so that the next turn sees through it."""

    def look_around(some: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of some points that have close neighbours, their nearest ones, and the median around each."""
        near = neighbourhoods(points, index, some, NEIGHBOURS).complete()
        near = near.where(near.distances[:, 1] <= NEARBY * step)
        ordered = np.sort(levels.take(near.neighbours, axis=0), axis=1)  # several times as fast as np.median
        return (
            near.points,
            near.neighbours[:, :_RING],
            ordered[:, NEIGHBOURS // 2 - 1 : NEIGHBOURS // 2 + 1].mean(axis=1),
        )

    sampled, _, medians = look_around(spread_evenly(run, min(run.stop - run.start, _SAMPLE_SIZE)))
    if not len(sampled):
        return sampled
    deviations = np.quantile(levels[sampled] - medians, _TWO_DEVIATIONS, axis=0) / 2
    deviations = np.where(deviations > 0, deviations, np.inf)  # a field that is mostly flat is not judged

    dips = scipy.ndimage.uniform_filter1d(levels[run], _ALONG, axis=0) - levels[run]
    doubtful = run.start + np.flatnonzero((dips > _WORTH_A_LOOK * deviations).any(axis=1))
    outliers = np.empty(0, np.int64)
    for _ in range(_TURNS):
        doubtful, rings, medians = look_around(doubtful)
        are_low = (medians - levels[doubtful] > _LIMIT * deviations).any(axis=1)
        levels[doubtful[are_low]] = medians[are_low]
        outliers = np.union1d(outliers, doubtful[are_low])
        doubtful = np.setdiff1d(rings[are_low], outliers)
    return outliers
