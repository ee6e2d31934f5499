"""Fitting any of the search's methods to one set of pairs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.learning import Lesson, learn
from identification.narx.functions.learnt import Learnt
from identification.narx.functions.limits import Limits
from identification.narx.functions.refinement import refine
from identification.narx.functions.stability import stabilised
from identification.narx.search.candidates import ARX, Method, Metric, Solved
from identification.narx.settings import Settings
from kernelcore.errors import UsageError
from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.composite import AnyKernel
from kernelcore.solvers.fitting import Fit, Problem, Trend, candidate_rows, fit_trend

_MOST_REFINED = 200
_MOST_LEARNT = 80_000  # pairs; each holds a few hundred derivatives


class Fitter:
    """Fits methods to the same pairs, keeping what the next method may share with the last."""

    def __init__(self, pairs: Pairs, settings: Settings, limits: Limits) -> None:
        self.pairs = pairs
        self._settings = settings
        self._limits = limits
        self._problems: dict[AnyKernel, Problem] = {}
        self._fitted: dict[Solved, Expansion] = {}

    def __call__(
        self, method: Method, start: Expansion | Learnt | None = None, *, is_final: bool = False
    ) -> Expansion | Learnt:
        """A learnt metric goes on from `start`, the same method's function for similar pairs, if that is given."""
        if isinstance(method, Metric):
            seen = np.arange(self.pairs.x.shape[1]) < (len(self.pairs.y_lags) if method.outputs_only else np.inf)
            earlier = start if isinstance(start, Learnt) else None
            return learn(
                method.shape,
                self._lesson,
                self._limits,
                seen=seen,
                ridge=method.ridge,
                ahead_weight=method.ahead_weight,
                start=earlier,
                is_final=is_final,
            )
        return self._expansion(method)

    def error(self, function: Expansion | Learnt) -> float:
        """The RMS error of a function's run along the pairs."""
        return self.pairs.error(function.run(self.pairs))

    @cached_property
    def _lesson(self) -> Lesson:
        return Lesson(self.pairs.thinned(_MOST_LEARNT))

    @cached_property
    def _ahead(self) -> Pairs:
        return self.pairs.one_step()

    @cached_property
    def _rows(self) -> np.ndarray:
        """The pairs that may become support vectors. A greedy fit needs only several times as many as it keeps."""
        greedy = self._settings.solver in (None, "lssvr")
        return candidate_rows(self._ahead.x, max(192, 4 * (self._settings.n_support or 0)) if greedy else None)

    def _expansion(self, method: Solved) -> Expansion:
        if method not in self._fitted:
            fitted = self._refined(method) if method.refined else self._solved(method)
            self._fitted[method] = fitted
        return self._fitted[method]

    def _solved(self, method: Solved) -> Expansion:
        x = self._ahead.x
        fit = self._fit(method, method.kernel) if method.kernel else fit_trend(x, self._ahead.y)
        kernel = method.kernel or Kernel("linear")
        model = Expansion(kernel, x[fit.support], fit.weights, fit.slopes, fit.bias, self._limits)
        return stabilised(model, self._ahead) if method.stable else model

    def _fit(self, method: Solved, kernel: AnyKernel) -> Fit:
        if kernel not in self._problems:
            trend: Trend = "linear" if self._settings.linear else "none" if method.solver == "lp" else "constant"
            self._problems = {kernel: Problem(kernel, self._ahead.x, self._ahead.y, trend, self._rows)}
        problem = self._problems[kernel]
        if method.solver == "lssvr":
            return problem.lssvr(method.size, method.penalty)
        return (problem.lp if method.solver == "lp" else problem.svr)(method.C, method.epsilon)

    def _refined(self, method: Solved) -> Expansion:
        model = self._expansion(replace(method, refined=False, ahead_weight=1.0))
        if model.size > _MOST_REFINED:
            raise UsageError(f"refinement takes at most {_MOST_REFINED} support vectors, not {model.size}")
        if method.kernel and self._settings.linear:
            # A fit that runs worse than the linear model, or diverges, is a poorer start than that model.
            linear = self._expansion(replace(ARX, refined=True))
            if not self.error(model) <= self.error(linear):
                model = replace(model, weights=0 * model.weights, slopes=linear.slopes, bias=linear.bias)
        return refine(
            model,
            self.pairs,
            penalty=method.penalty,
            linear=self._settings.linear,
            ahead_weight=method.ahead_weight,
            stable=method.stable,
        )
