"""The ways of thinning that are compared.

Superobbing and box thinning are written here as a weather centre runs them, on departures that passed a background
check, so that the rivals owe nothing to tsvr. A centre also tunes the errors that it states, so each contender has a
few tunings, and is judged by its best.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import xarray as xr

import thinning
from benchmarks.cycling.assimilation import Thinned, passes_check
from benchmarks.cycling.atmosphere import SIDE_KM
from benchmarks.cycling.satellite import TOTAL_ERROR

_KM_PER_DEGREE = 111.195
_COMPONENTS = ("eastward_wind", "northward_wind")
_AVERAGED_VARIANCE = 0.4  # the part of a superob's error variance that is divided by the number of winds in it


class Swath(NamedTuple):
    """What a thinning is given. The arrays are (wind, east and north)."""

    places: np.ndarray  # km
    winds: np.ndarray
    background: np.ndarray | None
    limit: float  # of the background check, in m/s


def tsvr(swath: Swath, keep: float, variance_factor: float) -> Thinned:
    """`thinning.thin` with its default settings. The square is laid on the equator, and no winds are checked first."""
    columns = {}
    for axis, name in enumerate(_COMPONENTS):
        columns[name] = swath.winds[:, axis]
        columns[f"{name}_error"] = np.full(len(swath.winds), TOTAL_ERROR)
        if swath.background is not None:
            columns[f"{name}_background"] = swath.background[:, axis]
    degrees = (swath.places - SIDE_KM / 2) / _KM_PER_DEGREE
    observations = xr.Dataset(
        {name: ("obs", column, {"units": "m s-1"}) for name, column in columns.items()},
        {"lon": ("obs", degrees[:, 0]), "lat": ("obs", degrees[:, 1])},
    )
    kept = thinning.thin(observations, keep=keep)
    if kept.sizes["obs"] > 1.02 * keep * len(swath.winds) + 1:
        raise RuntimeError(f"tsvr kept {kept.sizes['obs']} winds, which is more than its share")

    def table(*names: str) -> np.ndarray:
        return np.column_stack([kept[name].values for name in names])

    errors = table(*(f"{name}_error" for name in _COMPONENTS))
    return Thinned(SIDE_KM / 2 + _KM_PER_DEGREE * table("lon", "lat"), table(*_COMPONENTS), variance_factor * errors**2)


def superobs(swath: Swath, keep: float, least_variance: float) -> Thinned:
    """The mean of each box. Its error variance falls towards `least_variance` as the box fills."""
    checked = _checked(swath)
    box = _boxes(checked.places, keep * len(swath.winds))
    variances = least_variance + _AVERAGED_VARIANCE / np.bincount(box)
    return checked._replace(
        places=_means(checked.places, box),
        winds=_means(checked.winds, box),
        error_variances=np.column_stack([variances, variances]),
    )


def box_thinning(swath: Swath, keep: float, variance_factor: float) -> Thinned:
    """The wind nearest the middle of the winds in each box."""
    checked = _checked(swath)
    box = _boxes(checked.places, keep * len(swath.winds))
    nearest_first = np.argsort(np.hypot(*(checked.places - _means(checked.places, box)[box]).T), kind="stable")
    rows = nearest_first[np.unique(box[nearest_first], return_index=True)[1]]
    variances = variance_factor * checked.error_variances[rows]
    return checked._replace(places=checked.places[rows], winds=checked.winds[rows], error_variances=variances)


def no_thinning(swath: Swath, _keep: float, variance_factor: float) -> Thinned:
    """Every wind, with its error inflated to make up for the part that neighbours share."""
    checked = _checked(swath)
    return checked._replace(error_variances=variance_factor * checked.error_variances)


class Contender(NamedTuple):
    thin: Callable[[Swath, float, float], Thinned]  # of the swath, the fraction to keep and a tuning
    tunings: tuple[float, ...]


OURS = "tsvr"
RIVALS = ("superobs", "box thinning")
UNTHINNED = "every wind"
CONTENDERS = {
    OURS: Contender(tsvr, tunings=(1.0, 0.5)),
    "superobs": Contender(superobs, tunings=(0.05, 0.2)),
    "box thinning": Contender(box_thinning, tunings=(1.0,)),
    UNTHINNED: Contender(no_thinning, tunings=(2.0, 4.0)),
}


def _checked(swath: Swath) -> Thinned:
    """The departures that pass the background check or, without a background, all the winds."""
    variances = np.full(swath.winds.shape, TOTAL_ERROR**2)
    if swath.background is None:
        return Thinned(swath.places, swath.winds, variances)
    departures = swath.winds - swath.background
    passed = passes_check(departures, swath.limit)
    return Thinned(swath.places[passed], departures[passed], variances[passed], are_departures=True)


def _boxes(places: np.ndarray, wanted: float) -> np.ndarray:
    """Number the square box of each place. The size is bisected until about `wanted` boxes are filled."""
    bounds_km = [10.0, 1000.0]
    for _ in range(14):
        size = np.sqrt(np.prod(bounds_km))
        column, row = (places // size).T
        filled, box = np.unique(row * SIDE_KM + column, return_inverse=True)
        bounds_km[0 if len(filled) > wanted else 1] = size
    return box


def _means(vectors: np.ndarray, box: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(box, component) / np.bincount(box) for component in vectors.T])
