"""Running candidates under inputs that the record does not hold.

The folds cannot show that a model is about to blow up just outside the data. No measured output is needed to see that.
"""

import functools
from collections.abc import Callable

import numpy as np

from identification.data.memory import Regressors
from identification.data.records import Pairs, Signals, complete
from identification.narx.functions.team import Function

_MOST_ROWS = 10_000
_STRESS = 0.25  # of the inputs' own variation
_PULSE = 25  # samples


class Stress:
    """The training inputs made larger, with random pulses added, and run backwards."""

    def __init__(self, signals: Signals, pairs_of: Callable[[Regressors, Signals], Pairs]) -> None:
        known = signals.values[complete(signals.values)]
        self._middle = (known[:, 0].min() + known[:, 0].max()) / 2
        self._range = np.ptp(known[:, 0])
        end = np.flatnonzero(complete(signals.values))[:_MOST_ROWS][-1] + 1
        values = signals.values[:end]
        measured = signals.measured[:end]
        larger = values.copy()
        larger[:, 1:] += _STRESS * (values - known.mean(axis=0))[:, 1:]
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (end // _PULSE + 1, values.shape[1]))
        pulsed = values.copy()
        pulsed[:, 1:] += (_STRESS * known.std(axis=0) * np.repeat(signs, _PULSE, axis=0))[:end, 1:]
        stresses = [Signals(larger, measured), Signals(pulsed, measured), Signals(larger[::-1], measured[::-1])]
        self._pairs = functools.cache(lambda regressors: [pairs_of(regressors, stress) for stress in stresses])

    def stray(self, regressors: Regressors, function: Function) -> float:
        """How far a function gets from the middle of the measured outputs, in their ranges. Infinite if it diverges."""
        runs = np.concatenate([function.run(pairs) for pairs in self._pairs(regressors)])
        return np.inf if np.isnan(runs).any() else np.abs(runs - self._middle).max(initial=0) / self._range
