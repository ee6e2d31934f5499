"""Penalised least squares on a few kernel columns that are given, by the normal equations in double precision.

The model and the cost are those of `sweep`, which is twice as slow at this, as it keeps ready to change columns.
"""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined
from kernelcore.jit.lanes import WIDTH, aligned_empty, load, padded, spread, store, total
from kernelcore.solvers.elimination import eliminate, substitute_back

_BLOCK = 4  # rows of the design that share one pass over the others


class Ridge(NamedTuple):
    """A fit on given support vectors."""

    coefficients: np.ndarray  # (target, 1 + support): the bias, and then the weights
    leverages: np.ndarray  # (support,): the fit's variance there, over the error variance of a sample of weight 1


@compiled
def solve_ridge(
    columns: np.ndarray,
    support_gram: np.ndarray,
    values: np.ndarray,
    sample_weights: np.ndarray,
    penalty: float,
    has_bias: bool,
    with_leverages: bool,
) -> Ridge:
    """Fit `values` by a bias and all of the `columns`.

    Parameters
    ----------
    columns : (support, sample)
        Kernel values. Any beyond the last of `sample_weights` are ignored.
    support_gram : (support, support)
        The kernel between the supports, likewise with any padding.
    values : (sample, target)
    with_leverages
        Without, `Ridge.leverages` is empty.
    """
    supports, targets = len(columns), values.shape[1]
    unknowns, probes = supports + 1, supports * with_leverages
    # The upper triangle of the normal matrix, with the bias first. Beside it stand the right-hand sides of the targets,
    # and then the model's row at each support.
    design = _weighted_design(columns, values, sample_weights, has_bias)
    first_probe = len(design)
    system = aligned_empty(unknowns + _BLOCK, padded(first_probe + probes), design)
    system[:] = 0
    _multiply(design, unknowns, system)
    for probe in range(probes):
        system[0, first_probe + probe] = has_bias
    for one in range(supports):
        for other in range(one, supports):
            system[1 + one, 1 + other] += penalty * support_gram[one, other]
        for probe in range(probes):
            system[1 + one, first_probe + probe] = support_gram[one, probe]

    reciprocals, leverages = eliminate(system, unknowns), np.zeros(probes)
    for row in range(unknowns):
        for probe in range(probes):
            leverages[probe] += system[row, first_probe + probe] ** 2 * reciprocals[row]
    return Ridge(substitute_back(system, reciprocals, targets), leverages)


@compiled
def _weighted_design(columns: np.ndarray, values: np.ndarray, sample_weights: np.ndarray, has_bias: bool) -> np.ndarray:
    """The constant, the columns and the targets as rows, times the roots of the weights; then zeros to fill a block."""
    samples, supports, targets = len(sample_weights), len(columns), values.shape[1]
    design = aligned_empty((supports + targets + _BLOCK) & -_BLOCK, padded(samples), sample_weights)
    roots = design[0]
    for row in range(len(design)):
        for first in range(0 if row > supports + targets else len(roots) - WIDTH, len(roots), WIDTH):
            store(design[row], first, spread(0.0))
    for i in range(samples):
        roots[i] = np.sqrt(sample_weights[i])
    for support in range(supports):
        for i in range(samples):
            design[1 + support, i] = roots[i] * columns[support, i]
    for q in range(targets):
        for i in range(samples):
            design[1 + supports + q, i] = roots[i] * values[i, q]
    for i in range(samples):
        roots[i] *= has_bias
    return design


@inlined
def _multiply(design: np.ndarray, rows: int, products: np.ndarray) -> None:
    """The products of the first `rows` rows of `design` with themselves and all later ones, a block by two."""
    for i in range(0, rows, _BLOCK):
        for j in range(i, len(design), 2):
            a = b = c = d = e = f = g = h = spread(0.0)
            for first in range(0, design.shape[1], WIDTH):
                left, right = load(design[j], first), load(design[j + 1], first)
                a, e = a + left * load(design[i], first), e + right * load(design[i], first)
                b, f = b + left * load(design[i + 1], first), f + right * load(design[i + 1], first)
                c, g = c + left * load(design[i + 2], first), g + right * load(design[i + 2], first)
                d, h = d + left * load(design[i + 3], first), h + right * load(design[i + 3], first)
            for k, (left, right) in enumerate(((a, e), (b, f), (c, g), (d, h))):
                products[i + k, j], products[i + k, j + 1] = total(left), total(right)
