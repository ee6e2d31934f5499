"""Which fit the settings ask for: one that meets a count, or one that holds a tolerance."""

import xarray as xr

from thinning.methods.lssvr import rounds, tolerance
from thinning.points.points import Points
from thinning.result.selection import Prepared
from thinning.settings import Settings
from thinning.tessellation.survey import survey


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Prepared:
    fit = tolerance.prepare if settings.tolerance else rounds.prepare
    return fit(survey(points, observations, settings), settings)
