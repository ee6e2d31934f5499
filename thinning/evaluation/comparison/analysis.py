"""Analyses that know nothing of how the points were chosen: they see positions and values, as an assimilation does."""

import numpy as np

from thinning.evaluation.comparison.covariance import correlation
from thinning.evaluation.comparison.sites import Sites

NEIGHBOURS = 16
_BLOCK = 512  # wanted sites whose distances are held at once, so that they stay in the cache


class Analysis:
    """Interpolation of `values`, of shape (known site, variable), to the wanted sites.

    Each estimate uses the 16 nearest known sites that have a value, and a Matern 3/2 correlation of `length` km.
    In both methods, `error` is the error variance of a known value as a share of the variance of the field.
    """

    def __init__(self, known: Sites, values: np.ndarray, wanted: Sites, length: float) -> None:
        self._shape = (len(wanted), values.shape[1])
        # Variables that are missing at the same sites share their weights.
        alike: dict[bytes, list[int]] = {}
        for variable, present in enumerate(np.isfinite(values).T):
            if present.any():
                alike.setdefault(present.tobytes(), []).append(variable)
        self._parts = []
        for variables in alike.values():
            rows = np.isfinite(values[:, variables[0]])
            self._parts.append((variables, _Systems(known[rows], values[rows][:, variables], wanted, length)))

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


class _Systems:
    """One small linear system for each wanted site, for values of which none is missing."""

    def __init__(self, known: Sites, values: np.ndarray, wanted: Sites, length: float) -> None:
        rows, km = wanted.nearest(known, NEIGHBOURS)
        self._values = values[rows]
        self._usable = np.isfinite(km)
        self._to_wanted = correlation(np.where(self._usable, km, 0), length) * self._usable
        self._among = np.empty((*rows.shape, rows.shape[1]))
        for first in range(0, len(wanted), _BLOCK):
            block = slice(first, first + _BLOCK)
            offsets = known.xyz[rows[block]] - wanted.xyz[block, None]
            norms = (offsets**2).sum(axis=-1)
            squares = np.maximum(norms[:, :, None] + norms[:, None] - 2 * offsets @ offsets.swapaxes(1, 2), 0)
            both_usable = self._usable[block, :, None] & self._usable[block, None]
            self._among[block] = correlation(np.sqrt(squares), length) * both_usable

    def krige(self, error: float) -> np.ndarray:
        solutions = self._solve(np.stack([self._to_wanted, self._usable], axis=-1), error)
        weights, mean_weights = np.moveaxis(solutions, -1, 0)
        # What the weights lack of a sum of one goes to the local mean.
        with np.errstate(invalid="ignore", divide="ignore"):
            weights += mean_weights * ((1 - weights.sum(axis=1)) / mean_weights.sum(axis=1))[:, None]
        return self._weigh(weights)

    def increment(self, error: float) -> np.ndarray:
        return self._weigh(self._solve(self._to_wanted[..., None], error)[..., 0])

    def _solve(self, right: np.ndarray, error: float) -> np.ndarray:
        return np.linalg.solve(self._among + error * np.eye(self._among.shape[-1]), right)

    def _weigh(self, weights: np.ndarray) -> np.ndarray:
        return np.einsum("wn,wnv->wv", weights, self._values)
