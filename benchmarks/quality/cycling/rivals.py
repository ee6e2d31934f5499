"""The ways of thinning that tsvr is compared with. Each makes one point of each square box.

They are written here as a weather centre runs them, on departures that passed a background check, so that they owe
nothing to tsvr. The last argument of each is its *tuning*, which sets the errors that it states.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from benchmarks.quality.cycling.assimilation import Thinned
from benchmarks.quality.cycling.atmosphere import SIDE_KM
from benchmarks.quality.cycling.experiment import Swath
from benchmarks.quality.cycling.satellite import TOTAL_ERROR

_AVERAGED_VARIANCE = 0.4  # the part of a superob's error variance that is divided by the number of values in it


def superobs(swath: Swath, keep: float, least_variance: float, quantile: float | None = None) -> Thinned:
    """The mean of each box, or a quantile. Its error variance falls towards `least_variance` as the box fills."""
    checked, box = _in_boxes(swath, keep)
    counts = np.bincount(box)
    if quantile is None:
        values = _means(checked.values, box)
    else:
        values = np.array([np.quantile(checked.values[box == number], quantile, 0) for number in range(len(counts))])
    variances = np.broadcast_to(least_variance + _AVERAGED_VARIANCE / counts[:, None], values.shape)
    return checked._replace(places=_means(checked.places, box), values=values, error_variances=variances)


def box_thinning(swath: Swath, keep: float, variance_factor: float) -> Thinned:
    """The observation nearest the middle of those in each box."""
    checked, box = _in_boxes(swath, keep)
    distances = np.linalg.norm(checked.places - _means(checked.places, box)[box], axis=1)
    return _first_of_each_box(checked, box, distances, variance_factor)


def largest_departure(swath: Swath, keep: float, variance_factor: float) -> Thinned:
    """The observation in each box that lies furthest from the background."""
    checked, box = _in_boxes(swath, keep)
    return _first_of_each_box(checked, box, -np.linalg.norm(checked.values, axis=1), variance_factor)


RIVALS: dict[str, Callable[[Swath, float, float], Thinned]] = {
    "superobs": superobs,
    "box thinning": box_thinning,
    "largest departure": largest_departure,
    # Cloud only cools, so these three lean away from the cold pixels.
    "median": partial(superobs, quantile=0.5),
    "70th percentile": partial(superobs, quantile=0.7),
    "warmest pixel": partial(superobs, quantile=1.0),
}


def _in_boxes(swath: Swath, keep: float) -> tuple[Thinned, np.ndarray]:
    """The departures that passed the check (the values, if there is no background), and the box of each."""
    are_departures = swath.background is not None
    values = (swath.values - swath.background if are_departures else swath.values)[swath.passed]
    checked = Thinned(swath.places[swath.passed], values, np.full(values.shape, TOTAL_ERROR**2), are_departures)
    return checked, _boxes(checked.places, keep * len(swath.places))


def _boxes(places: np.ndarray, wanted: float) -> np.ndarray:
    """Number the square box of each place. The size is bisected until about `wanted` boxes are filled."""
    bounds_km = [10.0, 1000.0]
    for _ in range(14):
        size = np.sqrt(np.prod(bounds_km))
        column, row = (places / size).astype(int).T
        label = row * int(SIDE_KM / size + 1) + column
        bounds_km[0 if np.count_nonzero(np.bincount(label)) > wanted else 1] = size
    return np.unique(label, return_inverse=True)[1]


def _first_of_each_box(checked: Thinned, box: np.ndarray, rank: np.ndarray, variance_factor: float) -> Thinned:
    """The observation of lowest `rank` in each box."""
    in_order = np.argsort(rank, kind="stable")
    rows = in_order[np.unique(box[in_order], return_index=True)[1]]
    variances = variance_factor * checked.error_variances[rows]
    return checked._replace(places=checked.places[rows], values=checked.values[rows], error_variances=variances)


def _means(vectors: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(box, component) / np.bincount(box) for component in vectors.T])
