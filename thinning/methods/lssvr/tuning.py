"""From what was learnt of a population to how its cells are fitted."""

import numpy as np

from thinning.methods.lssvr.budget import Budget
from thinning.methods.lssvr.smoothing import Smoothing
from thinning.methods.lssvr.tasks import Tuning
from thinning.points.points import Population
from thinning.settings import Settings
from thinning.tessellation.kernels import Shape
from thinning.tessellation.survey import Survey

_BIAS_FROM = 0.7  # the kernel's length, in mean spacings, from which each cell has a constant of its own
_MOST_EXCESS = 2.0  # of the stated error variance over that of the noise
_UNRELATED_FROM = 4.0  # from this excess on, the error is a bias or was inflated on purpose
_SHARED_FROM = 1.3  # the excess from which neighbours are taken to share errors
_APART_IN_SPACINGS, _APART_IN_STEPS = 0.55, 2.5  # how far apart their points are then kept, whichever is less
_LOYAL_BELOW, _MOST_LOYALTY = 0.1, 10.0  # a share kept, and a weight
_LOYAL_NOISE = 0.6  # the most for loyalty times the variance of the noise, in scaled values
_EVERY_POINT_FROM = 0.15  # the share kept from which a round must try every point, not one of each pair
_FEW_SHARE, _FEW_POINTS = 0.075, 10_000


def is_thorough(survey: Survey, budget: Budget) -> bool:
    """Whether so few points are kept that their places are worth twice the time, for a gain of about 2%."""
    return budget.share < _FEW_SHARE and budget.count < _FEW_POINTS


def tune(
    survey: Survey,
    budget: Budget,
    settings: Settings,
    population: Population,
    shape: Shape,
    smoothing: Smoothing,
    stated_errors: np.ndarray,
    share: float,
) -> Tuning:
    """`stated_errors` are in scaled values, and `share` is that of the fitted points which will be kept."""
    # What a stated error has beyond the noise between neighbours, they have in common. It looks like signal, so the
    # fit must smooth more than the data alone suggest, and points that are very close tell an analysis nothing new.
    excess = 1.0
    if (stated := np.isfinite(stated_errors) & (smoothing.noise > 0)).any():
        ratio = float(np.mean(stated_errors[stated] ** 2 / smoothing.noise[stated]))
        excess = min(max(ratio, 1.0), _MOST_EXCESS) if ratio < _UNRELATED_FROM else 1.0
    spacing = budget.spacing
    if excess >= _SHARED_FROM and not population.has_background and settings.min_spacing is None:
        spacing = max(spacing, min(_APART_IN_SPACINGS * budget.mean_spacing, _APART_IN_STEPS * survey.scale.step))
    spacing *= 1.0001
    # A few points cannot carry a whole field, and what their fit misses an analysis would take for its forecast's
    # error. So the fewer are kept of a full field, the closer each value stays to its own observation, unless
    # that is mostly noise.
    keep = budget.share
    loyalty = min((_LOYAL_BELOW / keep) ** 2, _MOST_LOYALTY, _LOYAL_NOISE / max(smoothing.noise.mean(), 1e-9))
    loyalty = 1.0 if population.has_background else max(float(round(loyalty)), 1.0)
    # An analysis gets no constant for each cell, only the kept points. With a short kernel, the fit must not either.
    is_long = shape.length >= _BIAS_FROM * budget.mean_spacing
    return Tuning(
        shape=shape,
        penalty=smoothing.penalty * excess**3,
        noise=float(smoothing.noise.mean()) * excess**3,
        has_bias=not population.has_background or (is_long and not shape.rotation),
        too_similar=float(shape.along(spacing)) if spacing else np.inf,
        offer_stride=2 if share < _EVERY_POINT_FROM else 1,
        exchange_stride=2 if share < _EVERY_POINT_FROM and not is_thorough(survey, budget) else 1,
        loyalty=loyalty,
    )
