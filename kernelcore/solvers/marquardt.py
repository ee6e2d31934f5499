"""Levenberg-Marquardt steps on a cost that supplies its own Gauss-Newton model.

SciPy's `least_squares` wants residuals and their Jacobian, and factors that tall matrix at each step. These costs are
sums of logarithms, and give the small normal equations instead.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg.lapack import dposv

_MOST_TRIES = 8
_FIRST_DAMPING = 0.01


class Quadratic(NamedTuple):
    """Near the parameters, a step s changes the cost by about s'(curvature)s - 2 descent's."""

    curvature: np.ndarray
    descent: np.ndarray
    stride: np.ndarray  # s'(stride)s is the squared length of a step, which the damping holds down


class Cost(Protocol):
    """What `minimise` asks of a cost."""

    def __call__(self, parameters: np.ndarray) -> tuple[float, Any]:
        """The cost, or NaN where there is none, and whatever `linearise` needs of this evaluation."""

    def linearise(self, parameters: np.ndarray, evaluation: Any) -> Quadratic:
        """The cost's shape around parameters that were evaluated."""


def minimise(cost: Cost, parameters: np.ndarray, *, steps: int, least_gain: float) -> np.ndarray:
    """Take at most so many steps downhill. Two in a row that gain less than `least_gain` together are the last."""
    damping = _FIRST_DAMPING
    last_gain = np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        value, evaluation = cost(parameters)
        for _ in range(steps if np.isfinite(value) else 0):
            curvature, descent, stride = cost.linearise(parameters, evaluation)
            for _ in range(_MOST_TRIES):
                _, step, failed = dposv((curvature + damping * stride).T, descent, lower=True, overwrite_a=True)
                new_value, evaluation = (np.nan, None) if failed else cost(parameters + step)
                if new_value < value:
                    break
                damping *= 5
            else:
                break
            gain = value - new_value
            parameters = parameters + step
            value = new_value
            if gain + last_gain < least_gain:
                break
            # The less the quadratic model overstated the gain, the further it is trusted.
            promised = step @ (descent + damping * (stride @ step))
            damping *= 0.25 if gain > 0.75 * promised else 0.9 if gain > 0.25 * promised else 2
            last_gain = gain
    return parameters
