"""Whether a record was logged under feedback: with a controller that sets an input from the output.

A signal's *surprise* is the part of it that the past of all signals does not predict. In an open loop the inputs know
nothing of the output's surprises. Under feedback they answer them, in the same sample or a little later.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.special import chdtri

from identification.data.records import Lags, Signals, unbroken_lengths

_MOST_ROWS = 10_000
_LEAST_ROWS = 50
_ROWS_PER_REGRESSOR = 8
_OUTPUT_LAGS = 10
_INPUT_LAGS = 30
_LATEST_ANSWER = 5  # samples
_FALSE_ALARMS = 1e-4
_LEAST_ANSWER = 0.05  # the share of an input's surprise that must answer those of the output
_ALL = 0.97  # a share that leaves next to nothing
_MOST = 0.8
_LEAST_FOLLOWED = 1e-6  # of an input's variance
_EXACT = 1e-10  # a share of a signal's variance that is below the resolution of sensors
_RESPONSE = 100  # samples


class Loop(NamedTuple):
    """What a record says of feedback from its output to one input."""

    is_closed: bool = False
    acts_at_once: bool = False  # it is closed, and it is the controller that ties the two signals of one sample
    is_controller_alone: bool = False  # it is closed, and hardly anything else moves the input
    is_doubtful: bool = False  # the signals are tied as by a controller, but a plant could tie them so too


def find_loops(signals: Signals, inputs: int, *, known: bool = False) -> list[Loop]:
    """Examine each of the first so many inputs. If feedback is `known` to be there, only its kind is in question."""
    past = _Past.of(signals)
    if past is None:
        return [Loop(known, known)] * inputs
    return [past.loop(column, known) for column in range(1, inputs + 1)]


def looks_unstable(signals: Signals) -> bool:
    """Whether a linear fit one step ahead has a pole outside the unit circle."""
    past = _Past.of(signals)
    return past is not None and bool(np.abs(np.roots(past.plant(1)[1])).max() > 1)


class _Past:
    """A linear prediction of each signal from the past of all. The output is signal 0."""

    def __init__(self, lags: Lags, x: np.ndarray, present: np.ndarray) -> None:
        self._lags = lags
        self._x = x - x.mean(axis=0)
        self._present = present - present.mean(axis=0)
        self._slopes = np.linalg.lstsq(self._x, self._present, rcond=1e-10)[0]
        self._surprises = self._present - self._x @ self._slopes

    @classmethod
    def of(cls, signals: Signals) -> "_Past | None":
        """With as many lags as the unbroken stretches allow. None if they are too few."""
        values = np.where(signals.measured[:, None], signals.values, np.nan)
        others = values.shape[1] - 1
        lengths = unbroken_lengths(values)
        for depth in range(_INPUT_LAGS, 1, -1) if others else ():
            own = min(depth, _OUTPUT_LAGS)
            if np.count_nonzero(lengths > depth) >= max(_LEAST_ROWS, _ROWS_PER_REGRESSOR * (own + others * depth)):
                lags = Lags(tuple(range(1, own + 1)), (tuple(range(1, depth + 1)),) * others)
                pairs = lags.pairs(Signals(values, signals.measured), most=_MOST_ROWS)
                return cls(lags, pairs.x, values[pairs.rows])
        return None

    def loop(self, column: int, known: bool) -> Loop:
        of_output, of_input = self._surprises[:, 0], self._surprises[:, column]
        variances = self._present[:, [0, column]].var(axis=0)
        if of_output.var() <= _EXACT * variances[0] or not variances[1]:  # nothing is there to be fed back
            return Loop(known, known)
        if of_input.var() <= _EXACT * variances[1]:
            is_set = self._follows_output(column)
            return Loop(is_set or known, is_set or known, is_controller_alone=is_set)
        together = float(of_output @ of_input)
        slope = together / (of_input @ of_input)
        tie = slope * together / (of_output @ of_output)  # the share of each surprise that the other one explains
        # A controller answers every surprise, small or large, so the test is on their ranks.
        ranked = np.corrcoef(np.argsort(of_output).argsort(), np.argsort(of_input).argsort())[0, 1]
        chance = chdtri(1, _FALSE_ALARMS) / len(of_output)
        # It pushes against a surprise, while a plant's first response mostly has the sign of its later one.
        opposes = ranked**2 > max(chance, _LEAST_ANSWER) and ranked * self._step_response(column) < 0
        is_inexact = tie < 1 - _EXACT  # or else all that is left to test is rounding errors
        later = self._later_answer(column) if is_inexact else 0.0
        if known or later or (opposes and is_inexact and _comes_first(of_output, of_input)):
            return Loop(
                is_closed=True,
                acts_at_once=known or opposes or tie < chance or tie > _ALL,
                is_controller_alone=tie + (1 - tie) * later > _ALL,
            )
        # The inverse of a controller looks like a plant whose whole response comes within the sample.
        is_sudden = tie > _MOST and slope**2 * variances[1] > 0.5 * variances[0]
        is_inverse = opposes and slope * self._step_response(column, slope) < 0
        return Loop(is_doubtful=(is_sudden or is_inverse) and not _comes_first(of_input, of_output))

    def _follows_output(self, column: int) -> bool:
        """Whether an input is exactly predictable, but only with the help of the output."""
        target = self._present[:, column]
        inputs = self._x[:, len(self._lags.y) :]
        rest = target - inputs @ np.linalg.lstsq(inputs, target, rcond=1e-10)[0]
        return bool(rest.var() > _LEAST_FOLLOWED * target.var())

    def _later_answer(self, column: int) -> float:
        """The share of what the inputs' past leaves of an input that the output's last surprises explain, or 0."""
        target = self._present[_LATEST_ANSWER:, column]
        inputs = self._x[_LATEST_ANSWER:, len(self._lags.y) :]
        # The input's own surprises come first, since a plant that answers at once passes them on to the output's.
        earlier = [sliding_window_view(self._surprises[:-1, own], _LATEST_ANSWER) for own in (column, 0)]
        # In the last column of the triangular factor, each row holds what one more regressor explains.
        factor = np.asarray(np.linalg.qr(np.column_stack([inputs, *earlier, target]), mode="r"))
        parts = factor[-_LATEST_ANSWER - 1 :, -1] ** 2
        share = float(1 - parts[-1] / parts.sum())
        return share if share > max(_LEAST_ANSWER, chdtri(_LATEST_ANSWER, _FALSE_ALARMS) / len(target)) else 0.0

    def plant(self, column: int, at_once: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
        """The numerator and denominator of the output's response to an input, given its part within the sample."""
        slopes = self._slopes[:, 0] - at_once * self._slopes[:, column]
        signals = np.array([signal for signal, _ in self._lags.terms])
        return np.append(at_once, slopes[signals == column]), np.append(1, -slopes[signals == 0])

    def _step_response(self, column: int, at_once: float = 0.0) -> float:
        """The mean of the output for a while after a step of an input."""
        return float(lfilter(*self.plant(column, at_once), np.ones(_RESPONSE)).mean())


def _comes_first(cause: np.ndarray, effect: np.ndarray) -> bool:
    """Whether one surprise clearly causes the other.

    Sums are more nearly normal than their parts. So the true parts, which are the cause and what it leaves of the
    effect, are further from normal than those of the opposite reading. Set-point steps are far from normal.
    """

    def oddness(first: np.ndarray, second: np.ndarray) -> float:
        parts = first, second - first * (first @ second) / (first @ first)
        return sum((np.abs(part).mean() / (part.std() or 1.0) - np.sqrt(2 / np.pi)) ** 2 for part in parts)

    return bool(oddness(cause, effect) > oddness(effect, cause) + 1 / len(cause))
