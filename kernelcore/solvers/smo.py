"""Epsilon-SVR by sequential minimal optimisation, on a precomputed Gram matrix.

Minimises w'Kw / 2 - y'w + epsilon |w|_1 subject to sum(w) = 0 and |w_i| <= C. Each step moves weight between the pair
chosen by second-order gain (Fan, Chen and Lin 2005).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.errors import DataError, UsageError
from kernelcore.jit.decorators import inlined, lean
from kernelcore.jit.lanes import WIDTH, if_greater, keep_larger, larger, largest, load, spread, store, winner

WORK_ROWS = 4


class SvrSolution(NamedTuple):
    weights: np.ndarray  # (sample,); zero except at the support vectors
    bias: float
    iterations: int
    converged: bool


@inlined
def _set_margins(weight: float, bound: float, epsilon: float, work: np.ndarray, i: int) -> None:
    """What the tube charges for raising (row 1) or lowering (row 2) a weight; infinite at its bound."""
    work[1, i] = -np.inf if weight >= bound else (-epsilon if weight >= 0 else epsilon)
    work[2, i] = np.inf if weight <= -bound else (-epsilon if weight > 0 else epsilon)


@lean
def minimise(
    gram: np.ndarray,
    y: np.ndarray,
    bound: float,
    epsilon: float,
    tolerance: float,
    max_iterations: int,
    weights: np.ndarray,
    work: np.ndarray,
) -> tuple[float, int, bool]:
    """Fill `weights`, and return the bias, the steps taken and whether they converged.

    `gram` has finite padding up to a multiple of `WIDTH` columns; `work` has its precision and width, and `WORK_ROWS`.
    """
    real, samples, width = gram.dtype.type, len(y), gram.shape[1]
    residuals, to_raise, to_lower, diagonal = work[0], work[1], work[2], work[3]
    centre = 0.0
    for i in range(samples):
        centre += y[i] / samples
    for i in range(samples):
        weights[i], residuals[i], diagonal[i] = 0.0, y[i] - centre, gram[i, i]
        _set_margins(0.0, bound, epsilon, work, i)
    for i in range(samples, width):
        residuals[i], diagonal[i], to_raise[i], to_lower[i] = 0.0, 0.0, -np.inf, np.inf
    up, down, step, iterations = 0, 0, 0.0, 0
    while True:
        best, starts = spread(real(-np.inf)), spread(real(0))
        for first in range(0, width, WIDTH):
            updated = load(residuals, first) - (load(gram[up], first) - load(gram[down], first)) * step
            store(residuals, first, updated)
            best, starts = keep_larger(best, starts, updated + load(to_raise, first), first)
        up, highest = winner(best, starts)
        best, starts, steepest = spread(real(-1)), spread(real(0)), spread(real(-np.inf))
        for first in range(0, width, WIDTH):
            slopes = highest - (load(residuals, first) + load(to_lower, first))
            curvatures = load(diagonal, first) + diagonal[up] - load(gram[up], first) * 2.0
            gains = slopes * slopes / larger(curvatures, 1e-12)
            best, starts = keep_larger(best, starts, if_greater(slopes, 0.0, gains, -1.0), first)
            steepest = larger(slopes, steepest)
        violation = largest(steepest)
        if not violation >= tolerance or iterations == max_iterations:
            break
        down, _ = winner(best, starts)
        curvature = max(diagonal[up] + diagonal[down] - 2.0 * gram[up, down], 1e-12)
        # A weight stops at zero too, where the tube's charge changes sign.
        ceiling, floor = (0.0 if weights[up] < 0 else bound), (0.0 if weights[down] > 0 else -bound)
        headroom, legroom = ceiling - weights[up], weights[down] - floor
        step = min((highest - residuals[down] - to_lower[down]) / curvature, headroom, legroom)
        weights[up] = ceiling if step == headroom else weights[up] + step
        weights[down] = floor if step == legroom else weights[down] - step
        _set_margins(weights[up], bound, epsilon, work, up)
        _set_margins(weights[down], bound, epsilon, work, down)
        iterations += 1
    total, free = 0.0, 0
    for i in range(samples):
        if 0 < abs(weights[i]) < bound:
            total, free = total + residuals[i] + to_raise[i], free + 1
    return centre + (total / free if free else highest - violation / 2), iterations, violation < tolerance


def solve_svr(
    gram: ArrayLike,
    y: ArrayLike,
    *,
    C: float = 1.0,
    epsilon: float = 0.1,
    tolerance: float = 1e-3,
    max_iterations: int = 1_000_000,
) -> SvrSolution:
    """Fit f = gram @ weights + bias, in double precision. The settings mean what they do in LIBSVM."""
    gram, y = np.asarray(gram, np.float64), np.array(y, np.float64)
    if y.ndim != 1 or not len(y) or gram.shape != (len(y), len(y)):
        raise DataError(f"a Gram matrix of shape {gram.shape} does not fit targets of shape {y.shape}")
    if not (np.isfinite(gram).all() and np.isfinite(y).all()):
        raise DataError("the Gram matrix and the targets must be finite")
    if not (0 < C < np.inf and 0 <= epsilon < np.inf and tolerance > 0 and max_iterations >= 0):
        raise UsageError("C and the tolerance must be positive, and epsilon and max_iterations not negative")
    gram = np.ascontiguousarray(np.pad(gram, ((0, 0), (0, -len(y) % WIDTH))))
    weights, work = np.empty(len(y)), np.empty((WORK_ROWS, gram.shape[1]))
    outcome = minimise(gram, y, float(C), float(epsilon), float(tolerance), int(max_iterations), weights, work)
    return SvrSolution(weights, *outcome)
