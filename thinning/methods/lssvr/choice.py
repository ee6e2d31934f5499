"""Which fit the settings ask for: one that meets a count, or one that holds a tolerance."""

import xarray as xr

from thinning.methods.lssvr import planning, tolerance
from thinning.points.points import Points
from thinning.result.selection import Prepared
from thinning.settings import Settings
from thinning.tessellation.survey import survey


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Prepared:
    surveyed = survey(points, observations, settings)
    if settings.tolerance:
        return tolerance.prepare(surveyed, settings)
    return planning.prepare(surveyed, observations, settings)
