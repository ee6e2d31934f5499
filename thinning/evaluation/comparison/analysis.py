"""Analyses that know nothing of how the points were chosen: they see positions and values, as an assimilation does."""

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from kernelcore.kernels.basic import matern32
from thinning.evaluation.comparison.covariance import correlation
from thinning.evaluation.comparison.neighbourhoods import find_neighbourhoods
from thinning.evaluation.comparison.sites import Neighbours, Sites

_BLOCK = 64  # systems that are solved side by side, in the processor's vector registers


class Analysis:
    """Interpolation of `values`, of shape (known site, variable), to the wanted sites.

    Each estimate uses the 16 nearest known sites that have a value, and a Matern 3/2 correlation of `length` km.
    In both methods, `error` is the error variance of a known value as a share of the variance of the field.
    Analyses of the same sites may share one search, `near = wanted.nearest(known, NEIGHBOURS)`.
    """

    def __init__(
        self, known: Sites, values: np.ndarray, wanted: Sites, length: float, near: Neighbours | None = None
    ) -> None:
        present = np.isfinite(values)
        neighbours, self._used = find_neighbourhoods(known, present, wanted, near)
        self._values = np.ascontiguousarray(np.where(present, values, 0), float)
        self._places = np.ascontiguousarray(known.xyz / length)
        # Each set of neighbours has one small linear system. These arrays are (neighbour, system).
        self._rows, km = (np.ascontiguousarray(part.T) for part in neighbours)
        self._usable = np.isfinite(km).astype(float)
        self._to_wanted = correlation(np.where(self._usable, km, 0), length) * self._usable

    def krige(self, error: float) -> np.ndarray:
        """Ordinary kriging, which assumes nothing of the mean. A site with no neighbour gets NaN."""
        weights, mean_weights = self._solutions(error, self._to_wanted, self._usable)
        # What the weights lack of a sum of one goes to the local mean.
        with np.errstate(invalid="ignore", divide="ignore"):
            weights += mean_weights * ((1 - weights.sum(axis=0)) / mean_weights.sum(axis=0))
        return _weigh(weights, self._rows, self._used, self._values)

    def increment(self, error: float) -> np.ndarray:
        """Optimal interpolation of departures: what to add to the background. A site with no neighbour gets 0."""
        (weights,) = self._solutions(error, self._to_wanted)
        return _weigh(weights, self._rows, self._used, self._values)

    def _solutions(self, error: float, *sides: np.ndarray) -> np.ndarray:
        return _solve(self._places, self._rows, self._usable, float(error), np.stack(sides))


def warm_up() -> None:
    """Compile the solver, or load it from disk."""
    sites = Sites(np.eye(2, 5), time_limit=1.0)
    Analysis(sites, np.eye(2), sites, length=1.0).krige(1.0)


@compiled
def _weigh(weights: np.ndarray, rows: np.ndarray, used: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The weighted sum of the neighbours' values for each (wanted site, variable), by the system that it has `used`."""
    estimate = np.empty(used.shape)
    for site in range(used.shape[0]):
        for variable in range(used.shape[1]):
            system = used[site, variable]
            total = 0.0
            for i in range(len(rows)):
                total += weights[i, system] * values[rows[i, system], variable]
            estimate[site, variable] = total
    return estimate


@compiled
def _solve(known: np.ndarray, rows: np.ndarray, usable: np.ndarray, error: float, sides: np.ndarray) -> np.ndarray:
    """Overwrite each right-hand side with the solution for the neighbours' correlations plus `error` on the diagonal.

    `known` has x, y and z in correlation lengths. The matrices are positive definite, so elimination needs no pivots.
    """
    count, wanted = usable.shape
    lower = np.empty((count, count, _BLOCK))  # the lower triangle of each matrix
    places = np.empty((3, count, _BLOCK))
    factor = np.empty(_BLOCK)
    for first in range(0, wanted, _BLOCK):
        size = min(_BLOCK, wanted - first)
        for i in range(count):
            for site in range(size):
                for axis in range(3):
                    places[axis, i, site] = known[rows[i, first + site], axis]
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
        one, other = axis[i], axis[j]
        for site in range(size):
            target[site] += (one[site] - other[site]) ** 2
    one, other = usable[i, first:], usable[j, first:]
    for site in range(size):
        target[site] = matern32(np.sqrt(3 * target[site])) * one[site] * other[site]


@inlined
def _subtract_product(target: np.ndarray, one: np.ndarray, other: np.ndarray, size: int) -> None:
    for site in range(size):
        target[site] -= one[site] * other[site]
