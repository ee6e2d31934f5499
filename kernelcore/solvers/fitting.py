"""A kernel, samples and one of the three solvers, put together with an unpenalised trend."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from kernelcore.kernels.composite import AnyKernel, gram
from kernelcore.solvers.lp import LinearProgramme, LPSolution
from kernelcore.solvers.smo import SvrSolution, solve_svr
from kernelcore.solvers.sparse import solve_sparse

Trend = Literal["none", "constant", "linear"]

_MOST_SVR_SAMPLES = 10_000
MOST_SAMPLES = 250_000
_MOST_ENTRIES = 32_000_000  # 256 MB, which is every pair of 5,656 samples


class Fit(NamedTuple):
    """f(x) = bias + slopes . x + sum_i weights[i] k(sample support[i], x)."""

    support: np.ndarray
    weights: np.ndarray
    slopes: np.ndarray
    bias: float


def candidate_rows(x: np.ndarray, most: int | None = None) -> np.ndarray:
    """The samples that may become support vectors: all of them, unless that is more than `most` or than memory allows.

    Half are then evenly spaced, which follows the density, and each other one is the farthest from those before it,
    which reaches the extremes.
    """
    count = min(most or len(x), _MOST_ENTRIES // len(x))
    if count >= len(x):
        return np.arange(len(x))
    rows = np.linspace(0, len(x) - 1, count - count // 2).astype(int).tolist()
    centred = x - x.mean(axis=0)
    norms = np.einsum("ij,ij->i", centred, centred)
    nearest = norms.copy()
    for _ in range(count // 2):
        rows.append(row := int(nearest.argmax()))
        np.minimum(nearest, norms + norms[row] - 2 * (centred @ centred[row]), out=nearest)
    return np.unique(rows)


def check_svr_size(samples: int) -> None:
    """Refuse too many samples for epsilon-SVR, which alone needs the kernel between all pairs of samples."""
    if samples > _MOST_SVR_SAMPLES:
        raise DataError(f"epsilon-SVR takes at most {_MOST_SVR_SAMPLES:,} samples, not {samples:,}; use lp or lssvr")


def fit_trend(x: np.ndarray, y: np.ndarray) -> Fit:
    """Ordinary least squares, with no support vectors."""
    centre = x.mean(axis=0)
    level = y.mean()
    slopes = np.linalg.lstsq(x - centre, y - level, rcond=1e-10)[0]
    return Fit(np.empty(0, int), np.empty(0), slopes, float(level - centre @ slopes))


class Problem:
    """A regression that each solver can be called on for many settings, with the kernel matrix built once.

    Only LP-SVR can do without a constant. Epsilon-SVR fits what least squares leaves of a linear trend, and the
    other two fit the trend together with the weights.
    """

    certificate: LPSolution  # of the last call of `lp`
    outcome: SvrSolution  # of the last call of `svr`

    def __init__(self, kernel: AnyKernel, x: np.ndarray, y: np.ndarray, trend: Trend, candidates: np.ndarray) -> None:
        if len(x) > MOST_SAMPLES:
            raise DataError(f"{len(x):,} samples are more than the {MOST_SAMPLES:,} that a kernel fit takes")
        self._kernel = kernel
        self._x = x
        self._y = y
        self._trend = trend
        self._candidates = candidates

    @cached_property
    def _columns(self) -> np.ndarray:
        return gram(self._kernel, self._x, self._x[self._candidates])

    @cached_property
    def _square(self) -> np.ndarray:
        check_svr_size(len(self._x))
        return gram(self._kernel, self._x, self._x)

    @cached_property
    def _trend_basis(self) -> np.ndarray:
        """An orthonormal basis of the trend, so that constant or repeated columns of x do no harm."""
        constant = np.full((len(self._x), int(self._trend != "none")), len(self._x) ** -0.5)
        if self._trend != "linear":
            return constant
        directions, sizes, _ = np.linalg.svd(self._x - self._x.mean(axis=0), full_matrices=False)
        return np.hstack([constant, directions[:, sizes > 1e-10 * sizes.max()]])

    @cached_property
    def _programme(self) -> LinearProgramme:
        return LinearProgramme(self._columns, self._y, self._trend_basis * len(self._x) ** 0.5)

    @cached_property
    def _detrended_columns(self) -> np.ndarray:
        rest = self._detrended(self._columns)
        # What the trend leaves of a column that it explains is rounding error, which a solver would fit.
        rest[:, np.ptp(rest, axis=0) <= 1e-11 * np.ptp(self._columns, axis=0)] = 0
        return rest

    def _detrended(self, values: np.ndarray) -> np.ndarray:
        explained = self._trend_basis @ (self._trend_basis.T @ values)
        return np.subtract(values, explained, out=explained)

    def _with_trend(self, support: np.ndarray, weights: np.ndarray, trend: np.ndarray) -> Fit:
        """Express the trend's values at the samples as slopes and a bias."""
        if self._trend == "linear":
            return fit_trend(self._x, trend)._replace(support=support, weights=weights)
        return Fit(support, weights, np.zeros(self._x.shape[1]), float(trend.mean()))

    def lp(self, C: float, epsilon: float) -> Fit:
        self.certificate = solution = self._programme.solve(C, epsilon)
        chosen = np.flatnonzero(solution.weights)
        trend = self._trend_basis @ solution.free_weights * len(self._x) ** 0.5
        return self._with_trend(self._candidates[chosen], solution.weights[chosen], trend)

    def svr(self, C: float, epsilon: float, tolerance: float = 1e-3, max_iterations: int = 1_000_000) -> Fit:
        rest = self._detrended(self._y)
        solution = solve_svr(
            self._square, rest, C=C, epsilon=epsilon, tolerance=tolerance, max_iterations=max_iterations
        )
        self.outcome = solution
        support = np.flatnonzero(solution.weights)
        return self._with_trend(support, solution.weights[support], self._y - rest + solution.bias)

    def lssvr(self, size: int, penalty: float) -> Fit:
        rest = self._detrended(self._y)
        solution = solve_sparse(
            self._detrended_columns,
            rest,
            size=size,
            penalty=penalty,
            candidate_gram=self._columns[self._candidates],
            least_gain=1e-12 * (rest @ rest) + 1e-24 * (self._y @ self._y),
        )
        order = np.argsort(solution.support)
        chosen = solution.support[order]
        weights = solution.weights[order, 0]
        return self._with_trend(self._candidates[chosen], weights, self._y - self._columns[:, chosen] @ weights)
