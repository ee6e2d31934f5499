"""The local linear fit and adaptive lasso of both local selectors, from weighted sums alone.

The sums are Z'WZ, for rows z = (1, x - x0, y) and weights that add up to the effective number of samples.
"""

import math
from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled

_DEPENDENT = 1e-9
_ROUNDING = 1e-12
_MOST_SWEEPS = 100_000


class LocalFit(NamedTuple):
    """The model refitted on the selected variables; the gradient is zero for the others."""

    value: float
    gradient: np.ndarray
    strength: np.ndarray  # of every variable's slope before selection, in standard errors


def design(offsets: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(y)), offsets, y])


def neighbourhood_size(samples: int, variables: int, share: float = 1.0) -> int:
    """As many samples as balance the bias and variance of a local slope, and at least five for each coefficient."""
    return min(samples, max(5 * (variables + 1), math.ceil(share * samples ** ((variables + 2) / (variables + 4)))))


def select_locally(sums: np.ndarray, penalty: float) -> LocalFit:
    """Nothing is selected until there are more samples than coefficients."""
    count, variables = sums[0, 0], len(sums) - 2
    gradient, strength = np.zeros(variables), np.zeros(variables)
    if count <= variables + 1:
        return LocalFit(sums[0, -1] / count if count else np.nan, gradient, strength)
    terms = _independent(sums[:-1, :-1])
    gram, moments = sums[np.ix_(terms, terms)], sums[terms, -1]
    coefficients = np.linalg.solve(gram, moments)
    residual = max(sums[-1, -1] - coefficients @ moments, _ROUNDING * sums[-1, -1], np.finfo(float).tiny)
    variance = residual / (count - len(terms))
    strength[terms[1:] - 1] = (np.abs(coefficients) / np.sqrt(variance) / np.sqrt(np.diag(np.linalg.inv(gram))))[1:]

    slopes = coefficients[1:].copy()
    with np.errstate(divide="ignore", over="ignore"):
        thresholds = penalty * variance * count ** (2 / 3) / (2 * np.abs(slopes))
    _lasso(gram[1:, 1:].copy(), moments[1:] - coefficients[0] * gram[0, 1:], thresholds, slopes)

    terms = terms[np.append(True, slopes != 0)]
    refitted = np.linalg.solve(sums[np.ix_(terms, terms)], sums[terms, -1])
    gradient[terms[1:] - 1] = refitted[1:]
    return LocalFit(refitted[0], gradient, strength)


def _independent(gram: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones, which rules out constants and duplicates."""
    rest, kept = gram.copy(), []
    for column in range(len(gram)):
        if rest[column, column] > _DEPENDENT * gram[column, column]:
            kept.append(column)
            rest -= np.outer(rest[column], rest[column] / rest[column, column])
    return np.array(kept)


@compiled
def _lasso(gram: np.ndarray, moments: np.ndarray, thresholds: np.ndarray, slopes: np.ndarray) -> None:
    """Minimise b'Gb / 2 - moments'b + thresholds'|b| by coordinate descent, from and into `slopes`."""
    for _ in range(_MOST_SWEEPS):
        moved = size = 0.0
        for j in range(len(slopes)):
            pull = moments[j] + gram[j, j] * slopes[j]
            for other in range(len(slopes)):
                pull -= gram[j, other] * slopes[other]
            slope = np.sign(pull) * max(abs(pull) - thresholds[j], 0.0) / gram[j, j]
            moved += gram[j, j] * (slope - slopes[j]) ** 2
            size += gram[j, j] * slope**2
            slopes[j] = slope
        if moved <= 1e-20 * size:
            return
