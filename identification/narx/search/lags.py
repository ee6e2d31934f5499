"""Sets of regressors that are worth trying when the lags are not given.

The stepwise selector and a linear fit each propose some. Both judge one step ahead, where the last outputs explain
nearly everything, so they miss a long memory. Runs of lags of several lengths and slow filters are therefore always
proposed too, and the search judges all by their free runs.
"""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from identification.data.memory import Memory, Regressors
from identification.data.records import Lags, Signals, unbroken_lengths
from identification.data.scores import correlations
from identification.narx.settings import Settings
from identification.selection.linear import information_criterion
from identification.selection.stepwise import StepwiseSelector
from kernelcore.errors import DataError

_SAMPLE = 1200
_SELECTION_SAMPLE = 320  # its time grows with the square
_LEAST_SAMPLES = 40
_SAMPLES_PER_REGRESSOR = 6
_DELAYS_PER_LAG = 5
_MOST_SELECTED = 5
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


def propose_regressors(signals: Signals, settings: Settings, others: int) -> list[Regressors]:
    """Fill in whichever lags the settings leave open. The last `others` inputs are the plant's other outputs."""
    lengths = unbroken_lengths(signals.values)
    samples = int(np.count_nonzero((lengths > 2) & signals.measured))
    if samples < _LEAST_SAMPLES:
        raise DataError(f"finding lags needs {_LEAST_SAMPLES} samples away from gaps; give the lags")
    # No lag may cost more than a fifth of the samples, and a linear fit on all lags must be well determined.
    affordable = max(2, int(np.quantile(lengths[lengths > 0], 0.2)))
    width = signals.values.shape[1]
    longest = max(2, min(settings.max_lag, affordable, samples // (_SAMPLES_PER_REGRESSOR * width)))
    inputs = width - 1 - others
    delays = _delays(signals, longest, min(_DELAYS_PER_LAG * longest, affordable))
    selected = _selected(signals, longest, delays)
    # A linear fit overstates the delay of a plant that answers small changes slowly, so short delays are doubted.
    dead_times = [delay - 1 if delay > longest // 2 else 0 for delay in delays]
    orders = sorted({min(order, longest) for order in (4, 6, longest)})
    proposals = [selected, _filled(selected), _linear(signals, longest, delays), _runs(2, delays, 2, longest)]
    proposals += [_runs(order, dead_times, order + 1, longest) for order in orders]
    at_once = [0] * len(delays)
    proposals += [_runs(order, at_once, order + 1, longest) for order in (orders[0], longest)]

    def completed(lags: Lags, memory: Memory | None = None) -> Regressors:
        return Regressors(settings.lags(inputs, others, otherwise=lags), memory)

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


def _delays(signals: Signals, longest: int, farthest: int) -> list[int]:
    """For each input, the first of the two neighbouring lags that tell a linear model most, or 1 if none tells much."""
    own = _span(1, min(longest, 4))
    best: list[tuple[int, ...]] = [(1, 2)] * (signals.values.shape[1] - 1)
    for index in range(len(best)):

        def with_lags(lags: tuple[int, ...], index: int = index) -> Lags:
            return Lags(own, (*best[:index], lags, *best[index + 1 :]))

        information = _information(with_lags(_span(0, farthest)), signals)
        found = min((with_lags(_span(first, first + 1)) for first in range(farthest)), key=information)
        best[index] = found.u[index] if information(found) < information(with_lags(())) else (1, 2)
    return [first for first, _ in best]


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
