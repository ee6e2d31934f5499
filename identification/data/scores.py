"""How well a prediction fits, and what is left in its residuals."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from identification.data.records import is_several
from kernelcore.errors import DataError


def _flat(values: Any) -> np.ndarray:
    """One record, or several end to end."""
    records = values if is_several(values) else [values]
    return np.concatenate([np.asarray(record, dtype=np.float64).ravel() for record in records])


def _paired(y: ArrayLike, predicted: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    measured, modelled = map(_flat, (y, predicted))
    if len(measured) != len(modelled):
        raise DataError(f"there are {len(measured)} measured values but {len(modelled)} predicted")
    known = ~(np.isnan(measured) | np.isnan(modelled))
    if not known.any():
        raise DataError("no row has both a measured and a predicted value")
    return measured[known], modelled[known]


def rmse(y: ArrayLike, predicted: ArrayLike) -> float:
    """The root of the mean squared error, over the rows where neither is missing.

    Examples
    --------
    >>> rmse([1.0, 2.0, 3.0], [np.nan, 4.0, 1.0])
    2.0
    """
    measured, modelled = _paired(y, predicted)
    return math.sqrt((measured - modelled) @ (measured - modelled) / len(measured))


def coverage(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> float:
    """The share of the measured values that lie within their intervals, over the rows that have both."""
    return float(np.mean(((lower <= y) & (y <= upper))[np.isfinite(y + lower)]))


def goodness_of_fit(y: ArrayLike, predicted: ArrayLike) -> float:
    """1 - |y - predicted| / |y - mean(y)|: 1 is perfect and 0 is no better than the mean. NaN for a constant y.

    Examples
    --------
    >>> goodness_of_fit([0.0, 4.0], [1.0, 3.0])
    0.5
    """
    measured, modelled = _paired(y, predicted)
    return 1 - rmse(measured, modelled) / float(measured.std()) if np.ptp(measured) else np.nan


def correlations(residual: np.ndarray, signal: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """The correlation of residual[n] with signal[n - lag], for each lag."""
    left, right = (np.nan_to_num(values - np.nanmean(values)) for values in (residual, signal))
    size = len(left)
    norm = np.linalg.norm(left) * np.linalg.norm(right)
    sums = [left[max(lag, 0) : size + min(lag, 0)] @ right[max(-lag, 0) : size - max(lag, 0)] for lag in lags]
    return np.array(sums) / (norm or 1.0)
