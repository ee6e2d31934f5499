"""How much each point's value counts in a fit, and its appeal: a factor on the gain of keeping it."""

from typing import NamedTuple

import numpy as np

from thinning.methods.lssvr.jobs import Job, Tuning
from thinning.points.overlaps import outranked
from thinning.points.points import Points
from thinning.tessellation.batches import Batch
from thinning.tessellation.scale import quantile
from thinning.tessellation.survey import Survey

_HEAVIEST_FOR_APPEAL = 16.0  # more weight adds no appeal, or a few rows that claim tiny errors would take every place
_WIDEST_EQUAL_ERRORS = 5.0  # errors that are mostly bias weigh alike up to this ratio; more would let poor rows in
_PRIORITY_BONUS = 0.15  # the best priority wins against a gain that is this much larger; more costs accuracy
# An assimilation has a background check of its own, and may reject a large departure after all. Less appeal moves a
# point from the top of such an error to its flank, where it is safe; the core of a cyclone gains enough to win anyway.
_LARGE_DEPARTURE_APPEAL = 0.5
_IGNORED = 1e-6  # the weight of a value that must not count; at zero, a cell could have no weight at all
# Raw values are chosen blind to their noise only where that matters, since it halves the data that guide the choice:
_NOISY_SHARE = 0.25  # with no stated error, if the noise is this share of the variance within half a spacing;
_ABOUT_EQUAL = (0.5, 3.0)  # with one, if its ratio to the noise is in this range


class Guidance(NamedTuple):
    """For each fitted point, the weight of its value and its appeal. None if all are alike."""

    weights: np.ndarray | None
    appeal: np.ndarray | None

    def job(self, batch: Batch, tuning: Tuning, anomalies: np.ndarray) -> Job:
        """The job for a batch, whose entries have these anomalies."""
        weights, appeal = (
            np.empty(0, np.float32) if numbers is None else numbers.take(batch.points).astype(np.float32, copy=False)
            for numbers in self
        )
        return Job(batch, tuning, weights, appeal, anomalies)


def guide(survey: Survey, spacing: float) -> Guidance:
    """From the stated errors, the priorities, the bad channels, and which population gives way to which."""
    points, weights, factors = survey.points, _weights(survey), []
    if points.priority is not None:
        factors.append((1 + _PRIORITY_BONUS * points.priority) / (1 + _PRIORITY_BONUS))
    if weights is not None:
        factors.append(np.minimum(weights, _HEAVIEST_FOR_APPEAL) ** 0.25)  # an analysis takes little from a poor point
    if len(survey.large_departures):
        factors.append(np.ones(len(points), np.float32))
        factors[-1][survey.large_departures] = _LARGE_DEPARTURE_APPEAL
    if points.filled is not None:
        factors.append(1 - points.filled.mean(axis=1))
    if len(points.populations) > 1:
        factors.append(~outranked(points, max(spacing, survey.scale.step)))
    if not factors:
        return Guidance(weights, None)
    appeal = np.prod(factors, axis=0, dtype=np.float32)
    return Guidance(weights, appeal / max(appeal.max(), np.float32(_IGNORED)))


def _weights(survey: Survey) -> np.ndarray | None:
    """The inverse error variances, with 1 for a usual good point of each population.

    Errors far above the scatter between neighbours, as sea surface temperatures state, are biases that no mean
    lessens. So there a point loses weight only if its error is also far above the usual one.
    """
    points = survey.points
    if (weights := points.weights) is None:
        return None
    if len(points.populations) > 1:
        parts = [weights[points.run_of(population)] for population in points.populations]
        weights = np.concatenate([part / np.float32(quantile(part, 0.75)) for part in parts if len(part)])
    scatter, error = survey.roughness.fitted, survey.roughness.stated_error
    if not scatter < error < np.inf:
        return weights
    slack = np.float32((error / max(scatter, error / _WIDEST_EQUAL_ERRORS)) ** 2)
    return np.where(weights < 1, np.minimum(weights * slack, 1), np.maximum(weights / slack, 1))


def would_favour_noise(noise: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the points that a fit is drawn to would be noisier than the rest, or than their errors say.

    A much larger stated error covers that. With a much smaller one, what looks like noise is the field's own detail.
    """
    stated = np.isfinite(errors)
    if not stated.any():
        return bool(noise.mean() > _NOISY_SHARE)
    low, high = (ratio**2 * noise[stated].sum() for ratio in _ABOUT_EQUAL)
    return bool(low < (errors[stated] ** 2).sum() < high)


def blind_to_own_noise(points: Points, appeal: np.ndarray | None) -> Guidance:
    """Weights and appeal with which one of every two points may be kept, and the other alone guides the choice.

    A fit is drawn to points whose own noise is large, and their measured values would be worse than their errors say.
    """
    appeal = np.ones(len(points), np.float32) if appeal is None else appeal
    firsts = np.arange(0, len(points), 2)
    eligible = np.zeros(len(points), bool)
    eligible[firsts + (appeal.take(firsts + 1, mode="clip") > appeal[firsts])] = True
    weights = np.ones(len(points)) if points.weights is None else points.weights
    return Guidance(np.where(eligible, _IGNORED, weights), appeal * eligible)
