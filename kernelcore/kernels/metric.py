"""Kernel expansions whose metric is learnt: the kernel sees a few linear combinations of the columns.

    f(x) = bias + slopes . x + sum_i weights[i] g_i(t),    t = P x + offsets

The rows of P are the directions. The profile says what a term g_i is:

========  ===========================  ==============================================================
gaussian  exp(-|t - c_i|^2 / 2)        a bump in all directions at once, around a free centre c_i
sigmoid   tanh(t_i)                    a step along one direction: saturation, friction
hinge     sqrt(1 + t_i^2)              a bend along one direction, straight on both sides
cubic     t_i^3                        a stiffening spring, which goes on curving beyond the data
========  ===========================  ==============================================================
"""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from kernelcore.jit.decorators import inlined, lean
from kernelcore.jit.exponential import decay

Profile = Literal["gaussian", "sigmoid", "hinge", "cubic"]
PROFILES: tuple[Profile, ...] = get_args(Profile)
_GAUSSIAN, _SIGMOID, _HINGE, _CUBIC = range(len(PROFILES))


@dataclass(frozen=True)
class MetricExpansion:
    """A function of the form above. Call it on a table of shape (samples, features)."""

    profile: Profile
    matrix: np.ndarray  # the slopes, and below them the rows of P
    offsets: np.ndarray  # the bias, and then the offsets of t
    centres: np.ndarray  # a row for each Gaussian term; the other profiles have none
    weights: np.ndarray

    @property
    def code(self) -> int:
        """The profile, as compiled code takes it."""
        return PROFILES.index(self.profile)

    def project(self, x: np.ndarray) -> np.ndarray:
        """For each sample, the linear part of f and then t."""
        return x @ self.matrix.T + self.offsets

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.values(self.project(x))

    def values(self, projected: np.ndarray) -> np.ndarray:
        """f at samples that were projected."""
        values = np.empty(len(projected))
        _fill_values(self.code, projected, self.centres, self.weights, values)
        return values


@inlined
def _ridge(code: int, t: float) -> tuple[float, float]:
    """A term that follows one direction, and its slope."""
    if code == _SIGMOID:
        small = decay(2 * abs(t))
        value = np.copysign((1 - small) / (1 + small), t)
        return value, 1 - value * value
    if code == _HINGE:
        value = np.sqrt(1 + t * t)
        return value, t / value
    return t * t * t, 3 * t * t


@inlined
def _bump(projected: np.ndarray, row: int, centres: np.ndarray, term: int) -> float:
    square = 0.0
    for direction in range(centres.shape[1]):
        square += (projected[row, 1 + direction] - centres[term, direction]) ** 2
    return decay(0.5 * square)


@inlined
def value_at(code: int, projected: np.ndarray, row: int, centres: np.ndarray, weights: np.ndarray) -> float:
    """f at one projected sample."""
    value = projected[row, 0]
    for term in range(len(weights)):
        shape = _bump(projected, row, centres, term) if code == _GAUSSIAN else _ridge(code, projected[row, 1 + term])[0]
        value += weights[term] * shape
    return value


@lean
def _fill_values(
    code: int, projected: np.ndarray, centres: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> None:
    for row in range(len(values)):
        values[row] = value_at(code, projected, row, centres, weights)


@lean
def fill_derivatives(
    code: int,
    projected: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    weight_unit: float,
    features: np.ndarray,
    by_projection: np.ndarray,
    by_parameter: np.ndarray,
) -> None:
    """Differentiate f at each sample (a row), where `projected` is `features` times a matrix.

    The parameters are that matrix, row by row, then the weights, then the centres. The first row, which is the
    linear part, and the weights are in `weight_unit`.
    """
    rank = projected.shape[1] - 1
    width = features.shape[1]
    first_weight = (rank + 1) * width
    first_centre = first_weight + len(weights)
    for row in range(len(projected)):
        derivatives = by_parameter[row]
        by_projection[row, 0] = 1.0
        for direction in range(rank):
            by_projection[row, 1 + direction] = 0.0
        for term in range(len(weights)):
            if code == _GAUSSIAN:
                shape = _bump(projected, row, centres, term)
                for direction in range(rank):
                    pull = weights[term] * shape * (projected[row, 1 + direction] - centres[term, direction])
                    derivatives[first_centre + term * rank + direction] = pull
                    by_projection[row, 1 + direction] -= pull
            else:
                shape, slope = _ridge(code, projected[row, 1 + term])
                by_projection[row, 1 + term] = weights[term] * slope
            derivatives[first_weight + term] = weight_unit * shape
        for direction in range(rank + 1):
            part = derivatives[direction * width : (direction + 1) * width]
            factor = by_projection[row, direction] if direction else weight_unit
            for feature in range(width):
                part[feature] = factor * features[row, feature]
