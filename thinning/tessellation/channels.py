"""Giving a bad channel a stand-in value, so that all channels can share one fit."""

from dataclasses import replace

import numpy as np

from thinning.points.neighbours import Index, index_of, nearest
from thinning.points.points import Points, pad
from thinning.tessellation.scale import neighbourhoods

_REACH = 64  # grid steps; farther from any good value than this, no fit sees both
_CLOSE = 6  # neighbours, among which a channel with scattered flags nearly always has a good value


def fill_bad_channels(points: Points, index: Index, step: float) -> Points:
    """Where a channel is missing, use its value at the nearest point where it is good, or far from those its mean.

    A stand-in is never emitted, and does not count towards a misfit.
    """
    missing = np.isnan(points.values)
    if not missing.any():
        return points
    values = points.values.copy()
    observed = None if points.observed is None else points.observed.copy()
    tables = (values,) if observed is None else (values, observed)
    left = _fill_from_neighbours(points, index, missing, tables, _REACH * step)
    patterns: dict[bytes, list[int]] = {}  # channels that share a flag share a search
    for q in left:
        patterns.setdefault(missing[:, q].tobytes(), []).append(q)
    for channels in map(np.array, patterns.values()):
        is_bad = missing[:, channels[0]]
        bad, good = np.flatnonzero(is_bad), np.flatnonzero(~is_bad)
        donors = _nearest_good(points, bad, good, _REACH * step)
        some_good = good[:: 1 + len(good) // 1000]
        for table in tables:
            table[np.ix_(bad, channels)] = table[np.ix_(some_good, channels)].sum(axis=0) / max(len(some_good), 1)
            table[np.ix_(bad[donors >= 0], channels)] = table[np.ix_(donors[donors >= 0], channels)]
    return replace(points, values=values, observed=observed, filled=missing)


def _fill_from_neighbours(
    points: Points, index: Index, missing: np.ndarray, tables: tuple[np.ndarray, ...], km: float
) -> np.ndarray:
    """Fill what has a good value close by, with one search for all channels. Returns the channels that need more."""
    wanted = np.flatnonzero(missing.any(axis=1))
    _, neighbours, distances = neighbourhoods(points, index, wanted, _CLOSE)
    clock = points.places[3]
    may_give = (distances <= km) & (np.abs(clock[neighbours] - clock[wanted, None]) <= points.max_lag)
    rows, channels = np.divmod(np.flatnonzero(missing[wanted]), missing.shape[1])
    for rank in range(_CLOSE):
        donors = neighbours[rows, rank]
        gives = may_give[rows, rank] & ~missing[donors, channels]
        for table in tables:
            table[wanted[rows[gives]], channels[gives]] = table[donors[gives], channels[gives]]
        rows, channels = rows[~gives], channels[~gives]
    return np.unique(channels)


def _nearest_good(points: Points, bad: np.ndarray, good: np.ndarray, km: float) -> np.ndarray:
    """The nearest good point of each bad one, or -1 if none is in reach."""
    if not len(good):
        return np.full(len(bad), -1)
    where = points.places.take(pad(bad), axis=1)
    found, squares = nearest(index_of(points.places, good), where, where[3], points.max_lag, km)
    return np.where(squares <= km * km, good[found], -1)[: len(bad)]
