"""Giving a bad channel a stand-in value, so that all channels can share one fit."""

from dataclasses import replace

import numpy as np

from thinning.points.neighbours import index_of, nearest
from thinning.points.points import Points, pad

_REACH = 64  # grid steps; farther from any good value than this, no fit sees both


def fill_bad_channels(points: Points, step: float) -> Points:
    """Where a channel is missing, use its value at the nearest point where it is good, or far from those its mean.

    A stand-in is never emitted, and does not count towards a misfit.
    """
    missing = np.isnan(points.values)
    if not missing.any():
        return points
    values = points.values.copy()
    observed = None if points.observed is None else points.observed.copy()
    patterns: dict[bytes, list[int]] = {}  # channels that share a flag share a search
    for q, column in enumerate(np.packbits(missing.T, axis=1)):
        patterns.setdefault(column.tobytes(), []).append(q)
    for channels in map(np.array, patterns.values()):
        bad, good = np.flatnonzero(missing[:, channels[0]]), np.flatnonzero(~missing[:, channels[0]])
        if not len(bad):
            continue
        donors = _nearest_good(points, bad, good, _REACH * step)
        some_good = good[:: 1 + len(good) // 1000]
        for table in (values,) if observed is None else (values, observed):
            table[np.ix_(bad, channels)] = table[np.ix_(some_good, channels)].sum(axis=0) / max(len(some_good), 1)
            table[np.ix_(bad[donors >= 0], channels)] = table[np.ix_(donors[donors >= 0], channels)]
    return replace(points, values=values, observed=observed, filled=missing)


def _nearest_good(points: Points, bad: np.ndarray, good: np.ndarray, km: float) -> np.ndarray:
    """The nearest good point of each bad one, or -1 if none is in reach."""
    if not len(good):
        return np.full(len(bad), -1)
    where = points.places.take(pad(bad), axis=1)
    found, squares = nearest(index_of(points.places, good), where, where[3], points.max_lag, km)
    return np.where(squares <= km * km, good[found], -1)[: len(bad)]
