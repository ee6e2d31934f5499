"""How large each variable is, so that all can share one fit."""

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import compiled
from thinning.observations import WIND
from thinning.points.points import Points
from thinning.tessellation.scale import TRUSTED, quantile

_UNLIKE = 10  # the ratio of spreads; a lower one would scale apart the components of one vector
_SAMPLE_SIZE = 4096  # values for the median and the reach; more cost time and change little
_BLOCK = 32  # rows that stay in the processor's cache while each variable has its turn
_WILD = 10.0  # a value is wild this many times farther from the median than 99% of them are


def value_scales(points: Points, observations: xr.Dataset) -> np.ndarray:
    """The spread of each variable. Variables of the same units share one, so that winds stay vectors.

    Those without units share one too, unless their spreads show that they measure different things.
    """
    units = np.array([str(observations.variables[name].attrs.get("units", "")) for name in points.names])
    variances = _steady_variances(points.values, points.weights)
    alike = units[:, None] == units
    scales = np.sqrt((alike * variances).sum(axis=1) / alike.sum(axis=1))
    unknown = [q for q, name in enumerate(points.names) if not units[q] and name not in WIND]
    if unknown and variances[unknown].max() > _UNLIKE**2 * variances[unknown].min():
        scales[unknown] = np.sqrt(variances[unknown])
    return np.where(scales > 0, scales, 1.0)


def _steady_variances(values: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The variances, with wild values pulled in and poor observations left out, so that a few rows cannot set them."""
    rows = np.arange(len(values)) if weights is None else np.flatnonzero(weights >= min(TRUSTED, weights.max()))
    samples = values.take(rows[:: 1 + len(rows) // _SAMPLE_SIZE], axis=0).T
    middles, reaches = np.empty((2, len(samples)))
    for q, sample in enumerate(samples):
        middles[q] = quantile(sample)
        if not (deviations := np.abs(sample - middles[q])).any():
            deviations = np.abs(values[rows, q] - middles[q])
        reaches[q] = _WILD * quantile(deviations[deviations > 0], 0.99) if deviations.any() else 0.0
    means, squares = _moments(values, rows, middles, reaches) / len(rows)
    return np.maximum(squares - means**2, 0)


@compiled
def _moments(values: np.ndarray, rows: np.ndarray, middles: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """The sums of the deviations from the middles, each held within a reach, and of their squares."""
    sums = np.zeros((2, len(middles)))
    for first in range(0, len(rows), _BLOCK):
        for q in range(len(middles)):
            middle, reach, total, squares = middles[q], reaches[q], 0.0, 0.0
            for row in rows[first : first + _BLOCK]:
                deviation = values[np.uint64(row), q] - middle
                deviation = reach if deviation > reach else deviation
                deviation = -reach if deviation < -reach else deviation
                total, squares = total + deviation, squares + deviation * deviation
            sums[0, q] += total
            sums[1, q] += squares
    return sums
