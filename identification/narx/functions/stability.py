"""Whether a function forgets its errors when it runs on its own outputs, and making a linear one do so.

A function's *poles* are those of the linear model with its mean slopes. The size of the largest is the factor by
which an error changes with each step: below 1 it dies away, at 1 the model integrates, and above 1 it is unstable.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from identification.data.records import Pairs
from identification.narx.functions.expansion import Expansion

_MOST_POINTS = 300
_LONGEST_LAG = 400  # finding poles takes its cube
_NUDGE = 1e-5
_MOST_GROWTH = 10.0
_MOST_SAMPLES = 2000  # mean slopes do not place a pole more finely than this would ask
_MOST_ROUNDS = 5


def poles(gains: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The poles of a linear model with these slopes on these lags of its output."""
    if not 0 < lags.max(initial=0) <= _LONGEST_LAG or not np.isfinite(gains).all():
        return np.zeros(1)
    polynomial = np.zeros(lags.max() + 1)
    polynomial[0] = 1
    polynomial[lags] = -gains
    return np.roots(polynomial)


def largest_pole(function: Callable[[np.ndarray], np.ndarray], pairs: Pairs) -> float:
    """The size of a function's largest pole, with its slopes averaged over the pairs."""
    x = pairs.x[:: 1 + len(pairs) // _MOST_POINTS]
    values = function(x)
    nudges = _NUDGE * (float(pairs.y.std()) or 1.0) * np.eye(x.shape[1])[: len(pairs.y_lags)]
    gains = np.array([np.mean(function(x + nudge) - values) / nudge.max() for nudge in nudges])
    return float(np.abs(poles(gains, pairs.y_lags)).max())


def is_unstable(pole: float, samples: int) -> bool:
    """Whether an error grows tenfold within a record of so many samples. Slower growth passes for integration."""
    return pole > _MOST_GROWTH ** (1 / min(max(samples, 1), _MOST_SAMPLES))


def integrates(pole: float, samples: float) -> bool:
    """Whether a tenth of an error is left after a run of so many samples, which then cannot show that it dies away."""
    return pole > _MOST_GROWTH ** (-1 / min(samples, _MOST_SAMPLES))


def stabilised(model: Expansion, pairs: Pairs) -> Expansion:
    """The linear model that fits the pairs best one step ahead, with any unstable poles moved onto the unit circle."""
    lags = pairs.y_lags
    design = np.column_stack([pairs.x, np.ones(len(pairs))])
    moved = np.empty(0, complex)
    for _ in range(_MOST_ROUNDS):
        own = poles(model.slopes[: len(lags)], lags)
        if not len(unstable := own[(np.abs(own) > 1 + 1e-6) & (own.imag >= 0)]):
            return model
        # A pole at p asks that sum(slope / p^lag) = 1, which is linear in the slopes.
        moved = np.append(moved, unstable / np.abs(unstable))
        powers = np.pad(moved[:, None] ** -lags, [(0, 0), (0, design.shape[1] - len(lags))])
        conditions = np.vstack([powers.real, powers.imag])
        allowed = np.linalg.lstsq(conditions, np.repeat([1.0, 0.0], len(moved)), rcond=1e-10)[0]
        free = null_space(conditions, rcond=1e-10)
        best = allowed + free @ np.linalg.lstsq(design @ free, pairs.y - design @ allowed, rcond=1e-10)[0]
        model = replace(model, slopes=best[:-1], bias=float(best[-1]))
    return model
