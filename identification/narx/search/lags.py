"""Find the lags of a NARX model.

The order methods, the stepwise selector and a linear fit each propose some. All of them judge one step ahead, so a
few quick models then judge each proposal by its free run.
"""

import functools
import itertools
from dataclasses import replace

import numpy as np

from identification.data.records import Lags, Pairs, unbroken_lengths
from identification.narx.functions.limits import Limits
from identification.narx.search.candidates import quick_candidates
from identification.narx.search.choice import cross_validate
from identification.narx.settings import Settings
from identification.selection.order import determine_order
from identification.selection.stepwise import StepwiseSelector
from kernelcore.errors import DataError
from kernelcore.solvers.fitting import fit_trend

_SAMPLE = 1200
_LEAST_SAMPLES = 40
_DELAYS_PER_LAG = 5
_MOST_SELECTED = 6
_PRICE = 0.01  # of a regressor, as a share of the error


def find_lags(signals: np.ndarray, settings: Settings, limits: Limits) -> Lags:
    """Whichever of the output's and the inputs' lags the settings leave open."""
    lengths = unbroken_lengths(signals)
    if np.count_nonzero(lengths > 2) < _LEAST_SAMPLES:
        raise DataError(f"finding lags needs {_LEAST_SAMPLES} samples away from gaps; give the lags")
    # No lag may cost more than a fifth of the samples, and a linear fit on all lags must be well determined.
    affordable = max(2, int(np.quantile(lengths[lengths > 0], 0.2)))
    longest = max(2, min(settings.max_lag, affordable, np.count_nonzero(lengths) // (6 * signals.shape[1])))
    delays = _delays(signals, longest, min(_DELAYS_PER_LAG * longest, affordable))
    proposals = [_selected(signals, longest, delays)]
    proposals += [_filled(proposals[0]), _linear(signals, longest, delays), *_by_order(signals, longest, delays)]
    proposals = [settings.lags(len(delays), otherwise=lags) for lags in proposals]
    depth = max(lags.depth for lags in proposals)

    @functools.cache
    def cost(lags: Lags) -> float:
        pairs = replace(_sample(lags, signals, depth), horizon=settings.horizon)
        if not lags.terms or len(pairs) < settings.folds + 2 * len(lags.terms):
            return np.inf
        trials = cross_validate(quick_candidates(pairs), pairs, Settings(folds=settings.folds), limits)
        least = min((trial.error for trial in trials.values()), default=1e100)
        return (least + 1e-6 * pairs.y.std()) * (1 + _PRICE * len(lags.terms))

    best = min(proposals, key=cost)
    for dropped in range(len(delays)) if settings.u_lags is None and len(delays) > 1 else ():
        best = min(best, replace(best, u=(*best.u[:dropped], (), *best.u[dropped + 1 :])), key=cost)
    return best


def _span(first: int, last: int) -> tuple[int, ...]:
    return tuple(range(max(first, 0), last + 1))


def _sample(lags: Lags, signals: np.ndarray, depth: int = 0) -> Pairs:
    return lags.pairs(signals, depth, most=_SAMPLE)


def _information(lags: Lags, signals: np.ndarray, depth: int) -> float:
    """The Bayesian information criterion of the linear model."""
    pairs = _sample(lags, signals, depth)
    fit = fit_trend(pairs.x, pairs.y)
    variance = np.var(pairs.y - pairs.x @ fit.slopes) + 1e-20 * pairs.y.var() + 1e-300
    return len(pairs) * np.log(variance) + len(lags.terms) * np.log(len(pairs))


def _delays(signals: np.ndarray, longest: int, farthest: int) -> list[int]:
    """For each input, where the window of two lags starts that tells a linear model most, or 1 if none tells much."""
    windows: list[tuple[int, ...]] = [(1, 2)] * (signals.shape[1] - 1)
    for index in range(len(windows)):

        def information(window: tuple[int, ...], index: int = index) -> float:
            u = (*windows[:index], window, *windows[index + 1 :])
            return _information(Lags(_span(1, min(longest, 4)), u), signals, farthest)

        best = min((_span(first, first + 1) for first in range(farthest)), key=information)
        windows[index] = best if information(best) < information(()) else (1, 2)
    return [first for first, _ in windows]


def _selected(signals: np.ndarray, longest: int, delays: list[int]) -> Lags:
    starts = [max(0, delay - longest // 2) for delay in delays]
    pool = Lags(_span(1, longest), tuple(_span(start, start + longest) for start in starts))
    pairs = _sample(pool, signals)
    if len(pairs) < _LEAST_SAMPLES // 2:
        return Lags((1,), tuple((delay,) for delay in delays))
    leave_out = min(longest, len(pairs) // 8)
    selector = StepwiseSelector(max_features=_MOST_SELECTED, leave_out=leave_out)
    return Lags.of(list(itertools.compress(pool.terms, selector.fit(pairs.x, pairs.y).support_)), len(delays))


def _filled(lags: Lags) -> Lags:
    """With the lags in between, and one more of each signal."""
    u = tuple(_span(min(own), max(own) + 1) if own else () for own in lags.u)
    return Lags(_span(1, max(lags.y, default=0) + 1), u)


def _windows(order: int, length: int, delays: list[int], early: int = 0) -> Lags:
    return Lags(_span(1, order), tuple(_span(delay - early, delay + length - 1) for delay in delays))


def _linear(signals: np.ndarray, longest: int, delays: list[int]) -> Lags:
    shapes = itertools.product(range(1, longest + 1), range(1, longest + 1), (0, 1))
    field = dict.fromkeys(_windows(order, length, delays, early) for order, length, early in shapes)
    lengths = unbroken_lengths(signals)
    depth = min(max(lags.depth for lags in field), max(2, int(np.median(lengths[lengths > 0]))))
    return min((lags for lags in field if lags.depth <= depth), key=lambda lags: _information(lags, signals, depth))


def _by_order(signals: np.ndarray, longest: int, delays: list[int]) -> list[Lags]:
    """Windows of the orders that the two methods find, and of the low orders that most plants have."""
    aligned = signals.copy()
    for column, delay in enumerate(delays, start=1):
        if (shift := delay - 1) > 0:
            aligned[:shift, column], aligned[shift:, column] = np.nan, signals[:-shift, column]
    orders = {2, 3, 4}
    if np.count_nonzero(unbroken_lengths(aligned) > longest) >= 2 * longest + 10:
        found = determine_order(aligned[:, 1:], aligned[:, 0], min(longest, 6), leave_out=longest)
        orders |= {found.lipschitz, found.false_neighbours}
    # A linear fit overstates the delay of a plant that answers small changes slowly.
    starts = [(delays, 0), (delays, 1), ([min(delay, 1) for delay in delays], 0)]
    return [_windows(order, order, *start) for order in sorted(orders) if order <= longest for start in starts]
