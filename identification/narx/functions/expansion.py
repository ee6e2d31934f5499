"""A function of the regressors with a fixed kernel, and how it runs on its own outputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.limits import Limits
from kernelcore.jit.decorators import compiled, is_cached
from kernelcore.jit.lanes import WIDTH
from kernelcore.kernels.composite import AnyKernel, evaluate, gram, tables_of
from kernelcore.kernels.factors import Tables, embed, fill_row, gram_matrix


@dataclass(frozen=True)
class Expansion:
    """f(x) = bias + slopes . x + sum_i weights[i] kernel(centres[i], x), within limits."""

    kernel: AnyKernel
    centres: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray
    bias: float
    limits: Limits

    @property
    def size(self) -> int:
        """The number of support vectors."""
        return len(self.weights)

    @cached_property
    def _terms(self) -> tuple[Tables, np.ndarray, np.ndarray]:
        """The kernel, the centres and the weights, as compiled code takes them."""
        tables = tables_of(self.kernel, len(self.slopes))
        # Repeats of no weight fill the last vector, which is quicker than a scalar remainder.
        spare = np.zeros(-self.size % WIDTH, int)
        centres = np.concatenate([self.centres, self.centres[spare]])
        return tables, embed(tables, centres), np.concatenate([self.weights, spare])

    def basis(self, x: np.ndarray) -> np.ndarray:
        """The kernel between each centre (a row) and each point (a column)."""
        return gram(self.kernel, self.centres, x) if self.size else np.empty((0, len(x)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The value for each row of regressors, or NaN beyond the reach of the limits."""
        return self.limits.apply(self.bias + x @ self.slopes + evaluate(self.kernel, self.centres, self.weights, x))

    def at(self, point: np.ndarray) -> float:
        """The value for one row of regressors, before the limits are applied."""
        tables, centres, weights = self._terms
        kernel_part = gram_matrix(tables, point[None], centres)[0] @ weights if self.size else 0.0
        return float(self.bias + point @ self.slopes + kernel_part)

    def run(self, pairs: Pairs) -> np.ndarray:
        """The run from the measured outputs before each unbroken stretch. NaN from where it diverges."""
        outputs = np.full(len(pairs), np.nan)
        _run(*self._terms, self.slopes, self.bias, self.limits, pairs.x, pairs.y_lags, pairs.fed, outputs)
        return outputs


def is_compiled() -> bool:
    """Whether a model has run on this machine before, so that its code need not be compiled."""
    return is_cached(_run)


@compiled
def _run(
    tables: Tables,
    centres: np.ndarray,
    weights: np.ndarray,
    slopes: np.ndarray,
    bias: float,
    limits: Limits,
    x: np.ndarray,
    y_lags: np.ndarray,
    fed: np.ndarray,
    outputs: np.ndarray,
) -> None:
    point = np.empty(len(slopes))
    row = np.empty(len(weights))
    own = np.empty(tables.width)
    scratch = np.empty((2, len(weights)))
    for n in range(len(x)):
        value = bias
        for column in range(len(slopes)):
            is_fed = column < len(y_lags) and fed[n, column]
            point[column] = outputs[n - y_lags[column]] if is_fed else x[n, column]
            value += slopes[column] * point[column]
        if len(weights):
            fill_row(tables, point, centres, own, scratch, row)
            for i in range(len(weights)):
                value += weights[i] * row[i]
        if not abs(value - limits.centre) <= limits.reach:
            return
        outputs[n] = min(max(value, limits.saturation[0]), limits.saturation[1])
