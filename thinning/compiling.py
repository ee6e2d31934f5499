"""Get compilation out of the way, before a deadline starts or so that the user can be told."""

import functools

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import is_cached
from thinning.observations import DIMENSION, WIND
from thinning.points.spacing import enforce_spacing
from thinning.result.field import evaluate_cells
from thinning.settings import Settings
from thinning.stages import thin

_SIDE = 72  # of the made-up granule, which is then large enough to take the paths of a large one


def is_compiled() -> bool:
    """Whether a thinning has been compiled here before, so that the next one will start quickly.

    >>> warm_up()
    >>> is_compiled()
    True
    """
    return is_cached(evaluate_cells)


def warm_up(settings: Settings | None = None) -> None:
    """Compile, or load from disk, all that the method of these settings can need, whatever the data.

    >>> warm_up(Settings(method="superob"))
    """
    settings = settings or Settings()
    _warm_up(Settings(method=settings.method, tolerance=1.0 if settings.tolerance else None, background=True))


@functools.cache
def _warm_up(settings: Settings) -> None:
    observations = _eddies()
    enforce_spacing(thin(observations, settings), 1.0, settings)
    if settings.is_forecast_aware:
        halves = (DIMENSION, np.arange(_SIDE**2) // (_SIDE**2 // 2))
        two = observations.assign_coords(platform=halves).assign_attrs(
            categories="platform", instrument_categories="platform"
        )
        thin(two, settings, keep=0.004)


def _eddies() -> xr.Dataset:
    """Winds with no divergence over a calm background."""
    lat, lon = 0.25 * np.mgrid[:_SIDE, :_SIDE].reshape(2, -1)
    winds = np.sin(2 * lon) * np.cos(2 * lat), -np.cos(2 * lon) * np.sin(2 * lat)
    variables = {name: (DIMENSION, values) for name, values in zip(WIND, winds, strict=True)}
    variables |= {f"{name}_background": (DIMENSION, np.zeros(len(lat))) for name in WIND}
    return xr.Dataset(variables, {"lat": (DIMENSION, lat), "lon": (DIMENSION, lon)})
