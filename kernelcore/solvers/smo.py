"""Epsilon-SVR by sequential minimal optimisation, on a precomputed Gram matrix.

Minimises w'Kw / 2 - y'w + epsilon |w|_1 subject to sum(w) = 0 and |w_i| <= C. Each step moves weight between the pair
chosen by second-order gain (Fan, Chen and Lin 2005). Where a smooth kernel meets rough data, such steps zigzag by the
thousand among the same few weights. So now and then, Newton's method settles all the free weights at once: those that
are neither zero nor at a bound.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.errors import DataError, UsageError
from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.lanes import (
    WIDTH,
    aligned_empty,
    if_greater,
    keep_larger,
    larger,
    largest,
    load,
    spread,
    store,
    winner,
)

_MOST_FREE = 64  # weights in a Newton step, whose cost grows as their cube
_PAIR_STEPS = 16  # the fewest between Newton steps


class SvrSolution(NamedTuple):
    weights: np.ndarray  # (sample,); zero except at the support vectors
    bias: float
    iterations: int
    converged: bool


class Workspace(NamedTuple):
    """The solver's scratch, which serves any number of problems on one Gram matrix."""

    residuals: np.ndarray
    to_raise: np.ndarray  # what the tube charges for raising each weight; infinite at its bound
    to_lower: np.ndarray
    diagonal: np.ndarray
    free: np.ndarray  # the samples whose weights are free
    system: np.ndarray  # Newton's equations
    moves: np.ndarray  # their solution


@compiled
def workspace(gram: np.ndarray) -> Workspace:
    rows = aligned_empty(4, gram.shape[1], gram)
    free, system = np.empty(len(gram), np.int64), np.empty((_MOST_FREE, _MOST_FREE))
    return Workspace(rows[0], rows[1], rows[2], rows[3], free, system, np.empty(_MOST_FREE))


@inlined
def _set_margins(weight: float, bound: float, epsilon: float, work: Workspace, i: int) -> None:
    work.to_raise[i] = -np.inf if weight >= bound else (-epsilon if weight >= 0 else epsilon)
    work.to_lower[i] = np.inf if weight <= -bound else (-epsilon if weight > 0 else epsilon)


@inlined
def _list_free(weights: np.ndarray, bound: float, free: np.ndarray) -> int:
    count = 0
    for i in range(len(weights)):
        free[count] = i
        count += (weights[i] != 0) & (abs(weights[i]) < bound)
    return count


@lean
def _find_moves(gram: np.ndarray, work: Workspace, count: int) -> bool:
    """Newton's step for `count` free weights, of which the last balances the others. False if rounding rules it out."""
    system, moves, free, others = work.system, work.moves, work.free, count - 1
    last = free[others]
    ridge = 16 * (2.0**-23 if gram.itemsize == 4 else 2.0**-52) * gram[last, last]
    for a in range(others):  # system = L D L', a row at a time, with L below the diagonal, 1 / D on it, and D L' above
        i = free[a]
        move = np.float64(work.residuals[i] + work.to_raise[i]) - (work.residuals[last] + work.to_raise[last])
        shared = np.float64(gram[last, last]) - gram[last, i]
        pivot = shared + gram[i, i] - gram[last, i] + ridge
        for b in range(a):
            entry = shared + gram[i, free[b]] - gram[last, free[b]]
            for c in range(b):
                entry -= system[c, a] * system[b, c]
            system[b, a] = entry
            system[a, b] = entry * system[b, b]
            pivot -= entry * system[a, b]
            move -= moves[b] * system[a, b]
        if not pivot > ridge / 2:
            return False
        system[a, a] = 1 / pivot
        moves[a] = move
    moves[others] = 0.0
    for a in range(others - 1, -1, -1):
        move = moves[a] * system[a, a]
        for b in range(others - 1, a, -1):
            move -= system[b, a] * moves[b]
        moves[a] = move
        moves[others] -= move
    return True


@lean
def _settle_free(gram: np.ndarray, bound: float, epsilon: float, weights: np.ndarray, work: Workspace) -> int:
    """Take Newton steps until one is not cut short by a weight that reaches zero or its bound. Returns the free."""
    free, moves = work.free, work.moves
    while True:
        count = _list_free(weights, bound, free)
        if not 2 < count <= _MOST_FREE or not _find_moves(gram, work, count):
            return count
        share, stopped, stop = 1.0, -1, 0.0
        for a in range(count):
            weight = weights[free[a]]
            limit = math.copysign(bound, weight) if moves[a] * weight > 0 else 0.0
            if abs(limit - weight) < share * abs(moves[a]):
                share, stopped, stop = (limit - weight) / moves[a], a, limit
        last = gram[free[count - 1]]
        for a in range(count):
            i, move = free[a], share * moves[a]
            weights[i] = stop if a == stopped else min(max(weights[i] + move, -bound), bound)
            _set_margins(weights[i], bound, epsilon, work, i)
            for first in range(0, len(last), WIDTH):
                change = (load(gram[i], first) - load(last, first)) * move
                store(work.residuals, first, load(work.residuals, first) - change)
        if stopped < 0:
            return count


@lean
def minimise(
    gram: np.ndarray,
    y: np.ndarray,
    bound: float,
    epsilon: float,
    tolerance: float,
    max_iterations: int,
    weights: np.ndarray,
    work: Workspace,
) -> tuple[float, int, bool]:
    """Fill `weights`, and return the bias, the pair steps taken and whether they converged.

    `gram` has finite padding up to a multiple of `WIDTH` columns.
    """
    real, samples, width = gram.dtype.type, len(y), gram.shape[1]
    residuals, to_raise, to_lower, diagonal = work.residuals, work.to_raise, work.to_lower, work.diagonal
    centre = 0.0
    for i in range(samples):
        centre += y[i] / samples
    for i in range(samples):
        weights[i], residuals[i], diagonal[i] = 0.0, y[i] - centre, gram[i, i]
        _set_margins(0.0, bound, epsilon, work, i)
    for i in range(samples, width):
        residuals[i], diagonal[i], to_raise[i], to_lower[i] = 0.0, 0.0, -np.inf, np.inf
    up, down, step, iterations = 0, 0, 0.0, 0
    newton_at = _PAIR_STEPS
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
        if iterations == newton_at:
            count = _settle_free(gram, bound, epsilon, weights, work)
            newton_at += _PAIR_STEPS + min(count, _MOST_FREE) ** 2 // 16
            step = 0.0
            continue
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
    weights, work = np.empty(len(y)), workspace(gram)
    outcome = minimise(gram, y, float(C), float(epsilon), float(tolerance), int(max_iterations), weights, work)
    return SvrSolution(weights, *outcome)
