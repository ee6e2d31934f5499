"""Penalised least squares on a changing subset of kernel columns, kept up to date by the sweep operator.

The model is f = bias + sum over active candidates c of weight[c] * gram[:, c], with one active set for all targets.
The cost is the weighted squared error plus penalty * weight' K weight. Of the swept normal matrix only the diagonal
and the rows of the targets and the active candidates are formed, so a step costs one pass over `gram`.

A column is orthogonalised before its products are taken, which keeps single precision good enough for selection.
"""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.lanes import WIDTH, add_scaled, aligned_empty, load, padded, spread, store, total

_BLOCK = 4  # vectors that share one pass over the kernel matrix


class Tableau(NamedTuple):
    """A problem and the state of its solution. The active candidates sit in slots 0 to size[0] - 1."""

    gram: np.ndarray
    own_row: np.ndarray
    sample_weights: np.ndarray
    total_weight: float
    penalty: float
    has_bias: bool
    targets: int
    size: np.ndarray
    active: np.ndarray  # (slot,)
    # (target or slot, candidate). A target's row holds its residuals' product with each inactive column, and its
    # weight at each active one. A slot's row holds its coefficient in each inactive column's regression on the active
    # ones, and minus the inverse normal matrix at the active ones.
    swept: np.ndarray
    diagonal: np.ndarray  # the squared norm that the active columns leave of each inactive one; negative if active
    negligible: np.ndarray  # a diagonal below this is rounding error
    column_means: np.ndarray
    target_means: np.ndarray
    columns: np.ndarray  # (slot, row): the active columns, centred
    vectors: np.ndarray  # scratch for `_project`
    loadings: np.ndarray  # scratch, for each slot


@lean
def _project(vectors: np.ndarray, count: int, gram: np.ndarray, out: np.ndarray, first: int) -> None:
    """out[first : first + count] = vectors[:count] @ gram; may clobber `out` up to row first + _BLOCK.

    BLAS would bring its own threads, and results that depend on their number.
    """
    if count == 1:
        _project_one(vectors[0], gram, out[first])
        return
    width = gram.shape[1]
    for start in range(0, width, 2 * WIDTH):
        # Two blocks of columns at a time; an odd last block is simply done twice.
        other = min(start + WIDTH, width - WIDTH)
        a = b = c = d = e = f = g = h = spread(gram.dtype.type(0))
        for i in range(len(gram)):
            left, right = load(gram[i], start), load(gram[i], other)
            a, e = a + left * vectors[0, i], e + right * vectors[0, i]
            b, f = b + left * vectors[1, i], f + right * vectors[1, i]
            c, g = c + left * vectors[2, i], g + right * vectors[2, i]
            d, h = d + left * vectors[3, i], h + right * vectors[3, i]
        for k, (left, right) in enumerate(((a, e), (b, f), (c, g), (d, h))):
            store(out[first + k], start, left)
            store(out[first + k], other, right)


@inlined
def _project_one(vector: np.ndarray, gram: np.ndarray, out: np.ndarray) -> None:
    """out = vector @ gram. Several sums at a time hide the wait for each: over several columns, or else rows."""
    rows, width = gram.shape
    zero, whole = spread(gram.dtype.type(0)), width - width % (4 * WIDTH)
    for start in range(0, whole, 4 * WIDTH):
        a = b = c = d = zero
        for i in range(rows):
            a += load(gram[i], start) * vector[i]
            b += load(gram[i], start + WIDTH) * vector[i]
            c += load(gram[i], start + 2 * WIDTH) * vector[i]
            d += load(gram[i], start + 3 * WIDTH) * vector[i]
        for k, products in enumerate((a, b, c, d)):
            store(out, start + k * WIDTH, products)
    for start in range(whole, width, WIDTH):
        a = b = c = d = zero
        for i in range(0, rows - 3, 4):
            a += load(gram[i], start) * vector[i]
            b += load(gram[i + 1], start) * vector[i + 1]
            c += load(gram[i + 2], start) * vector[i + 2]
            d += load(gram[i + 3], start) * vector[i + 3]
        for i in range(rows & -4, rows):
            a += load(gram[i], start) * vector[i]
        store(out, start, (a + b) + (c + d))


@inlined
def _squared_norms(gram: np.ndarray, samples: int, weights: np.ndarray, means: np.ndarray, out: np.ndarray) -> None:
    """The weighted sum of squares of each centred column, two vectors of them at a time."""
    for first in range(0, len(out), 2 * WIDTH):
        second = min(first + WIDTH, len(out) - WIDTH)
        left_means, right_means = load(means, first), load(means, second)
        lefts = rights = spread(gram.dtype.type(0))
        for i in range(samples):
            left, right = load(gram[i], first) - left_means, load(gram[i], second) - right_means
            lefts += left * weights[i] * left
            rights += right * weights[i] * right
        store(out, first, lefts)
        store(out, second, rights)


@compiled
def start(
    gram: np.ndarray,
    own_row: np.ndarray,
    values: np.ndarray,
    sample_weights: np.ndarray,
    penalty: float,
    room: int,
    has_bias: bool,
) -> Tableau:
    """The model in which no candidate is active yet.

    Parameters
    ----------
    gram : (row, candidate)
        Kernel values, with finite padding up to a multiple of `WIDTH` columns. Its precision is that of the solver.
        The samples come first; any further rows only serve `own_row`.
    own_row : (candidate,)
        The row of `gram` that holds each candidate's kernel values with all the candidates.
    values : (sample, target)
    room
        The most candidates that will be active or entering at once.
    has_bias
        Without one, the model falls to zero away from its active candidates.
    """
    (samples, targets), (rows, width) = values.shape, gram.shape
    by_row = aligned_empty(room + _BLOCK + 1, padded(rows), gram)
    columns, vectors, weights = by_row[:room], by_row[room:-1], by_row[room + _BLOCK]
    by_column = aligned_empty(targets + room + _BLOCK + 4, width, gram)
    swept, diagonal, negligible, means = by_column[:-3], by_column[-3], by_column[-2], by_column[-1]
    for row in range(len(by_row)):
        for first in range(0 if row >= room else by_row.shape[1] - WIDTH, by_row.shape[1], WIDTH):
            store(by_row[row], first, spread(gram.dtype.type(0)))
    real, total_weight = gram.dtype.type, 0.0
    for i in range(samples):
        weights[i] = sample_weights[i]
        total_weight += weights[i]
    target_means = np.zeros(targets)
    for q in range(targets + 1):
        vector = vectors[q % _BLOCK]
        if q < targets:
            mean = 0.0
            for i in range(samples):
                vector[i] = values[i, q]
            for i in range(samples):
                mean += weights[i] * vector[i]
            target_means[q] = mean = mean / total_weight if has_bias else 0.0
            for i in range(samples):
                vector[i] = weights[i] * (vector[i] - mean)
        else:
            for i in range(samples):
                vector[i] = weights[i] * real(has_bias / total_weight)
        if q == targets or q % _BLOCK == _BLOCK - 1:
            _project(vectors, q % _BLOCK + 1, gram, swept, q - q % _BLOCK)
    for first in range(0, width, WIDTH):
        store(means, first, load(swept[targets], first))
    _squared_norms(gram, samples, weights, means, diagonal)
    rounding = 2.0**-23 if gram.itemsize == 4 else 2.0**-52
    negligible[:] = np.inf
    for c in range(len(own_row)):
        diagonal[c] += penalty * gram[own_row[c], c]
        negligible[c] = max(8 * rounding, 1e-12) * diagonal[c] + total_weight * (8 * rounding * means[c]) ** 2
    size, active = np.zeros(1, np.int64), np.empty(room, np.int64)
    return Tableau(
        gram, own_row, weights, real(total_weight), penalty, has_bias, targets, size, active,
        swept, diagonal, negligible, means, target_means, columns, vectors, np.empty(room, gram.dtype),
    )  # fmt: skip


@inlined
def _orthogonalise(tableau: Tableau, candidate: int, slot: int, vector: np.ndarray) -> None:
    """Store a candidate's centred column, and make the vector whose product with `gram` is its residual row."""
    gram, weights, columns = tableau.gram, tableau.sample_weights, tableau.columns
    size, column, mean = tableau.size[0], tableau.columns[slot], tableau.column_means[candidate]
    for i in range(len(gram)):
        column[i] = gram[i, np.uint64(candidate)] - mean
    loadings, sums = tableau.loadings, spread(gram.dtype.type(0))
    for other in range(size):
        loadings[other] = tableau.swept[tableau.targets + other, candidate]
    for first in range(0, len(vector), 2 * WIDTH):
        # Two vectors at a time hide the wait for each sum; an odd last one is simply done twice.
        second = min(first + WIDTH, len(vector) - WIDTH)
        left, right = load(column, first), load(column, second)
        for other in range(size):
            left -= load(columns[other], first) * loadings[other]
            right -= load(columns[other], second) * loadings[other]
        left, right = left * load(weights, first), right * load(weights, second)
        store(vector, first, left)
        store(vector, second, right)
        sums += left + right if second > first else left
    if tableau.has_bias:
        add_scaled(vector, -total(sums) / tableau.total_weight, weights)
    vector[tableau.own_row[candidate]] += tableau.penalty
    for other in range(tableau.size[0]):
        vector[tableau.own_row[tableau.active[other]]] -= tableau.penalty * loadings[other]


@inlined
def _pivot(tableau: Tableau, row: int, candidate: int, sign: float) -> None:
    """Sweep a candidate in (sign 1) or out (sign -1), given its complete row."""
    swept, diagonal = tableau.swept, tableau.diagonal
    line = swept[row]
    reciprocal = swept.dtype.type(1) / line[candidate]
    for other in range(tableau.targets + tableau.size[0]):
        if other != row:
            factor = swept[other, candidate] * reciprocal
            add_scaled(swept[other], -factor, line)
            swept[other, candidate] = sign * factor
    for first in range(0, len(line), WIDTH):
        scaled = load(line, first) * reciprocal
        store(diagonal, first, load(diagonal, first) - load(line, first) * scaled)
        store(line, first, scaled)
    diagonal[candidate] = line[candidate] = -reciprocal


@inlined
def _move(rows: np.ndarray, source: int, target: int) -> None:
    if source != target:
        for first in range(0, rows.shape[1], WIDTH):
            store(rows[target], first, load(rows[source], first))


@lean
def enter(tableau: Tableau, first: int, count: int) -> None:
    """Activate the `count` candidates written in `active` from slot `first` on, except any already explained."""
    swept, active, size, targets = tableau.swept, tableau.active, tableau.size, tableau.targets
    for block in range(first, first + count, _BLOCK):
        entering, base = min(_BLOCK, first + count - block), size[0]
        for k in range(entering):
            _orthogonalise(tableau, active[block + k], base + k, tableau.vectors[k])
        _project(tableau.vectors, entering, tableau.gram, swept, targets + base)
        for k in range(entering):
            candidate, slot = active[block + k], size[0]
            _move(swept, targets + base + k, targets + slot)
            _move(tableau.columns, base + k, slot)
            line, factors = swept[targets + slot], tableau.loadings
            # Take out the block's earlier entries, and what rounding has left of the older ones.
            for other in range(slot):
                factors[other] = line[active[other]]
            for start in range(0, len(line), WIDTH):
                rest = load(line, start)
                for other in range(slot):
                    rest -= load(swept[targets + other], start) * factors[other]
                store(line, start, rest)
            if not line[candidate] > tableau.negligible[candidate]:
                tableau.diagonal[candidate] = 0
                continue
            for other in range(slot):
                line[active[other]] = swept[targets + other, candidate]
            _pivot(tableau, targets + slot, candidate, 1.0)
            active[slot] = candidate
            size[0] += 1


@lean
def leave(tableau: Tableau, slot: int) -> None:
    """Drop the candidate in a slot; the one in the last slot takes its place."""
    _pivot(tableau, tableau.targets + slot, tableau.active[slot], -1.0)
    tableau.size[0] = last = tableau.size[0] - 1
    tableau.active[slot] = tableau.active[last]
    _move(tableau.swept, tableau.targets + last, tableau.targets + slot)
    _move(tableau.columns, last, slot)


@inlined
def loss(tableau: Tableau, candidate: int) -> float:
    """By how much the cost would rise without an active candidate."""
    squares = 0.0
    for q in range(tableau.targets):
        squares += tableau.swept[q, candidate] ** 2
    return squares / max(-tableau.diagonal[candidate], 1e-30)


@inlined
def bias(tableau: Tableau, target: int) -> float:
    """The constant term of a target's fit."""
    constant = tableau.target_means[target]
    for slot in range(tableau.size[0]):
        candidate = tableau.active[slot]
        constant -= np.float64(tableau.swept[target, candidate]) * tableau.column_means[candidate]
    return constant
