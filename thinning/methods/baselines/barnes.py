"""Barnes's analysis: a Gaussian-weighted mean, corrected once by a narrower mean of what it missed."""

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.neighbours import Index, leaf_list, place_of, within

# In box widths.
_LENGTH = 0.6  # at which the first pass's weight is 1/e
_REACH = 1.2
_SHARPENING = 0.5  # Barnes's gamma: the second pass's squared length over the first's


def analyse(
    index: Index, max_lag: float, centres: np.ndarray, width: float, values: np.ndarray, box_means: np.ndarray
) -> np.ndarray:
    """The analysis of values (point, line) at the centres. With nothing, or NaN, in reach, the box's mean stands."""
    analysis = box_means.copy()
    _analyse(index, max_lag / 2, centres, width, values, analysis)
    return np.where(np.isnan(analysis), box_means, analysis)


@compiled
def _analyse(
    index: Index, max_lag: float, centres: np.ndarray, width: float, values: np.ndarray, analysis: np.ndarray
) -> None:
    room, lines = index.places.shape[1], values.shape[1]
    leaves, found, squares = leaf_list(index), np.empty(room, np.int64), np.empty(room)
    # The first pass carried back to the points, as weighted sums and their weights.
    sums, totals = np.zeros(values.shape), np.zeros(len(values))
    for second in (False, True):
        decay = -1 / ((_LENGTH * width) ** 2 * (_SHARPENING if second else 1.0))
        for centre in range(len(analysis)):
            hits = within(index, place_of(centres, centre), max_lag, _REACH * width, leaves, found, squares)
            weights, total = squares, 0.0
            for hit in range(hits):
                weights[hit] = np.exp(decay * squares[hit])
                total += weights[hit]
                totals[found[hit]] += 0.0 if second else weights[hit]
            for line in range(lines if hits else 0):
                mean, low, high = 0.0, np.inf, -np.inf
                for hit in range(hits):
                    point = found[hit]
                    value = values[point, line]
                    low, high = min(low, value), max(high, value)
                    mean += weights[hit] / total * (value - sums[point, line] / totals[point] if second else value)
                if second:
                    corrected = analysis[centre, line] + mean
                    analysis[centre, line] = min(max(corrected, low), high) if np.isfinite(corrected) else np.nan
                else:
                    analysis[centre, line] = mean
                    for hit in range(hits):
                        sums[found[hit], line] += weights[hit] * mean
