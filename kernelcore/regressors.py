"""The solvers as scikit-learn regressors."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelcore.errors import UsageError
from kernelcore.kernels.composite import FAMILIES, KERNEL_TYPES, AnyKernel, evaluate, named_kernel
from kernelcore.kernels.metric import PROFILES, Profile
from kernelcore.parameters import check_parameters
from kernelcore.solvers.fitting import Fit, Problem, Trend, candidate_rows
from kernelcore.solvers.metric import Shape, fit_metric


class _KernelRegressor(RegressorMixin, BaseEstimator):
    kernel: AnyKernel | str
    length: float | None

    def _solve(self, table: np.ndarray, target: np.ndarray) -> Fit:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_parameters(self)
        if not isinstance(self.kernel, KERNEL_TYPES) and self.kernel not in FAMILIES:
            raise UsageError(f"unknown kernel {self.kernel!r}; give a kernel object or one of {', '.join(FAMILIES)}")
        table, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True)
        length = self.length or float(np.sqrt(table.var(axis=0).sum() / 2)) or 1.0
        self.kernel_ = named_kernel(self.kernel, length) if isinstance(self.kernel, str) else self.kernel
        self.support_, self.dual_coef_, _, self.intercept_ = self._solve(table, target.astype(np.float64))
        self.support_vectors_ = table[self.support_]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=np.float64, reset=False)
        return self.intercept_ + evaluate(self.kernel_, self.support_vectors_, self.dual_coef_, table)


class LPSVR(_KernelRegressor):
    """Linear-programming SVR: minimises |w|_1 + C sum max(0, |y - f| - epsilon).

    It keeps far fewer support vectors than `EpsilonSVR`, even at epsilon = 0, and takes kernels that are not positive
    definite. Up to 5,656 samples every one is a candidate; beyond, as many as keep the kernel matrix to 256 MB.

    Parameters
    ----------
    kernel, length
        A kernel, or the name of one and its length. None is sqrt(sum of the columns' variances / 2).
    fit_intercept
        Whether f has an unpenalised constant. The published method has none.
    max_candidates
        A lower limit on the number of samples that may become support vectors.

    Attributes
    ----------
    kernel_, support_, support_vectors_, dual_coef_, intercept_ : the model, as for the other two regressors.
    objective_, duality_gap_ : the minimum, and the relative distance to a proven lower bound.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 100)[:, None]
    >>> LPSVR(C=10, epsilon=0.01).fit(x, np.sin(2 * x[:, 0])).score(x, np.sin(2 * x[:, 0])) > 0.99
    True
    """

    def __init__(
        self,
        kernel: AnyKernel | str = "gaussian",
        *,
        length: float | None = None,
        C: float = 1.0,
        epsilon: float = 0.1,
        fit_intercept: bool = True,
        max_candidates: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.length = length
        self.C = C
        self.epsilon = epsilon
        self.fit_intercept = fit_intercept
        self.max_candidates = max_candidates

    def _solve(self, table: np.ndarray, target: np.ndarray) -> Fit:
        trend: Trend = "constant" if self.fit_intercept else "none"
        problem = Problem(self.kernel_, table, target, trend, candidate_rows(table, self.max_candidates))
        fit = problem.lp(self.C, self.epsilon)
        self.objective_ = problem.certificate.objective
        self.duality_gap_ = problem.certificate.gap
        return fit


class EpsilonSVR(_KernelRegressor):
    """Ordinary epsilon-SVR, as `sklearn.svm.SVR` but with any kernel of this package. Up to 10,000 samples.

    `kernel`, `length` and the fitted attributes are those of `LPSVR`; `n_iter_` counts the solver's steps.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 100)[:, None]
    >>> EpsilonSVR(C=10, epsilon=0.01).fit(x, np.sin(2 * x[:, 0])).score(x, np.sin(2 * x[:, 0])) > 0.99
    True
    """

    def __init__(
        self,
        kernel: AnyKernel | str = "gaussian",
        *,
        length: float | None = None,
        C: float = 1.0,
        epsilon: float = 0.1,
        tol: float = 1e-3,
        max_iter: int = 1_000_000,
    ) -> None:
        self.kernel = kernel
        self.length = length
        self.C = C
        self.epsilon = epsilon
        self.tol = tol
        self.max_iter = max_iter

    def _solve(self, table: np.ndarray, target: np.ndarray) -> Fit:
        problem = Problem(self.kernel_, table, target, "constant", np.arange(len(table)))
        fit = problem.svr(self.C, self.epsilon, self.tol, self.max_iter)
        self.n_iter_ = problem.outcome.iterations
        if not problem.outcome.converged:
            warnings.warn("epsilon-SVR reached max_iter; scale the data or lower C", ConvergenceWarning, stacklevel=3)
        return fit


class SparseLSSVR(_KernelRegressor):
    """Sparse least-squares SVR: at most `n_support` samples, chosen to minimise |y - f|^2 + penalty w'Kw.

    The other parameters and the fitted model are those of `LPSVR`.

    Examples
    --------
    >>> x = np.linspace(-2, 2, 100)[:, None]
    >>> SparseLSSVR(n_support=8).fit(x, np.sin(2 * x[:, 0])).score(x, np.sin(2 * x[:, 0])) > 0.99
    True
    """

    def __init__(
        self,
        kernel: AnyKernel | str = "gaussian",
        *,
        length: float | None = None,
        n_support: int = 32,
        penalty: float = 1e-3,
        max_candidates: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.length = length
        self.n_support = n_support
        self.penalty = penalty
        self.max_candidates = max_candidates

    def _solve(self, table: np.ndarray, target: np.ndarray) -> Fit:
        problem = Problem(self.kernel_, table, target, "constant", candidate_rows(table, self.max_candidates))
        return problem.lssvr(self.n_support, self.penalty)


class MetricRegressor(RegressorMixin, BaseEstimator):
    """A linear part and a few kernel terms that see only `rank` linear combinations of the columns, which are learnt.

    It suits many columns of which a few combinations matter. The fit is a local minimum of penalised least squares.

    Parameters
    ----------
    profile
        "gaussian" has 4 + 2 rank bumps with free centres. "sigmoid", "hinge" and "cubic" have one term for each
        combination; see `kernelcore.kernels.metric`.
    rank
        The number of combinations.

    Attributes
    ----------
    metric_ : the combinations, a row each, in the units of X.
    expansion_ : the fitted function.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(size=(300, 8))
    >>> y = np.cos(x[:, 0] - x[:, 1])
    >>> MetricRegressor(rank=1).fit(x[:200], y[:200]).score(x[200:], y[200:]) > 0.99
    True
    """

    def __init__(self, profile: Profile = "gaussian", *, rank: int = 2) -> None:
        self.profile = profile
        self.rank = rank

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_parameters(self)
        if self.profile not in PROFILES:
            raise UsageError(f"unknown profile {self.profile!r}; choose from {', '.join(PROFILES)}")
        table, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        self.expansion_ = fit_metric(Shape(self.profile, int(self.rank)), table, target.astype(np.float64))
        self.metric_ = self.expansion_.matrix[1:]
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return self.expansion_(validate_data(self, X, dtype=np.float64, reset=False))
