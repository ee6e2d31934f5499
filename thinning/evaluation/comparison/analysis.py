"""Analyses that know nothing of how the points were chosen: they see positions and values, as an assimilation does."""

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from kernelcore.jit.exponential import decay
from thinning.evaluation.comparison.covariance import correlation
from thinning.evaluation.comparison.sites import Neighbours, Sites

NEIGHBOURS = 16
_BLOCK = 64  # wanted sites whose systems are solved side by side, in the processor's vector registers


class Analysis:
    """Interpolation of `values`, of shape (known site, variable), to the wanted sites.

    Each estimate uses the 16 nearest known sites that have a value, and a Matern 3/2 correlation of `length` km.
    In both methods, `error` is the error variance of a known value as a share of the variance of the field.
    Analyses of the same sites may share one search, `near = wanted.nearest(known, NEIGHBOURS)`.
    """

    def __init__(
        self, known: Sites, values: np.ndarray, wanted: Sites, length: float, near: Neighbours | None = None
    ) -> None:
        self._shape = (len(wanted), values.shape[1])
        # Variables that are missing at the same sites share their weights.
        alike: dict[bytes, list[int]] = {}
        for variable, present in enumerate(np.isfinite(values).T):
            if present.any():
                alike.setdefault(present.tobytes(), []).append(variable)
        self._parts = []
        for variables in alike.values():
            rows = np.isfinite(values[:, variables[0]])
            found = near if near and rows.all() else wanted.nearest(known[rows], NEIGHBOURS)
            self._parts.append((variables, _Systems(known[rows], values[:, variables][rows], found, length)))

    def krige(self, error: float) -> np.ndarray:
        """Ordinary kriging, which assumes nothing of the mean. A site with no neighbour gets NaN."""
        estimate = np.full(self._shape, np.nan)
        for variables, systems in self._parts:
            estimate[:, variables] = systems.krige(error)
        return estimate

    def increment(self, error: float) -> np.ndarray:
        """Optimal interpolation of departures: what to add to the background. A site with no neighbour gets 0."""
        estimate = np.zeros(self._shape)
        for variables, systems in self._parts:
            estimate[:, variables] = systems.increment(error)
        return estimate


def warm_up() -> None:
    """Compile the solver, or load it from disk."""
    _solve(np.empty((3, 1, 0)), np.empty((1, 0)), 1.0, np.empty((1, 1, 0)))


class _Systems:
    """One small linear system for each wanted site, for values of which none is missing.

    The last axis of every array here is the wanted site, and the one before it the neighbour.
    """

    def __init__(self, known: Sites, values: np.ndarray, near: Neighbours, length: float) -> None:
        rows, km = (np.ascontiguousarray(part.T) for part in near)
        self._values = values.T.take(rows, axis=1)
        self._places = known.xyz.T.take(rows, axis=1) / length
        self._usable = np.isfinite(km).astype(float)
        self._to_wanted = correlation(np.where(self._usable, km, 0), length) * self._usable

    def krige(self, error: float) -> np.ndarray:
        weights, mean_weights = _solve(
            self._places, self._usable, float(error), np.stack([self._to_wanted, self._usable])
        )
        # What the weights lack of a sum of one goes to the local mean.
        with np.errstate(invalid="ignore", divide="ignore"):
            weights += mean_weights * ((1 - weights.sum(axis=0)) / mean_weights.sum(axis=0))
        return self._weigh(weights)

    def increment(self, error: float) -> np.ndarray:
        return self._weigh(_solve(self._places, self._usable, float(error), self._to_wanted[None].copy())[0])

    def _weigh(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("nw,vnw->vw", weights, self._values).T


@compiled
def _solve(places: np.ndarray, usable: np.ndarray, error: float, sides: np.ndarray) -> np.ndarray:
    """Overwrite each right-hand side with the solution for the neighbours' correlations plus `error` on the diagonal.

    `places` are x, y and z in correlation lengths. The matrices are positive definite, so elimination needs no pivots.
    """
    count, wanted = usable.shape
    lower = np.empty((count, count, _BLOCK))  # the lower triangle of each matrix
    factor = np.empty(_BLOCK)
    for first in range(0, wanted, _BLOCK):
        size = min(_BLOCK, wanted - first)
        for i in range(count):
            for j in range(i + 1):
                _correlate(lower[i, j], places, usable, i, j, first, size)
            for site in range(size):
                lower[i, i, site] += error
        for pivot in range(count):
            for i in range(pivot + 1, count):
                for site in range(size):
                    factor[site] = lower[i, pivot, site] / lower[pivot, pivot, site]
                for j in range(pivot + 1, i + 1):
                    _subtract_product(lower[i, j], factor, lower[j, pivot], size)
                for side in sides:
                    _subtract_product(side[i, first:], factor, side[pivot, first:], size)
        for side in sides:
            for i in range(count - 1, -1, -1):
                solution = side[i, first:]
                for j in range(i + 1, count):
                    _subtract_product(solution, lower[j, i], side[j, first:], size)
                for site in range(size):
                    solution[site] /= lower[i, i, site]
    return sides


@inlined
def _correlate(
    target: np.ndarray, places: np.ndarray, usable: np.ndarray, i: int, j: int, first: int, size: int
) -> None:
    """Give `target` the `correlation` of neighbours i and j for a block of sites, or 0 where either is not usable."""
    target[:] = 0
    for axis in places:
        one, other = axis[i, first:], axis[j, first:]
        for site in range(size):
            target[site] += (one[site] - other[site]) ** 2
    one, other = usable[i, first:], usable[j, first:]
    for site in range(size):
        scaled = np.sqrt(3 * target[site])
        target[site] = (1 + scaled) * decay(scaled) * one[site] * other[site]


@inlined
def _subtract_product(target: np.ndarray, one: np.ndarray, other: np.ndarray, size: int) -> None:
    for site in range(size):
        target[site] -= one[site] * other[site]
