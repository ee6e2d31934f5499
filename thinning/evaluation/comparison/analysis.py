"""Analyses that know nothing of how the points were chosen: they see positions and values, as an assimilation does."""

import numpy as np

from thinning.evaluation.comparison.sites import Sites

_NEIGHBOURS = 16
_BLOCK = 2048


class Analysis:
    """Interpolation from known sites to wanted ones, with a Matern 3/2 covariance and the 16 nearest of the known."""

    def __init__(self, known: Sites, wanted: Sites, length: float) -> None:
        self._near, distances = wanted.nearest(known, _NEIGHBOURS)
        self._usable = np.isfinite(distances)
        self._to_wanted = _covariance(np.where(self._usable, distances, 0) ** 2, length) * self._usable
        self._among = np.empty((*distances.shape, distances.shape[1]))
        for first in range(0, len(wanted), _BLOCK):
            block = slice(first, first + _BLOCK)
            offsets = known.xyz[self._near[block]] - wanted.xyz[block, None]
            norms, usable = (offsets**2).sum(axis=-1), self._usable[block]
            squares = np.maximum(norms[:, :, None] + norms[:, None] - 2 * offsets @ offsets.swapaxes(1, 2), 0)
            self._among[block] = _covariance(squares, length) * (usable[:, :, None] & usable[:, None])

    def krige(self, values: np.ndarray, noise: float) -> np.ndarray:
        """Ordinary kriging of (known, variable); `noise` is each value's error variance over the field's."""
        weights, spread = np.moveaxis(self._solve(np.stack([self._to_wanted, self._usable], axis=-1), noise), -1, 0)
        with np.errstate(invalid="ignore", divide="ignore"):  # no neighbour, no value
            weights += spread * ((1 - weights.sum(axis=1)) / spread.sum(axis=1))[:, None]
        return self._apply(weights, values)

    def increment(self, departures: np.ndarray, noise: float) -> np.ndarray:
        """Optimal interpolation: what to add to the background, which stands where nothing is near."""
        return self._apply(self._solve(self._to_wanted[..., None], noise)[..., 0], np.nan_to_num(departures))

    def _solve(self, right: np.ndarray, noise: float) -> np.ndarray:
        return np.linalg.solve(self._among + noise * np.eye(self._near.shape[1]), right)

    def _apply(self, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
        return np.einsum("wn,wnv->wv", weights, values[self._near])


def _covariance(squares: np.ndarray, length: float) -> np.ndarray:
    scaled = np.sqrt(3 * squares) / length
    return (1 + scaled) * np.exp(-scaled)
