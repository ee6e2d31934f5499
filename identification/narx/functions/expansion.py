"""One fitted function of the regressors, and how it runs on its own outputs."""

from dataclasses import dataclass

import numpy as np

from identification.data.records import Pairs
from identification.data.scores import root_mean_square
from identification.narx.functions.limits import Limits
from kernelcore.jit.decorators import compiled, is_cached
from kernelcore.jit.lanes import WIDTH
from kernelcore.kernels.composite import AnyKernel, evaluate, gram, tables_of
from kernelcore.kernels.factors import Tables, embed, fill_row


@dataclass(frozen=True)
class Expansion:
    """f(x) = bias + slopes . x + sum_i weights[i] kernel(centres[i], x)."""

    kernel: AnyKernel
    centres: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray
    bias: float
    limits: Limits

    def basis(self, x: np.ndarray) -> np.ndarray:
        """The kernel between each centre (a row) and each point (a column)."""
        return gram(self.kernel, self.centres, x) if len(self.centres) else np.empty((0, len(x)))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """NaN beyond the reach of the limits."""
        values = self.bias + x @ self.slopes + evaluate(self.kernel, self.centres, self.weights, x)
        centre, reach, saturation = self.limits
        return np.where(np.abs(values - centre) <= reach, values.clip(*saturation), np.nan)

    def run(self, pairs: Pairs) -> np.ndarray:
        """The free run, from the measured outputs before each unbroken stretch. NaN from where it diverges."""
        outputs, tables = np.full(len(pairs), np.nan), tables_of(self.kernel, len(self.slopes))
        # Repeats of no weight fill the last vector, which is quicker than a scalar remainder.
        spare = np.zeros(-len(self.weights) % WIDTH, int)
        centres, weights = np.concatenate([self.centres, self.centres[spare]]), np.concatenate([self.weights, spare])
        function = tables, embed(tables, centres), weights, self.slopes, self.bias
        _run(*function, self.limits, pairs.x, pairs.y_lags, pairs.ages, outputs)
        return outputs

    def error(self, pairs: Pairs) -> float:
        return root_mean_square(self.run(pairs) - pairs.y)

    def look_ahead(self, pairs: Pairs, steps: int) -> np.ndarray:
        """Each output from the measured ones at least `steps` before it, or from those before its stretch."""
        recent: list[np.ndarray] = []  # the predictions made over one step fewer, two fewer, and so on
        with np.errstate(over="ignore", invalid="ignore"):
            for _ in range(min(steps, pairs.ages.max(initial=0) + 1)):
                x = pairs.x.copy()
                for column, lag in enumerate(pairs.y_lags):
                    if lag <= len(recent):
                        fed = np.flatnonzero(pairs.ages >= lag)
                        x[fed, column] = recent[lag - 1][fed - lag]
                recent = [self(x), *recent[: pairs.y_lags.max(initial=0)]]
        return recent[0]


def fed_back(pairs: Pairs, outputs: np.ndarray) -> np.ndarray:
    """The regressors that a free run with these outputs saw."""
    x = pairs.x.copy()
    for column, lag in enumerate(pairs.y_lags):
        fed = np.flatnonzero(pairs.ages >= lag)
        x[fed, column] = outputs[fed - lag]
    return x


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
    ages: np.ndarray,
    outputs: np.ndarray,
) -> None:
    point, own = np.empty(len(slopes)), np.empty(tables.width)
    row, scratch = np.empty(len(weights)), np.empty((2, len(weights)))
    for n in range(len(x)):
        value = bias
        for column in range(len(slopes)):
            fed = column < len(y_lags) and ages[n] >= y_lags[column]
            point[column] = outputs[n - y_lags[column]] if fed else x[n, column]
            value += slopes[column] * point[column]
        if len(weights):
            fill_row(tables, point, centres, own, scratch, row)
            for i in range(len(weights)):
                value += weights[i] * row[i]
        if not abs(value - limits.centre) <= limits.reach:
            return
        outputs[n] = min(max(value, limits.saturation[0]), limits.saturation[1])
