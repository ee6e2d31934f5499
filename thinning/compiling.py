"""Get compilation out of the way, before a deadline starts or so that the user can be told."""

import functools

import numpy as np
import xarray as xr

from kernelcore.jit.cache import is_cached
from thinning.companions import BACKGROUND, MEMBER, MEMBERS
from thinning.methods.scenes.spreading import fill_holes
from thinning.observations import DIMENSION, WIND
from thinning.points.gathering import gather
from thinning.points.neighbours import build_index
from thinning.points.spacing import enforce_spacing, settle
from thinning.result.field import evaluate_cells
from thinning.settings import Settings
from thinning.stages import thin
from thinning.tessellation.pixels import pool_pixels

_SIDE = 72  # of the made-up granule, which is then large enough to take the paths of a large one


def is_compiled() -> bool:
    """Whether a thinning has been compiled here before, so that the next one will start quickly.

    >>> warm_up()
    >>> is_compiled()
    True
    """
    return is_cached(evaluate_cells) or is_cached(fill_holes)  # radiances need only the second


def warm_up(settings: Settings | None = None, *, rare_paths: bool = True) -> None:
    """Compile, or load from disk, all that the method of these settings can need, whatever the data.

    Without `rare_paths`, only what every granule needs; the rest is then loaded if it is used.

    >>> warm_up(Settings(method="superob"))
    """
    settings = settings or Settings()
    settings = Settings(method=settings.method, tolerance=1.0 if settings.tolerance else None, background=True)
    (_warm_up if rare_paths else _warm_up_common_paths)(settings)


@functools.cache
def _warm_up_common_paths(settings: Settings) -> None:
    thin(_eddies()[[WIND[0], BACKGROUND.of(WIND[0])]].isel({DIMENSION: slice(1500)}), settings)


@functools.cache
def _warm_up(settings: Settings) -> None:
    observations = _eddies()
    enforce_spacing(thin(observations, settings), 1.0, settings)
    if settings.traits.has_model:  # an even granule may leave no gap to fill
        points = gather(observations, settings)
        settle(build_index(points.places, len(points)), points.max_lag, np.arange(1), None, spacing=1.0, gap=1000.0)
    if settings.is_forecast_aware:
        thin(observations, settings, background=False, resolution=100.0)
        thin(observations.rename({WIND[0]: "radiance"}), settings, outliers="below")
        thin(pool_pixels(observations, 100.0, settings), settings, keep=0.01)
        members = {MEMBERS.of(name): observations[name] * xr.DataArray(np.arange(8.0), dims=MEMBER) for name in WIND}
        thin(observations.assign(members), settings, model_grid=100.0)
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
    variables |= {BACKGROUND.of(name): (DIMENSION, np.zeros(len(lat))) for name in WIND}
    return xr.Dataset(variables, {"lat": (DIMENSION, lat), "lon": (DIMENSION, lon)})
