"""A function of the regressors whose metric is learnt, and how it runs on its own outputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.limits import Limits
from kernelcore.jit.decorators import lean
from kernelcore.kernels.metric import MetricExpansion, value_at


class Trace(NamedTuple):
    """A run's outputs, the past outputs that it saw if any were its own, and the projections of its regressors."""

    outputs: np.ndarray
    past_outputs: np.ndarray | None
    projected: np.ndarray


@dataclass(frozen=True)
class Learnt:
    """A `MetricExpansion` within limits. It is called and run as an `Expansion` is."""

    expansion: MetricExpansion
    limits: Limits

    @property
    def size(self) -> int:
        """The number of kernel terms."""
        return len(self.expansion.weights)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The value for each row of regressors, or NaN beyond the reach of the limits."""
        return self.limits.apply(self.expansion(x))

    def at(self, point: np.ndarray) -> float:
        """The value for one row of regressors, before the limits are applied."""
        return float(self.expansion(point[None])[0])

    def run(self, pairs: Pairs) -> np.ndarray:
        """The run from the measured outputs before each unbroken stretch. NaN from where it diverges."""
        return self.trace(pairs, self.expansion.project(pairs.x)).outputs

    def trace(self, pairs: Pairs, projected: np.ndarray) -> Trace:
        """Run, given the projections of the measured regressors, and keep what the derivatives of the run need."""
        f = self.expansion
        centre, reach, saturation = self.limits
        if not pairs.feeds_back:
            return Trace(self.limits.apply(f.values(projected)), None, projected)
        trace = np.full(len(pairs), np.nan), pairs.x[:, : len(pairs.y_lags)].copy(), projected.copy()
        _run(f.code, f.matrix, f.centres, f.weights, centre, reach, *saturation, pairs.y_lags, pairs.fed, *trace)
        return Trace(*trace)


@lean
def _run(
    code: int,
    matrix: np.ndarray,
    centres: np.ndarray,
    weights: np.ndarray,
    centre: float,
    reach: float,
    low: float,
    high: float,
    y_lags: np.ndarray,
    fed: np.ndarray,
    outputs: np.ndarray,
    past_outputs: np.ndarray,
    projected: np.ndarray,
) -> None:
    """The measured regressors come projected, so a step need only correct that for the outputs that it feeds back."""
    for n in range(len(outputs)):
        for column in range(len(y_lags) - 1, -1, -1):
            if fed[n, column]:
                own = outputs[n - y_lags[column]]
                change = own - past_outputs[n, column]
                past_outputs[n, column] = own
                for direction in range(len(matrix)):
                    projected[direction, n] += matrix[direction, column] * change
        value = value_at(code, projected, n, centres, weights)
        if not abs(value - centre) <= reach:
            return
        outputs[n] = min(max(value, low), high)
