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


def hold_near_observations(chosen: Selection, noises: dict[Population, np.ndarray], roughness: Roughness) -> None:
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
    for population, noise in noises.items():
        run = points.run_of(population)
        own = slice(*np.searchsorted(chosen.kept, [run.start, run.stop]))
        if own.stop > own.start:
            usual = MEDIAN_TO_DEVIATION * _medians(sizes[:, own] / errors[own], chosen.misfits.counts[own])
            far = _FAR * np.maximum(noise, usual) * (own_share if population.has_background else 1)
            limits[:, own] = far[:, None] * errors[own]
    variables, far_off = np.nonzero(sizes > limits)
    misfit, limit, kept = misfits[far_off, variables], limits[variables, far_off], chosen.kept[far_off]
    allowed = np.where(np.abs(misfit) > _ABSURD * limit, 0, np.copysign(limit, misfit))
    chosen.values[far_off, variables] = observed[far_off, variables] + allowed
    rows = 1 + np.searchsorted(points.repeats.points, kept, "right") - np.searchsorted(points.repeats.points, kept)
    squares = chosen.misfits.squares
    squares[far_off, variables] = np.maximum(squares[far_off, variables] - (misfit**2 - allowed**2) * rows, 0)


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

    To the variance comes what the few kernels miss of the field. Stein's estimate gives that for the whole granule.
    Made from the kept points, it is too high where noise drew the choice to them; made from all points, where the fit
    stays close to the kept ones. So the lesser counts. The result is (kept, variable).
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
