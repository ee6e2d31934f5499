"""Merge a forecast, the *background*, with observations whose errors are taken to be independent.

The analysis is background + B H' w, where (H B H' + R) w = departures. H takes a state to the observed values, R holds
their error variances, and B is the covariance of the background's error. 3D-Var has a *static* B, which is the same
everywhere. An ensemble filter takes B from the spread of its members, and a hybrid mixes the two.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.quality.cycling.atmosphere import POINTS, SIDE_KM, Model, to_grid, to_waves
from benchmarks.quality.cycling.satellite import Operator, Quantity

_MEMORY = 0.7  # the share of the static covariance that carries over from cycle to cycle
_LOCALISATION_KM = 250.0


class Thinned(NamedTuple):
    """What a thinning hands to the assimilation. The values and their variances are (point, component)."""

    places: np.ndarray  # km
    values: np.ndarray
    error_variances: np.ndarray
    are_departures: bool = False  # whether the background has been subtracted from `values`


class Assimilation:
    """3D-Var if `ensemble_share` of B is 0, an ensemble filter if it is 1, and a hybrid in between."""

    def __init__(self, model: Model, quantity: Quantity, ensemble_share: float) -> None:
        self._model = model
        self._quantity = quantity
        self._ensemble_share = ensemble_share
        self._spectrum: np.ndarray | None = None

    def learn(self, error: np.ndarray) -> None:
        """Update the static B with the power of a background's true error, averaged over direction."""
        rings = self._model.waves_across
        power = np.bincount(rings.ravel(), np.abs(error.ravel()) ** 2) / np.maximum(np.bincount(rings.ravel()), 1)
        latest = (POINTS**2 * self._model.resolved * power[rings]).astype(np.float32)
        self._spectrum = latest if self._spectrum is None else _MEMORY * self._spectrum + (1 - _MEMORY) * latest

    def analyse(self, members: np.ndarray, thinned: Thinned, limit: float) -> np.ndarray:
        """The analysed members, of which 3D-Var has one. Departures longer than `limit` are left out."""
        model, share = self._model, self._ensemble_share
        background = members.mean(axis=0)
        departures = thinned.values
        if not thinned.are_departures:
            departures = departures - Operator(self._quantity, thinned.places)(model.on_truth_grid(background))
        used = np.linalg.norm(departures, axis=1) < limit
        places, departures, variances = thinned.places[used], departures[used], thinned.error_variances[used].ravel()
        operator = Operator(self._quantity, places)
        ensemble = _Ensemble(model, members - background, operator, places) if share else None

        def static_correction(weights: np.ndarray) -> np.ndarray:
            spread_back = model.from_truth_grid(operator.adjoint(weights.reshape(departures.shape)))
            return (1 - share) * self._spectrum * spread_back

        def left_side(weights: np.ndarray) -> np.ndarray:
            total = variances * weights
            if share < 1:
                total += operator(model.on_truth_grid(static_correction(weights))).ravel()
            if ensemble:
                total += share * (ensemble.among_observations @ weights.astype(np.float32))
            return total

        size = departures.size
        weights, _ = cg(
            LinearOperator((size, size), left_side, dtype=float), departures.ravel(), rtol=0.01, maxiter=200
        )
        members = members + static_correction(weights)
        if ensemble:
            members += share * ensemble.correction(weights) + ensemble.narrowing(variances)
        return members


class _Ensemble:
    """The covariance of the members' *deviations* from their mean.

    A few members give chance correlations between distant places, so it is *localised*: faded out with distance.
    """

    def __init__(self, model: Model, deviations: np.ndarray, operator: Operator, places: np.ndarray) -> None:
        self._model = model
        count = len(deviations)
        self._observed = operator(model.on_truth_grid(deviations)).reshape(-1, count)  # (value, member)
        components = len(self._observed) // len(places)

        def covariance_with_observations(values: np.ndarray, fading: np.ndarray) -> np.ndarray:
            return values @ (self._observed.T / (count - 1)) * fading.repeat(components, axis=1)

        on_grid = to_grid(deviations).reshape(count, -1).T
        self._grid_with_observations = covariance_with_observations(on_grid, _fading(model.places, places))  # B H'
        fading = _fading(places, places).repeat(components, axis=0)
        self.among_observations = covariance_with_observations(self._observed, fading)  # H B H'

    def correction(self, weights: np.ndarray) -> np.ndarray:
        """B H' w as a state, or as a state for each column of `weights`."""
        grids = (self._grid_with_observations @ weights.astype(np.float32)).T
        return self._model.resolved * to_waves(grids.reshape(*grids.shape[:-1], self._model.points, -1))

    def narrowing(self, variances: np.ndarray) -> np.ndarray:
        """The change to each deviation. It uses half the Kalman gain, as a deterministic ensemble filter does."""
        total = self.among_observations + np.diag(variances.astype(np.float32))
        return self.correction(-0.5 * solve(total, self._observed, assume_a="pos"))


def _fading(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    """A Gaussian of the distance from each of these places to each of those, the shorter way round the square."""
    squares = np.float32(0)
    for here, there in zip(these.T.astype(np.float32), those.T.astype(np.float32), strict=True):
        km = np.abs(here[:, None] - there)
        squares = squares + np.minimum(km, SIDE_KM - km) ** 2
    return np.exp(squares / (-2 * _LOCALISATION_KM**2))
