"""Sparse least-squares SVR: choose support vectors greedily by orthogonal least squares, then exchange them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.errors import DataError
from kernelcore.jit.decorators import any_int, compiled, inlined, lean
from kernelcore.jit.lanes import WIDTH, aligned_empty, if_greater, keep_larger, load, spread, store, winner
from kernelcore.solvers.sweep import Tableau, bias, enter, leave, loss, start


class Rules(NamedTuple):
    """Which candidates may be chosen."""

    appeal: np.ndarray  # multiplies a candidate's gain; 0 if it may neither enter nor leave
    similarity: np.ndarray  # laid out as the kernel values are, and usually those
    too_similar: float  # two candidates whose similarity is above this are never both chosen
    crowding: np.ndarray  # how many active candidates are too similar to each


@compiled
def open_rules(tableau: Tableau, too_similar: float) -> Rules:
    """Rules under which every candidate appeals equally, for a fit in which none is active yet."""
    both = aligned_empty(2, tableau.gram.shape[1], tableau.gram)
    both[:] = 0
    both[0, : len(tableau.own_row)] = 1
    return Rules(both[0], tableau.gram, too_similar, both[1])


@inlined
def count_crowding(tableau: Tableau, rules: Rules) -> None:
    """Tell the rules of candidates that were activated without them."""
    for slot in range(tableau.size[0]):
        _crowd(tableau, rules, tableau.active[slot], 1.0)


@inlined
def _crowd(tableau: Tableau, rules: Rules, candidate: int, change: float) -> None:
    similarity = rules.similarity[tableau.own_row[candidate]]
    for first in range(0, len(similarity), WIDTH):
        step = if_greater(load(similarity, first), rules.too_similar, change, 0.0)
        store(rules.crowding, first, load(rules.crowding, first) + step)


@lean
def best_candidate(tableau: Tableau, rules: Rules, replacing: int) -> tuple[int, float]:
    """The candidate that lowers the cost most, in place of slot `replacing` unless that is -1, and its gain.

    The gain is weighted by appeal, and negative if no candidate is allowed.
    """
    swept, real = tableau.swept, tableau.swept.dtype.type
    gone = tableau.active[replacing] if replacing >= 0 else 0
    line, scale, threshold = swept[0], real(0), np.inf
    if replacing >= 0:
        line, scale, threshold = (
            swept[tableau.targets + replacing],
            -real(1) / tableau.diagonal[gone],
            rules.too_similar,
        )
    similarity = rules.similarity[tableau.own_row[gone]]
    # `line` and `scale` undo the leaving candidate's part in the fit, so each gain is as if it had left.
    best, starts = spread(real(-1)), spread(real(0))
    for first in range(0, len(line), WIDTH):
        loadings, gains = load(line, first), spread(real(0))
        for q in range(tableau.targets):
            product = load(swept[q], first) + loadings * (scale * swept[q, gone])
            gains += product * product
        diagonal, appeal = load(tableau.diagonal, first), load(rules.appeal, first)
        norms = diagonal + loadings * loadings * scale
        gains = if_greater(diagonal, load(tableau.negligible, first), gains * appeal / norms, -1.0)
        # Crowding is a count. None is allowed, or one if that one is the candidate that would leave.
        allowance = if_greater(load(similarity, first), threshold, 1.5, 0.5)
        gains = if_greater(load(rules.crowding, first), allowance, -1.0, if_greater(appeal, 0.0, gains, -1.0))
        best, starts = keep_larger(best, starts, gains, first)
    return winner(best, starts)


@inlined
def admit(tableau: Tableau, rules: Rules, candidate: int) -> bool:
    """Activate a candidate, and say so, unless those that are active explain it already."""
    slot = tableau.size[0]
    tableau.active[slot] = candidate
    enter(tableau, slot, any_int(1))
    if tableau.size[0] > slot:
        _crowd(tableau, rules, candidate, 1.0)
    return tableau.size[0] > slot


@lean
def grow(tableau: Tableau, rules: Rules) -> float:
    """Add the best candidate and return its gain, or a negative number if none is left."""
    for _ in range(len(tableau.own_row)):
        candidate, gain = best_candidate(tableau, rules, any_int(-1))
        if gain < 0:
            break
        if admit(tableau, rules, candidate):
            return gain
    return -1.0


@lean
def exchange(tableau: Tableau, rules: Rules, passes: int, least_gain: float) -> None:
    """Swap active for inactive candidates while a swap lowers the cost by more than `least_gain`, or ends crowding."""
    for _ in range(passes):
        swaps = 0
        # A swap moves the last slot here and puts the newcomer last, so going downwards visits each once.
        for slot in range(tableau.size[0] - 1, -1, -1):
            held = tableau.active[slot]
            if rules.appeal[held] > 0:
                candidate, gain = best_candidate(tableau, rules, slot)
                crowded = rules.crowding[held] > 1.5  # by another besides itself
                if gain > (0.0 if crowded else 1.001 * rules.appeal[held] * loss(tableau, held) + least_gain):
                    leave(tableau, slot)
                    _crowd(tableau, rules, held, -1.0)
                    swaps += admit(tableau, rules, candidate) or admit(tableau, rules, held)
        if swaps == 0:
            break


class SparseSolution(NamedTuple):
    support: np.ndarray  # (support,) indices of the chosen candidates
    weights: np.ndarray  # (support, target)
    bias: np.ndarray  # (target,)


@compiled
def solution(tableau: Tableau) -> SparseSolution:
    support = tableau.active[: tableau.size[0]].copy()
    weights, biases = np.empty((len(support), tableau.targets)), np.empty(tableau.targets)
    for q in range(tableau.targets):
        biases[q] = bias(tableau, q)
        for slot in range(len(support)):
            weights[slot, q] = tableau.swept[q, support[slot]]
    return SparseSolution(support, weights, biases)


def solve_sparse(
    columns: ArrayLike,
    targets: ArrayLike,
    *,
    size: int,
    penalty: float = 0.0,
    candidate_gram: ArrayLike | None = None,
    least_gain: float = 0.0,
    passes: int = 4,
    sample_weights: ArrayLike | None = None,
) -> SparseSolution:
    """Fit `targets` by a bias and at most `size` of the `columns`, the same ones for every target.

    Parameters
    ----------
    columns : (sample, candidate)
        Kernel values of the samples with the candidate support vectors.
    targets : (sample,) or (sample, target)
    penalty
        The cost is the squared error plus penalty * weights' K weights.
    candidate_gram : (candidate, candidate)
        That K. By default the candidates are the first samples, so that K is the top of `columns`.
    least_gain
        Stop adding or exchanging once a step lowers the cost by no more than this.
    passes
        The most rounds of exchange steps; 0 leaves the greedy choice.

    Each step costs one pass over `columns`.
    """
    columns, targets = np.asarray(columns, np.float64), np.asarray(targets, np.float64)
    samples, candidates = columns.shape
    weights = np.ones(samples) if sample_weights is None else np.array(sample_weights, np.float64)
    separate = candidate_gram is not None or candidates > samples
    if not samples or not candidates or len(targets) != samples or weights.shape != (samples,):
        raise DataError(f"{columns.shape} kernel values do not fit {len(targets)} targets and {len(weights)} weights")
    if separate and candidate_gram is None and penalty:
        raise DataError("with more candidates than samples, a penalty needs candidate_gram")
    gram = np.zeros((samples + candidates * separate, candidates + -candidates % WIDTH))
    gram[:samples, :candidates] = columns
    if candidate_gram is not None:
        gram[samples:, :candidates] = candidate_gram
    if not (np.isfinite(gram).all() and np.isfinite(targets).all() and weights.sum() > 0):
        raise DataError("kernel values and targets must be finite, and some sample must have weight")
    size = min(int(size), candidates, samples)
    own_row = np.arange(candidates) + samples * separate
    values = np.array(targets.reshape(samples, -1), order="C")
    tableau = start(gram, own_row, values, weights, float(penalty), size + 1, True)
    rules = open_rules(tableau, np.inf)
    while tableau.size[0] < size and best_candidate(tableau, rules, -1)[1] > least_gain:
        grow(tableau, rules)
    exchange(tableau, rules, int(passes), float(least_gain))
    return solution(tableau)
