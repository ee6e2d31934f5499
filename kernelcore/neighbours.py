"""Kernel-weighted means over nearest neighbours, by brute force that the processor can vectorise."""

from collections.abc import Sequence

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from kernelcore.jit.decorators import compiled, inlined

_GROUPS = 64
_TIE = 1e-4
MOST_NEIGHBOURS = _GROUPS // 2


class NeighbourMeans:
    """Weighted means of y over the references (rows) nearest to a query.

    Over m neighbours the weights are Epanechnikov's, 1 - (d / r)^2, with r the distance of neighbour m + 1. Where the
    nearest m + 1 all tie, it is the plain mean of every reference at that distance. Distances are in single
    precision, so standardise first.
    """

    def __init__(self, references: np.ndarray, y: np.ndarray) -> None:
        size = -(-len(y) // _GROUPS) * _GROUPS
        self._centre = y.mean()
        self._padded = np.full((references.shape[1], size), np.inf, np.float32)
        self._y = np.zeros(size, np.float32)
        self._padded[:, : len(y)] = references.T
        self._y[: len(y)] = y - self._centre

    def __call__(
        self, queries: np.ndarray, columns: Sequence[int], counts: np.ndarray, left_out: np.ndarray
    ) -> np.ndarray:
        """The mean for each query (a row) and each m in `counts` (a column), by the distance in `columns` alone.

        Query i ignores the references in range(*left_out[i]). Each m must be below the number that remain, and at
        most `MOST_NEIGHBOURS`.
        """
        means = np.empty((len(queries), len(counts)))
        points = np.ascontiguousarray(queries, np.float32)
        _fill_means(points, np.array(columns), self._padded, self._y, counts, left_out, means)
        return means + self._centre


@compiled
def _fill_means(
    queries: np.ndarray,
    columns: np.ndarray,
    padded: np.ndarray,
    y: np.ndarray,
    counts: np.ndarray,
    left_out: np.ndarray,
    means: np.ndarray,
) -> None:
    size = padded.shape[1]
    squares = np.empty(size, np.float32)
    near = np.empty(size, np.float32)
    near_y = np.zeros(size, np.float32)
    # Floats that are not negative sort as their bits do, and minima of integers vectorise.
    bits = squares.view(np.int32)
    near_bits = near.view(np.int32)
    least = np.empty(_GROUPS, np.int32)
    ordered = np.empty(_GROUPS + 1, np.int32)
    radii = ordered.view(np.float32)
    most = counts.max()
    for i in range(len(queries)):
        for j in range(size):
            squares[j] = 0
        for place in range(len(columns)):
            feature = np.uint64(columns[place])
            here = queries[i, feature]
            for j in range(size):
                squares[j] += (padded[feature, j] - here) * (padded[feature, j] - here)
        for j in range(left_out[i, 0], left_out[i, 1]):
            squares[j] = np.inf
        bound = _bound(bits, most, least)
        found = _gather(bits, y, bound, near_bits, near_y)
        _order(near_bits, found, bound, ordered)
        tied_radius = np.float32(-1)
        tied_mean = np.float32(0)
        for column, count in enumerate(counts):
            radius = radii[count]
            total = weighted = np.float32(0)
            for j in range(max(found, _GROUPS)):
                weight = radius - near[j] if near[j] < radius else np.float32(0)
                total += weight
                weighted += weight * near_y[j]
            if total > _TIE * radius:
                means[i, column] = weighted / total
                continue
            if radius != tied_radius:
                tied_radius = radius
                tied_mean = _mean_within(squares, y, radius * np.float32(1 + _TIE))
            means[i, column] = tied_mean


@inlined
def _bound(bits: np.ndarray, rank: int, least: np.ndarray) -> np.int32:
    """A value that at least rank + 1 distances do not exceed, and few more: that rank among the minima of groups."""
    for group in range(_GROUPS):
        least[group] = bits[group]
    for turn in range(1, len(bits) // _GROUPS):
        for group in range(_GROUPS):
            least[group] = min(least[group], bits[turn * _GROUPS + group])
    bound = np.int32(0)
    for group in range(_GROUPS):
        below = np.int32(0)
        for other in range(_GROUPS):
            below = np.int32(below + (least[other] < least[group]))
        bound = max(bound, least[group] if below <= rank else np.int32(0))
    return bound


@inlined
def _gather(bits: np.ndarray, y: np.ndarray, bound: np.int32, near: np.ndarray, near_y: np.ndarray) -> int:
    """Copy out the distances below the bound and count them. The bound pads them to a length that suits vectors."""
    for j in range(_GROUPS):
        near[j] = bound
    found = np.uint64(0)
    for block in range(len(bits) // _GROUPS):
        hits = np.uint64(0)
        for j in range(_GROUPS):
            hits |= np.uint64(bits[block * _GROUPS + j] < bound) << np.uint64(j)
        while hits:
            place = np.uint64(block * _GROUPS) + trailing_zeros(hits)  # type: ignore[call-arg]
            near[found] = bits[place]
            near_y[found] = y[place]
            found += np.uint64(1)
            hits &= hits - np.uint64(1)
    return int(found)


@inlined
def _order(near: np.ndarray, found: int, bound: np.int32, ordered: np.ndarray) -> None:
    """The smallest of `near` in order, and then the bound."""
    if found > _GROUPS:
        for place in range(_GROUPS):
            ordered[place] = bound
        for j in range(found):
            place = MOST_NEIGHBOURS + 1
            while place and ordered[place - 1] > near[j]:
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = near[j]
        return
    for place in range(_GROUPS):
        ordered[place] = 0
    for j in range(min(found + 1, _GROUPS)):
        below = np.int32(0)
        for other in range(_GROUPS):
            below = np.int32(below + (near[other] < near[j]))
        ordered[below] = near[j]
    for place in range(1, _GROUPS):  # equal values share a rank, and leave holes
        ordered[place] = max(ordered[place], ordered[place - 1])


@inlined
def _mean_within(squares: np.ndarray, y: np.ndarray, radius: np.float32) -> np.float32:
    total = weighted = np.float32(0)
    for j in range(len(squares)):
        weight = np.float32(squares[j] <= radius)
        total += weight
        weighted += weight * y[j]
    return weighted / total
