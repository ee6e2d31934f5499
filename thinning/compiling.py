"""Get compilation out of the way, before a deadline starts or so that the user can be told."""

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import is_cached
from thinning.observations import DIMENSION
from thinning.points.spacing import enforce_spacing
from thinning.result.field import evaluate_cells
from thinning.settings import Settings
from thinning.stages import thin


def is_compiled() -> bool:
    """Whether a thinning has been compiled here before, so that the next one will start quickly."""
    return is_cached(evaluate_cells)


def warm_up(settings: Settings | None = None) -> None:
    """Compile, or load from disk, all that these settings need."""
    lat, lon = np.mgrid[0:3:0.25, 0:3:0.25].reshape(2, -1)
    values = np.sin(lat) * np.cos(lon)
    observations = xr.Dataset({"value": (DIMENSION, values)}, {"lat": (DIMENSION, lat), "lon": (DIMENSION, lon)})
    settings = (settings or Settings()).replacing(background=False)
    enforce_spacing(thin(observations, settings), 1.0, settings)
