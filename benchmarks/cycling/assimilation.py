"""3D-Var: merge a forecast, the *background*, with observations whose errors it takes to be independent."""

from typing import NamedTuple

import numpy as np
from scipy.fft import rfft2
from scipy.sparse.linalg import LinearOperator, cg

from benchmarks.cycling.atmosphere import POINTS, RESOLVED, WAVES_ACROSS, WIND_OF_STATE, winds
from benchmarks.cycling.satellite import interpolation


class Thinned(NamedTuple):
    """What a thinning hands to the assimilation. The arrays are (point, east and north)."""

    places: np.ndarray  # km
    winds: np.ndarray
    error_variances: np.ndarray
    are_departures: bool = False  # whether the background has been subtracted from `winds`


def error_spectrum(error: np.ndarray) -> np.ndarray:
    """The power of a state's error, averaged over direction. It serves as the covariance of the background's error."""
    rings = WAVES_ACROSS.ravel()
    mean_power = np.bincount(rings, np.abs(error.ravel()) ** 2) / np.maximum(np.bincount(rings), 1)
    return np.where(RESOLVED, mean_power[WAVES_ACROSS] / POINTS**2, 0).astype(np.float32)


def passes_check(departures: np.ndarray, limit: float) -> np.ndarray:
    """The background check: which winds lie within `limit` m/s of the background."""
    return np.hypot(*departures.T) < limit


def analyse(background: np.ndarray, spectrum: np.ndarray, thinned: Thinned, limit: float) -> np.ndarray:
    """The analysis: background + B H' w, where (H B H' + R) w = departures.

    B is the covariance that `spectrum` gives, H takes a state to the observed winds, and R holds their error variances.
    """
    departures = thinned.winds
    if not thinned.are_departures:
        departures = departures - interpolation(thinned.places) @ winds(background)
    used = passes_check(departures, limit)
    to_places = interpolation(thinned.places[used])
    variances = thinned.error_variances[used].ravel()

    def correction(weights: np.ndarray) -> np.ndarray:
        on_grid = (to_places.T @ weights.reshape(-1, 2)).astype(np.float32)
        transforms = rfft2(on_grid.T.reshape(2, POINTS, POINTS))
        return spectrum * (transforms * WIND_OF_STATE.conj()).sum(axis=0)

    def left_side(weights: np.ndarray) -> np.ndarray:
        return (to_places @ winds(correction(weights))).ravel() + variances * weights

    size = len(variances)
    weights, _ = cg(
        LinearOperator((size, size), left_side, dtype=float), departures[used].ravel(), rtol=0.01, maxiter=200
    )
    return background + correction(weights)
