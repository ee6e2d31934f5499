"""Thin a swath with tsvr, telling it only what its user would know."""

from typing import Any

import numpy as np
import xarray as xr

import thinning
from benchmarks.quality.cycling.assimilation import Thinned
from benchmarks.quality.cycling.atmosphere import SIDE_KM
from benchmarks.quality.cycling.experiment import Experiment, Swath
from benchmarks.quality.cycling.satellite import TOTAL_ERROR

_KM_PER_DEGREE = 111.195


def settings_for(experiment: Experiment) -> dict[str, Any]:
    """What `--forecast` and the profile of an infrared product would set. All else is left at its default."""
    settings: dict[str, Any] = {}
    if experiment.given in ("background", "members"):
        settings["model_grid"] = SIDE_KM / experiment.model_points
    if experiment.observed == "cloudy temperatures":
        settings["outliers"] = "below"
    return settings


def tsvr(swath: Swath, keep: float, variance_factor: float, settings: dict[str, Any]) -> Thinned:
    """`thinning.thin` of all the observations, unchecked. The variances that it writes are multiplied by a factor."""
    kept = thinning.thin(_as_dataset(swath), keep=keep, **settings)
    if kept.sizes["obs"] > 1.02 * keep * len(swath.places) + 1:
        raise RuntimeError(f"tsvr kept {kept.sizes['obs']} observations, which is more than its share")

    def table(*names: str) -> np.ndarray:
        return np.column_stack([kept[name].values for name in names])

    names = swath.quantity.components
    errors = table(*(f"{name}_error" for name in names))
    return Thinned(SIDE_KM / 2 + _KM_PER_DEGREE * table("lon", "lat"), table(*names), variance_factor * errors**2)


def _as_dataset(swath: Swath) -> xr.Dataset:
    """The swath, with the square laid on the equator."""
    arrays = {
        "": swath.values,
        "_error": np.full(swath.values.shape, TOTAL_ERROR),
        "_background": swath.background,
        "_members": swath.members,
    }
    columns = {
        name + suffix: (("obs", "member")[: array.ndim - 1], array[:, component], {"units": swath.quantity.units})
        for component, name in enumerate(swath.quantity.components)
        for suffix, array in arrays.items()
        if array is not None
    }
    lon, lat = (swath.places.T - SIDE_KM / 2) / _KM_PER_DEGREE
    return xr.Dataset(columns, {"lon": ("obs", lon), "lat": ("obs", lat)})
