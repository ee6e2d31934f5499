"""From what was learnt of a population to how its cells are fitted."""

import numpy as np

from kernelcore.kernels.two_scales import TwoScales
from thinning.methods.lssvr.budget import Budget
from thinning.methods.lssvr.jobs import Tuning
from thinning.methods.lssvr.smoothing import Smoothing
from thinning.points.points import Population
from thinning.settings import Settings

# For departures without rotation, each cell has a constant term if the kernel is this many mean spacings or longer. A
# constant helps the fit, but an analysis gets only the kept points, and with a short kernel those would miss it.
_BIAS_FROM = 0.7
_TRY_HALF_BELOW = 0.15  # the share kept; trying half the points saves a fifth of the time, but leaves less choice

# For the resolved part. Its penalty only stops overshooting; more would shrink what the analysis shrinks again.
_RESOLVED_PENALTY = 0.25  # for a pool of one point
# Rotation shortens a kernel's reach to the sides, so such a kernel is at least as long as the lesser of these. A longer
# one suits an ensemble filter, and a shorter one 3D-Var.
_SHORTEST_IN_SPACINGS, _SHORTEST_IN_GRID_STEPS = 0.55, 2.0

# The excess is the stated error variance over that of the noise. Neighbours share it, so it looks like signal.
_MOST_EXCESS = 2.0  # more would smooth real detail away
_EXCESS_POWER = 3  # the penalty grows with it; shared errors do not average out, so it must be well above 1
_INFLATED_FROM = 4.0  # a larger excess is a bias, or was inflated on purpose, and counts as none
_SPREAD_FROM = 1.3  # from this excess on, close points repeat each other's error, and are kept farther apart:
_APART_IN_SPACINGS, _APART_IN_STEPS = 0.55, 2.5  # by the lesser of these; more would leave fronts too few points

# Below this share kept, a kept point's own value is weighted up in a full field's last fit. That keeps more noise, but
# an analysis would otherwise take the detail that so few points miss for an error of its forecast.
_WEIGHT_UP_BELOW = 0.1
_MOST_KEPT_WEIGHT = 10.0
_MOST_HELD_NOISE = 0.6  # the weight times the noise's share of the variance; beyond it, mostly noise would be held


def tune(
    budget: Budget,
    settings: Settings,
    population: Population,
    kernel: TwoScales,
    smoothing: Smoothing,
    stated_errors: np.ndarray,
    step: float,
    share: float,
) -> Tuning:
    """`stated_errors` are in scaled values, `step` is the grid step, and `share` of the fitted points will be kept."""
    excess, spacing = _error_excess(stated_errors, smoothing.noise_variances), budget.spacing
    is_full_field = not population.has_background
    if is_full_field and excess >= _SPREAD_FROM and settings.min_spacing is None:
        spacing = max(spacing, min(_APART_IN_SPACINGS * budget.mean_spacing, _APART_IN_STEPS * step))
    is_long = kernel.length >= _BIAS_FROM * budget.mean_spacing
    return Tuning(
        kernel=kernel,
        penalty=smoothing.penalty * excess**_EXCESS_POWER,
        has_bias=is_full_field or (is_long and not kernel.rotation),
        too_similar=_similarity(kernel, spacing),
        tries_half=share < _TRY_HALF_BELOW,
        kept_weight=_kept_weight(budget.share, float(smoothing.noise_variances.mean())) if is_full_field else 1.0,
    )


def tune_for_resolved(
    budget: Budget, population: Population, kernel: TwoScales, model_grid: float, pool_size: float
) -> Tuning:
    """For pools whose values are the resolved part already, and so have no noise left to smooth."""
    if kernel.rotation:
        shortest = min(_SHORTEST_IN_SPACINGS * budget.mean_spacing, _SHORTEST_IN_GRID_STEPS * model_grid)
        kernel = kernel._replace(length=max(kernel.length, shortest))
    return Tuning(
        kernel=kernel,
        penalty=_RESOLVED_PENALTY / pool_size,
        has_bias=not population.has_background,
        too_similar=_similarity(kernel, budget.spacing),
        tries_half=False,
        kept_weight=1.0,
    )


def _similarity(kernel: TwoScales, spacing: float) -> float:
    return float(kernel.correlation(1.0001 * spacing)) if spacing else np.inf  # with room for rounding


def _error_excess(stated_errors: np.ndarray, noise: np.ndarray) -> float:
    are_known = np.isfinite(stated_errors) & (noise > 0)
    ratio = float(np.mean(stated_errors[are_known] ** 2 / noise[are_known])) if are_known.any() else 1.0
    return min(max(ratio, 1.0), _MOST_EXCESS) if ratio < _INFLATED_FROM else 1.0


def _kept_weight(share: float, noise: float) -> float:
    weight = min((_WEIGHT_UP_BELOW / share) ** 2, _MOST_KEPT_WEIGHT, _MOST_HELD_NOISE / max(noise, 1e-9))
    return max(float(round(weight)), 1.0)
