"""How a model does on rows that it was not fitted on, beside the linear ARX model with the same lags."""

import contextlib
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from identification.data.scores import coverage, goodness_of_fit, rmse
from identification.narx.estimator import NARX
from identification.narx.functions.limits import DivergenceError
from identification.narx.model import LEAST_FIT
from identification.narx.residuals import Correlogram, residual_tests, verdict
from kernelcore.errors import DataError, UsageError

LEVEL = 0.95  # of the intervals
_CLEARLY_WORSE = 1.02  # times the RMSE of ARX
_EXACT = 1e-7  # of the output's spread: smaller residuals are rounding errors


class Outputs(NamedTuple):
    """What a model gives for one output, with NaN in the rows that are not scored. None where it diverged."""

    run: np.ndarray | None
    one_step: np.ndarray | None
    size: int  # the number of support vectors


@dataclass(frozen=True)
class Validation:
    """The results for one output. The arrays hold the scored rows and those that start their runs."""

    name: str
    horizon: int | None  # the length of the runs, if they are not free
    rows: np.ndarray
    measured: np.ndarray
    inputs: dict[str, np.ndarray]
    outputs: Outputs
    linear: Outputs
    interval: tuple[np.ndarray, np.ndarray] | None  # around the run
    scored: int
    feedback: bool  # whether the model was fitted one step ahead, because the loop was closed
    fell_back: bool  # whether the search returned the linear model, for want of a better one

    @property
    def run_name(self) -> str:
        """What the runs are called in tables and plots."""
        return f"{self.horizon}-step" if self.horizon else "free-run"

    @cached_property
    def tests(self) -> list[Correlogram]:
        """The tests of the one-step residuals, if there are any to speak of."""
        if self.outputs.one_step is None or not self._error(self.outputs.one_step) > _EXACT * np.nanstd(self.measured):
            return []
        return residual_tests(self.measured - self.outputs.one_step, self.inputs)

    def _error(self, outputs: np.ndarray | None) -> float:
        return np.inf if outputs is None else rmse(self.measured, outputs)

    def advice(self) -> str | None:
        """What is wrong and what to try, if the model diverges or beats neither the mean nor the linear model.

        Under feedback a free run tells none of this, and the advice says so.
        """
        subject = f"the model of {self.name}"
        if self.feedback:
            return (
                f"{self.name} was logged under feedback, so judge its model by the one-step error and the responses. "
                "A free run lacks the disturbances that the controller worked against, and so fits poorly"
            )
        if self.outputs.run is None:
            return (
                f"{subject} diverged on the validation rows. Train it on data that cover the same range, or give "
                "--horizon if the plant is unstable or integrates; it may still serve `predict --steps`"
            )
        fit = goodness_of_fit(self.measured, self.outputs.run)
        if fit < LEAST_FIT:
            return (
                f"{subject} does {'hardly' if fit > 0 else 'no'} better than the mean (fit {fit:.1%}). Try other "
                "inputs, longer lags (--y-lags, --u-lags), or --horizon if the plant drifts or integrates"
            )
        error, linear_error = self._error(self.outputs.run), self._error(self.linear.run)
        if error > _CLEARLY_WORSE * linear_error + _EXACT * np.nanstd(self.measured):
            return (
                f"{subject} does not beat the linear ARX model (RMSE {error:.4g} against {linear_error:.4g}). Try "
                "training rows that cover the same range, or the linear model itself (n_support = 0 in --config)"
            )
        if self.fell_back:
            return (
                f"{subject} is linear: no nonlinear one beat the linear model on the training folds. If the plant is "
                "not linear, try a longer record or larger inputs"
            )
        return None

    def report(self) -> list[str]:
        """The scores as a table, the coverage of the interval, and the verdict of the residual tests."""
        lines = [f"{'':6}{self.run_name + ' RMSE':>14}{'fit':>9}{'one-step RMSE':>16}{'support vectors':>18}"]
        for name, (run, one_step, size) in (("NARX", self.outputs), ("ARX", self.linear)):
            scores = f"{'diverged':>14}{'':9}"
            if run is not None:
                scores = f"{self._error(run):#14.4g}{goodness_of_fit(self.measured, run):9.1%}"
            ahead = f"{'diverged':>16}" if one_step is None else f"{self._error(one_step):#16.4g}"
            lines.append(f"{name:6}{scores}{ahead}{size:18}")
        if self.interval:
            lower, upper = self.interval
            width = np.nanmean(upper - lower) / 2
            held = coverage(self.measured, lower, upper)
            lines.append(f"the {LEVEL:.0%} prediction interval, +/- {width:.3g}, holds {held:.1%} of the samples")
        if self.tests:
            lines.append(f"residual tests: {verdict(self.tests)}")
            lines += [f"  {test}" for test in self.tests if not test.passes]
        return lines


def validate(model: NARX, training: np.ndarray, signals: np.ndarray, scored: np.ndarray) -> list[Validation]:
    """Score the rows marked `scored` for each output, starting each run from the measured samples just before it.

    `training` and `signals` have the outputs first, and NaN for what is missing.
    """
    fitted = model.model_
    needed = np.convolve(scored, np.ones(model.max_lag_ + 1))[model.max_lag_ :] > 0
    rows = np.flatnonzero(needed | np.append(False, needed[:-1]))  # with a gap after each stretch
    y, u = np.hsplit(np.where(needed[rows, None], signals[rows], np.nan), [fitted.outputs])
    horizon = model.settings.horizon_for(fitted.inputs)

    def attempt(outputs: Callable[[], np.ndarray]) -> np.ndarray | None:
        try:
            return np.where(scored[rows, None], outputs().reshape(y.shape), np.nan)
        except DivergenceError:
            return None

    def outputs_of(narx: NARX) -> list[Outputs]:
        run = attempt(lambda: narx.predict(u, y, horizon) if horizon else narx.free_run(u, y))
        one_step = attempt(lambda: narx.predict(u, y))
        return [
            Outputs(_column(run, output), _column(one_step, output), team.size)
            for output, team in enumerate(narx.model_.teams)
        ]

    outputs = outputs_of(model)
    linear = outputs_of(_arx(model, training))
    validations = []
    for output, (team, own) in enumerate(zip(fitted.teams, outputs, strict=True)):
        made = next(
            (values for values in (own.run, own.one_step) if values is not None), np.where(scored[rows], 0, np.nan)
        )
        if not (count := int(np.isfinite(made + y[:, output]).sum())):
            raise DataError(
                f"no held-out row follows {model.max_lag_} unbroken ones, so there is nothing to validate on"
            )
        interval = None
        with contextlib.suppress(UsageError):  # the model has no errors from folds
            if own.run is not None:
                lower, upper = model.interval(np.tile(own.run[:, None], fitted.outputs), LEVEL, steps=horizon)
                interval = lower[:, output], upper[:, output]
        validations.append(
            Validation(
                name=fitted.signal_names[output],
                horizon=horizon,
                rows=rows,
                measured=y[:, output],
                inputs=dict(zip(fitted.signal_names[fitted.outputs :], u.T, strict=True)),
                outputs=own,
                linear=linear[output],
                interval=interval,
                scored=count,
                feedback=team.feedback,
                fell_back=not team.size and model.settings.n_support != 0,
            )
        )
    return validations


def _column(outputs: np.ndarray | None, output: int) -> np.ndarray | None:
    return None if outputs is None else outputs[:, output]


def _arx(model: NARX, training: np.ndarray) -> NARX:
    """Plain least squares on every lag that the model uses."""
    y, u = np.hsplit(training, [model.model_.outputs])
    with warnings.catch_warnings(action="ignore"):  # the model's own fit gave them
        plain = {"n_support": 0, "refine": False, "saturation": False, "screen": False, "feedback": False}
        return NARX(model.y_lags_, model.u_lags_, **plain).fit(u, y)
