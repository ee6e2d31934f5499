"""From the fit at the kept points to what is written there: values that their observations bear out, and errors."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.companions import ERROR
from thinning.observations import has_column
from thinning.points.points import Population, numbers
from thinning.result.selection import Selection
from thinning.tessellation.scale import MEDIAN_TO_DEVIATION
from thinning.tessellation.steps import Roughness

_FAR = 5.0  # standard deviations that a value may lie from its observation; fewer would put noise back
_ABSURD = 4.0  # times as far, from which the fit has failed there, and the observation itself is written


def hold_near_observations(
    chosen: Selection, noise_deviations: dict[Population, np.ndarray], roughness: Roughness
) -> None:
    """Pull a value back towards its own observation wherever the fit is far from it, as it can be beside a jump.

    The value goes out under that observation's position, time and quality, so it must not contradict it.
    Far is measured by the noise of each variable, or by the usual misfit at the kept points if that is larger.
    `chosen` is changed in place.
    """
    points = chosen.points
    observed = points.full_values.take(chosen.kept, axis=0)
    misfits = chosen.values - observed
    sizes = np.fmax(np.abs(misfits.T, order="C"), 0)  # 0 in a bad channel
    errors = np.ones(len(observed)) if points.weights is None else points.weights[chosen.kept] ** -0.5
    # What a rough background adds to the departures is no noise of the observations.
    own_share = roughness.observed / roughness.fitted if 0 < roughness.observed < roughness.fitted else 1.0
    limits = np.empty(sizes.shape)
    for population, noise in noise_deviations.items():
        run = points.run_of(population)
        own = slice(*np.searchsorted(chosen.kept, [run.start, run.stop]))
        if own.stop > own.start:
            usual = MEDIAN_TO_DEVIATION * _medians(sizes[:, own] / errors[own], chosen.misfits.counts[own])
            far = _FAR * np.maximum(noise, usual) * (own_share if population.has_background else 1)
            limits[:, own] = far[:, None] * errors[own]
    variables, far_off = np.nonzero(sizes > limits)
    misfit, limit = misfits[far_off, variables], limits[variables, far_off]
    allowed = np.where(np.abs(misfit) > _ABSURD * limit, 0, np.copysign(limit, misfit))
    chosen.values[far_off, variables] = observed[far_off, variables] + allowed


def keep_on_bounds(chosen: Selection) -> None:
    """Write as measured each value that sits on a bound, so that open water gets no ice and a dry place no rain.

    A bound is a variable's lowest or highest value, if that is zero or several points have it. `chosen` is changed.
    """
    for values, line in zip(chosen.values.T, chosen.points.full_values.T, strict=True):
        measured = line.take(chosen.kept)
        for extreme in (line.min(), line.max()):
            are_on_it = (measured == extreme) & ~np.isnan(values)
            if are_on_it.any() and (extreme == 0 or np.count_nonzero(line == extreme) > 1):
                values[are_on_it] = extreme


def recount_misfits(chosen: Selection, fitted: np.ndarray) -> None:
    """Bring the misfits up to date where the value to be written is no longer the one that was `fitted`."""
    points, kept = chosen.points, chosen.kept
    observed = points.full_values.take(kept, axis=0)
    rows = counts[kept] if len(counts := points.row_counts()) else np.ones(len(kept))
    change = np.nan_to_num((chosen.values - observed) ** 2 - (fitted - observed) ** 2) * rows[:, None]
    np.maximum(chosen.misfits.squares + change, 0, out=chosen.misfits.squares)


def _medians(sizes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Of each row of `sizes`, over the observations: the kept points crowd wherever the fit does badly."""
    order = np.argsort(sizes)
    rows_so_far, variables = counts.take(order).cumsum(axis=1), np.arange(len(order))
    return sizes[variables, order[variables, (2 * rows_so_far >= rows_so_far[:, -1:]).argmax(axis=1)]]


class Influence(NamedTuple):
    """How noise reaches the fit at each kept point."""

    variance: np.ndarray  # of the fit, over the error variance of the point's own observation
    own: np.ndarray  # the weight of that observation in the fitted value


def variance_shares(chosen: Selection, observations: xr.Dataset, influence: Influence) -> np.ndarray:
    """The squared error of each kept value over that of its observation, were all errors independent.

    It is the noise that reaches the value, plus what the few kernels miss of the field. The latter is one number for
    the granule: the mean squared misfit in units of the error variance, corrected for the noise that the fit absorbed,
    less 1 (Stein's estimate). It is made twice, from the kept points and from all. Both tend to be too high, so the
    smaller counts. The result is (kept, variable).
    """
    points = chosen.points
    misfits = chosen.values - points.full_values.take(chosen.kept, axis=0)
    shares = np.repeat(influence.variance[:, None], len(points.names), axis=1)
    for q, name in enumerate(points.names):
        if has_column(observations, ERROR.of(name)):
            errors = numbers(observations, ERROR.of(name))[points.rows[chosen.kept]]
            known = np.flatnonzero((errors > 0) & np.isfinite(misfits[:, q]) & (chosen.misfits.compared[:, q] > 0))
            if len(known):
                variance = influence.variance[known].mean()
                at_kept = np.mean((misfits[known, q] / errors[known]) ** 2 + 2 * influence.own[known]) - variance
                squares, rows = chosen.misfits.squares[known, q], chosen.misfits.compared[known, q]
                everywhere = (squares / errors[known] ** 2).sum() / rows.sum() + variance
                shares[:, q] += max(0, min(at_kept, everywhere) - 1)
    return shares
