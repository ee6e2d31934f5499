"""The local linear fit and adaptive lasso of both local selectors, from weighted sums alone.

The sums are Z'WZ, for rows z = (1, x - x0, y) and weights that add up to the effective number of samples.
"""

import math
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import lars_path_gram

_DEPENDENT = 1e-9
_ROUNDING = 1e-12


class LocalFit(NamedTuple):
    """The model refitted on the selected variables; the gradient is zero for the others."""

    value: float
    gradient: np.ndarray
    strength: np.ndarray  # of every variable's slope before selection, in standard errors


def design(offsets: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The rows z, from the offsets x - x0 and the target."""
    return np.column_stack([np.ones(len(y)), offsets, y])


def neighbourhood_size(samples: int, variables: int, share: float = 1.0) -> int:
    """As many samples as balance the bias and variance of a local slope, and at least five for each coefficient."""
    return min(samples, max(5 * (variables + 1), math.ceil(share * samples ** ((variables + 2) / (variables + 4)))))


def select_locally(sums: np.ndarray, penalty: float) -> LocalFit:
    """Fit, select and refit. Nothing is selected until there are more samples than coefficients."""
    count = sums[0, 0]
    variables = len(sums) - 2
    gradient, strength = np.zeros((2, variables))
    if count <= variables + 1:
        return LocalFit(sums[0, -1] / count if count else np.nan, gradient, strength)
    terms = _independent(sums[:-1, :-1])
    gram = sums[np.ix_(terms, terms)]
    moments = sums[terms, -1]
    coefficients = np.linalg.solve(gram, moments)
    residual = max(sums[-1, -1] - coefficients @ moments, _ROUNDING * sums[-1, -1], np.finfo(float).tiny)
    variance = residual / (count - len(terms))
    strength[terms[1:] - 1] = (np.abs(coefficients) / np.sqrt(variance) / np.sqrt(np.diag(np.linalg.inv(gram))))[1:]

    # In these units every slope has the same penalty, and the target's own unit drops out.
    units = np.abs(coefficients[1:]) / np.sqrt(variance)
    slope_moments = (moments[1:] - coefficients[0] * gram[0, 1:]) / np.sqrt(variance)
    kept = _lasso_support(gram[1:, 1:] * np.outer(units, units), slope_moments * units, penalty * count ** (2 / 3) / 2)

    terms = terms[np.append(True, kept)]
    refitted = np.linalg.solve(sums[np.ix_(terms, terms)], sums[terms, -1])
    gradient[terms[1:] - 1] = refitted[1:]
    return LocalFit(refitted[0], gradient, strength)


def _independent(gram: np.ndarray) -> np.ndarray:
    """The columns that are no combination of earlier ones, which rules out constants and duplicates."""
    rest = gram.copy()
    kept = []
    for column in range(len(gram)):
        if rest[column, column] > _DEPENDENT * gram[column, column]:
            kept.append(column)
            rest -= np.outer(rest[column], rest[column] / rest[column, column])
    return np.array(kept)


def _lasso_support(gram: np.ndarray, moments: np.ndarray, penalty: float) -> np.ndarray:
    """Which entries of b are not zero at the minimum of b'Gb / 2 - moments'b + penalty sum |b|."""
    if not penalty or not len(moments):
        return moments != 0
    *_, slopes = lars_path_gram(moments, gram, n_samples=1, alpha_min=penalty, method="lasso", return_path=False)
    return slopes != 0
