"""Kriging: the weights with which a sum of kernels, one on every sample, is the best estimate of a noisy field."""

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import aligned_empty, padded
from kernelcore.solvers.elimination import eliminate, substitute_back

_FREE_MEAN = (
    100.0  # a constant added to the kernel; the larger, the less the mean is drawn to zero, and the more rounding
)


@compiled
def solve_kriging(gram: np.ndarray, values: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """The coefficients, as (target, 1 + sample): the mean, and then the weight of each sample's kernel.

    Parameters
    ----------
    gram : (sample, sample)
        The field's correlation between the samples, with any padding.
    values : (sample, target)
    noise : (sample,)
        The variance of each sample's noise, over that of the field.
    """
    samples, targets = values.shape
    system = aligned_empty(samples, padded(samples + targets), noise)
    system[:] = 0
    for row in range(samples):
        for column in range(row, samples):
            system[row, column] = gram[row, column] + _FREE_MEAN
        system[row, row] += noise[row]
        for q in range(targets):
            system[row, samples + q] = values[row, q]
    weights = substitute_back(system, eliminate(system, samples), targets)
    coefficients = np.zeros((targets, 1 + samples))
    for q in range(targets):
        for row in range(samples):
            coefficients[q, 0] += _FREE_MEAN * weights[q, row]
            coefficients[q, 1 + row] = weights[q, row]
    return coefficients
