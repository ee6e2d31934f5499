"""Sets of regressors that are worth trying when the lags are not given.

The stepwise selector and a linear fit each propose some. Both judge one step ahead, where the last outputs explain
nearly everything, so they miss a long memory. Runs of lags of several lengths and slow filters are therefore always
proposed too, and the search judges all by their free runs.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from identification.data.memory import Memory, Regressors
from identification.data.records import Lags, Signals, unbroken_lengths
from identification.data.scores import correlations
from identification.narx.settings import DELAYS_PER_LAG, Settings
from identification.selection.linear import information_criterion
from identification.selection.stepwise import StepwiseSelector
from kernelcore.errors import DataError
from kernelcore.solvers.fitting import fit_trend

_SAMPLE = 1200
_SELECTION_SAMPLE = 320  # its time grows with the square
_LEAST_SAMPLES = 40
_SAMPLES_PER_REGRESSOR = 6
_FARTHEST_DELAY = 1000
_MOST_LOST = 0.6  # the share of the samples that a dead time may cost, since each stretch must start with so many
_FAR_EVIDENCE = 4.0  # times the usual price of lags, for a dead time beyond the usual reach
_MOST_SELECTED = 5
_UNEXPLAINED = 0.7  # of the output's variance
_SPAN_PER_LAG = 6.4  # the filters span this many times `max_lag`
_LONGER_SPAN = 6  # times that, for an output that is slow
_SLOW = 0.5  # its autocorrelation after half the span
_FINE_FILTERS = 16  # for all inputs together
_COARSE_FILTERS = 4  # for each input


class _Bank(NamedTuple):
    """Slow filters that span so many samples, and the lags that go with them."""

    span: float
    filters: int  # for each input
    lags: Lags


def propose_regressors(signals: Signals, settings: Settings, others: int, controlled: list[int]) -> list[Regressors]:
    """Fill in whichever lags the settings leave open.

    The last `others` inputs are the plant's other outputs. The inputs that are `controlled`, counted from 0, are set
    from the output of the same sample, so they get no lag 0.
    """
    lengths = unbroken_lengths(signals.values)
    samples = int(np.count_nonzero((lengths > 2) & signals.measured))
    if samples < _LEAST_SAMPLES:
        raise DataError(f"finding lags needs {_LEAST_SAMPLES} samples away from gaps; give the lags")
    # No lag may cost more than a fifth of the samples, and a linear fit on all lags must be well determined.
    affordable = max(2, int(np.quantile(lengths[lengths > 0], 0.2)))
    width = signals.values.shape[1]
    longest = max(2, min(settings.max_lag, affordable, samples // (_SAMPLES_PER_REGRESSOR * width)))
    inputs = width - 1 - others
    farthest = min(int(np.quantile(lengths[lengths > 0], _MOST_LOST)), _FARTHEST_DELAY)
    delays = _delays(signals, longest, max(2, min(DELAYS_PER_LAG * longest, farthest)), farthest, controlled)
    selected = _selected(signals, longest, delays)
    # A linear fit overstates the delay of a plant that answers small changes slowly, so short delays are doubted.
    dead_times = [delay - 1 if delay > longest // 2 else 0 for delay in delays]
    orders = sorted({min(order, longest) for order in (4, 6, longest)})
    proposals = [selected, _filled(selected), _linear(signals, longest, delays), _runs(2, delays, 2, longest)]
    proposals += [_runs(order, dead_times, order + 1, longest) for order in orders]
    at_once = [0] * len(delays)
    proposals += [_runs(order, at_once, order + 1, longest) for order in (orders[0], longest)]

    def completed(lags: Lags, memory: Memory | None = None) -> Regressors:
        u = [tuple(lag for lag in own if lag or index not in controlled) for index, own in enumerate(lags.u)]
        return Regressors(settings.lags(inputs, others, otherwise=Lags(lags.y, tuple(u))), memory)

    field = list(map(completed, proposals))
    if 0 < inputs <= _FINE_FILTERS // 2 and settings.u_lags is None and settings.scale:
        span = _SPAN_PER_LAG * settings.max_lag
        banks = [
            _Bank(span, _COARSE_FILTERS, _runs(orders[0], dead_times, 3, longest)),
            _Bank(span, max(_COARSE_FILTERS, _FINE_FILTERS // inputs), _runs(orders[0], at_once, 3, longest)),
        ]
        if correlations(signals.values[:, 0], signals.values[:, 0], np.array([min(int(span / 2), samples)]))[0] > _SLOW:
            filters = max(_COARSE_FILTERS, _FINE_FILTERS // (2 * inputs))
            banks.append(_Bank(_LONGER_SPAN * span, filters, _runs(1, at_once, 2, longest)))
        elif _is_rectified(signals, longest, delays):
            # Past outputs that have lost their sign would only lead a fit astray.
            banks.append(banks[1]._replace(lags=_runs(0, at_once, 3, longest)))
        for span, filters, lags in banks:
            # The stretches must be long enough for the filters to forget how they started.
            if filters < span <= np.median(lengths[lengths > 0]):
                pole = (span - filters) / (span + filters)
                field.append(completed(lags, Memory.of(signals, _span(1, inputs), pole, filters, longest)))
    usable = [own for own in dict.fromkeys(field) if own.count]
    return [own for own in usable if own.count * _SAMPLES_PER_REGRESSOR <= samples] or usable[:1]


def _span(first: int, last: int) -> tuple[int, ...]:
    return tuple(range(max(first, 0), last + 1))


def _runs(order: int, firsts: list[int], length: int, longest: int) -> Lags:
    """So many output lags, and a run of lags of each input. Only one that starts late may reach beyond `longest`."""
    ends = [first + length - 1 if first >= longest // 2 + 1 else min(first + length - 1, longest) for first in firsts]
    return Lags(_span(1, order), tuple(map(_span, firsts, ends)))


def _information(pool: Lags, signals: Signals) -> Callable[[Lags], float]:
    """The information criterion of the linear model with any of the lags in a pool, on the same rows for all."""
    pairs = pool.pairs(signals, most=_SAMPLE).one_step()
    criterion = information_criterion(pairs.x, pairs.y)
    places = {term: place for place, term in enumerate(pool.terms)}
    return lambda lags: criterion([places[term] for term in lags.terms])


def _delays(signals: Signals, longest: int, near: int, farthest: int, controlled: list[int]) -> list[int]:
    """For each input, the first of the two neighbouring lags that tell a linear model most, or 1 if none tells much.

    Lags beyond `near` need stronger evidence. They are many, and an input that repeats itself fits at each repeat.
    """
    pairs = Lags(_span(1, min(longest, 4)), ()).pairs(signals, most=_SAMPLE).one_step()
    # An unknown past counts as the input's mean, so that every delay is judged on the same rows, whatever the gaps.
    centred = np.nan_to_num(signals.values - np.nanmean(signals.values, axis=0))
    padded = np.pad(centred[:, 1:], [(0, max(near, farthest) + 1), (0, 0)])
    best = [1] * padded.shape[1]
    price = 2 * np.log(len(pairs))
    for index in range(len(best)):
        rest = [padded[pairs.rows[:, None] - [own, own + 1], other] for other, own in enumerate(best) if other != index]
        lagged = padded[pairs.rows[:, None] - np.arange(max(near, farthest) + 1), index]
        gains = _pair_gains(np.column_stack([pairs.x, *rest, np.ones(len(pairs))]), lagged, pairs.y)
        first, far = int(gains[:near].argmax()), int(gains.argmax())
        if index in controlled:  # a controller moves its input slowly, so that many lags fit almost alike
            first = 1 + int(np.argmax(gains[1:] >= gains[1 : near + 1].max() - price / 2))
        if gains[far] > 2 * gains[first] + _FAR_EVIDENCE * price and far >= near:
            best[index] = far
        elif gains[first] > price:
            best[index] = first
    return best


def _pair_gains(given: np.ndarray, columns: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Twice the log-likelihood that a linear fit on `given` gains from each two neighbouring columns."""
    basis = orth(given, 1e-10)
    floor = 1e-12 * np.einsum("ij,ij->j", columns, columns) + 1e-300
    columns = columns - basis @ (basis.T @ columns)
    target = target - basis @ (basis.T @ target)
    squares = np.einsum("ij,ij->j", columns, columns) + floor
    overlaps = np.einsum("ij,ij->j", columns[:, :-1], columns[:, 1:]) / squares[:-1]
    products = target @ columns
    second = (products[1:] - overlaps * products[:-1]) ** 2 / (squares[1:] - overlaps**2 * squares[:-1])
    explained = (products[:-1] ** 2 / squares[:-1] + second) / (target @ target + 1e-300)
    return -len(target) * np.log(np.maximum(1 - explained, 1e-10))


def _is_rectified(signals: Signals, longest: int, delays: list[int]) -> bool:
    """Whether the inputs explain little of the output in a linear way, as when only a response's size is measured."""
    pairs = _runs(0, delays, longest, longest).pairs(signals, most=_SAMPLE).one_step()
    return bool(np.var(pairs.y - pairs.x @ fit_trend(pairs.x, pairs.y).slopes) > _UNEXPLAINED * pairs.y.var())


def _selected(signals: Signals, longest: int, delays: list[int]) -> Lags:
    """The lags that the stepwise selector chooses around the delays."""
    starts = [max(0, delay - longest // 2) for delay in delays]
    pool = Lags(_span(1, longest), tuple(_span(start, start + longest) for start in starts))
    pairs = pool.pairs(signals, most=_SELECTION_SAMPLE)
    pairs = pairs[pairs.measured]
    if len(pairs) < _LEAST_SAMPLES // 2:
        return Lags((1,), tuple((delay,) for delay in delays))
    selector = StepwiseSelector(max_features=_MOST_SELECTED, leave_out=min(longest, len(pairs) // 8))
    return Lags.of(list(itertools.compress(pool.terms, selector.fit(pairs.x, pairs.y).support_)), len(delays))


def _filled(lags: Lags) -> Lags:
    """The lags with those in between, and with one more of each signal."""
    u = tuple(_span(min(own), max(own) + 1) if own else () for own in lags.u)
    return Lags(_span(1, max(lags.y, default=0) + 1), u)


def _linear(signals: Signals, longest: int, delays: list[int]) -> Lags:
    """The runs of lags that suit a linear model best."""
    shapes = itertools.product(range(1, longest + 1), range(1, longest + 1), (0, 1))
    field = dict.fromkeys(
        _runs(order, [max(delay - early, 0) for delay in delays], length + early, longest)
        for order, length, early in shapes
    )
    lengths = unbroken_lengths(signals.values)
    deepest = max(2, int(np.median(lengths[lengths > 0])), min(lags.depth for lags in field))
    usable = [lags for lags in field if lags.depth <= deepest]
    return min(usable, key=_information(Lags.union(usable), signals))
