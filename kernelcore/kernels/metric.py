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
from kernelcore.jit.lanes import WIDTH, load, store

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
        """The linear part of f and then t, with a column for each sample."""
        return self.matrix @ x.T + self.offsets[:, None]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.values(self.project(x))

    def terms(self, projected: np.ndarray) -> np.ndarray:
        """Each g_i (a row) at samples that were projected."""
        terms = np.empty((len(self.weights), projected.shape[1]))
        _fill_terms(self.code, projected, self.centres, terms)
        return terms

    def values(self, projected: np.ndarray) -> np.ndarray:
        """f at samples that were projected."""
        return projected[0] + self.weights @ self.terms(projected)


@inlined
def _ridge(code: int, t: float) -> float:
    """A term that follows one direction."""
    if code == _SIGMOID:
        small = decay(2 * abs(t))
        return np.copysign((1 - small) / (1 + small), t)
    return np.sqrt(1 + t * t) if code == _HINGE else t * t * t


@inlined
def _ridge_slope(code: int, t: float, value: float) -> float:
    if code == _SIGMOID:
        return 1 - value * value
    return t / value if code == _HINGE else 3 * t * t


@inlined
def value_at(code: int, projected: np.ndarray, sample: int, centres: np.ndarray, weights: np.ndarray) -> float:
    """f at one projected sample."""
    value = projected[0, sample]
    for term in range(len(weights)):
        if code == _GAUSSIAN:
            square = 0.0
            for direction in range(centres.shape[1]):
                square += (projected[1 + direction, sample] - centres[term, direction]) ** 2
            value += weights[term] * decay(0.5 * square)
        else:
            value += weights[term] * _ridge(code, projected[1 + term, sample])
    return value


@lean
def _fill_terms(code: int, projected: np.ndarray, centres: np.ndarray, terms: np.ndarray) -> None:
    """The samples are the inner loop, so that it is vectorised."""
    for term in range(len(terms)):
        row = terms[term]
        if code == _GAUSSIAN:
            for sample in range(len(row)):
                row[sample] = 0.0
            for direction in range(centres.shape[1]):
                centre = centres[term, direction]
                for sample in range(len(row)):
                    row[sample] += (projected[1 + direction, sample] - centre) ** 2
            for sample in range(len(row)):
                row[sample] = decay(0.5 * row[sample])
        else:
            for sample in range(len(row)):
                row[sample] = _ridge(code, projected[1 + term, sample])


@lean
def fill_derivatives(
    code: int,
    projected: np.ndarray,
    terms: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    weight_unit: float,
    features: np.ndarray,
    width: int,
    by_term: np.ndarray,
    by_projection: np.ndarray,
    by_parameter: np.ndarray,
) -> None:
    """Differentiate f at each sample (a row), where `projected` is the first `width` features times a matrix.

    The parameters are that matrix, row by row, then the weights, then the centres. The first row, which is the
    linear part, and the weights are in `weight_unit`.

    Whole vectors are written, and each overwrites what the one before spilt. So the rows of `features` are padded
    with zeros, and `by_parameter` has a spare last row. `by_term` is working space: zeros, enough to fill a row of
    `by_parameter` from the weights on.
    """
    rank = len(projected) - 1
    for row in range(len(by_projection)):
        by_projection[row, 0] = 1.0
        for term in range(len(weights)):
            by_term[term] = weight_unit * terms[term, row]
        for direction in range(rank):
            t = projected[1 + direction, row]
            slope = 0.0 if code == _GAUSSIAN else weights[direction] * _ridge_slope(code, t, terms[direction, row])
            for term in range(len(centres)):
                pull = weights[term] * terms[term, row] * (t - centres[term, direction])
                by_term[len(weights) + term * rank + direction] = pull
                slope -= pull
            by_projection[row, 1 + direction] = slope
        start = row * by_parameter.shape[1]
        for direction in range(rank + 1):
            factor = by_projection[row, direction] if direction else weight_unit
            for feature in range(0, width, WIDTH):
                store(by_parameter, start + feature, load(features, row * features.shape[1] + feature) * factor)
            start += width
        for place in range(0, (row + 1) * by_parameter.shape[1] - start, WIDTH):
            store(by_parameter, start + place, load(by_term, place))
