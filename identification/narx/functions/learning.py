"""Fitting a function whose metric is learnt: first one step ahead, then one step ahead and in free run together.

The one-step error finds the shape of the nonlinearity without getting lost, and the free run corrects what sensor
noise and the adding up of errors do to it.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from identification.data.records import Pairs
from identification.narx.functions.feedback import through_run
from identification.narx.functions.learnt import Learnt, Trace
from identification.narx.functions.limits import Limits
from kernelcore.kernels.metric import MetricExpansion
from kernelcore.solvers.fitting import Fit, fit_trend
from kernelcore.solvers.marquardt import Quadratic, minimise
from kernelcore.solvers.metric import Coordinates, Errors, Shape, penalised_cost, penalised_quadratic, whitening

# The most steps one step ahead, and then in runs. Many pairs are slower to overfit, and so get more.
_STEPS = (12, 7)
_STEPS_ON_MANY_PAIRS = (30, 16)
_MOST_STEPS = 24  # in runs, on a whole long record and in a final fit
_LEAST_GAIN = 0.02
_FINAL_GAIN = 0.01
_INPUT_SLOPES = 10.0  # their expected square, over the variance that the past outputs leave unexplained
_FEW_PAIRS = 3000
_DRIFT = 100  # times the one-step error
_SHORT_RUN = 32
_NOISE_FLOOR = 4.0  # times the variance of a linear fit's one-step error


class Lesson:
    """Some pairs, and what all the functions that are learnt from them have in common."""

    def __init__(self, pairs: Pairs) -> None:
        self.pairs = pairs
        self.one_step = pairs.in_runs_of(1)
        self._ahead = ahead = pairs.one_step()
        noise = _unexplained(ahead.x, ahead.y)
        self._trend = _trend(ahead, noise)
        self._whitening = _whitening(ahead, noise)

    def coordinates(self, shape: Shape, seen: np.ndarray) -> Coordinates:
        return Coordinates(shape, self._ahead.x, self._ahead.y, self._trend, self._whitening, seen)


def learn(
    shape: Shape,
    lesson: Lesson,
    limits: Limits,
    *,
    seen: np.ndarray,
    ridge: float,
    ahead_weight: float,
    start: Learnt | None = None,
    is_final: bool = False,
) -> Learnt:
    """Fit a function whose directions combine the columns marked `seen`. A `start` was fitted to similar pairs.

    `ahead_weight` is that of the one-step error, beside 1 for the free run's. A fit that `is_final` takes more steps
    than one that is only to be judged.
    """
    pairs = lesson.pairs
    one_step = lesson.one_step
    coordinates = lesson.coordinates(shape, seen)
    penalties = coordinates.penalties(ridge)
    least_gain = _LEAST_GAIN * min(1, _FEW_PAIRS / len(pairs))  # the more pairs, the less of a gain is noise
    steps_ahead, steps = _STEPS_ON_MANY_PAIRS if len(pairs) >= _FEW_PAIRS else _STEPS
    if start:
        parameters = coordinates.parameters(start.expansion)
    else:
        cost = _Cost(coordinates, [one_step], [1.0], penalties / 2, limits)

        parameters = minimise(cost, coordinates.start(), steps=steps_ahead, least_gain=least_gain / 2)

    cost = _Cost(coordinates, [one_step, pairs], [ahead_weight, 1.0], penalties, limits)
    if not np.isfinite(cost(parameters)[0]):
        # A run that diverges has no derivatives, and short runs may lead to a function that does not.
        short = _Cost(coordinates, [one_step, pairs.in_runs_of(_SHORT_RUN)], [1.0, 1.0], penalties, limits)
        parameters = minimise(short, parameters, steps=steps, least_gain=least_gain)
        if not np.isfinite(cost(parameters)[0]):
            parameters = coordinates.nearly_linear(parameters)
    if is_final or len(pairs) > _FEW_PAIRS:
        ahead_errors, run_errors = cost(parameters)[1].errors
        # The errors of a run that drifts are a few slow waves, however long it is, and are soon overfitted.
        drifts = run_errors.squares > _DRIFT**2 * ahead_errors.squares
        steps = steps if drifts else _MOST_STEPS
        least_gain = _LEAST_GAIN if drifts else min(least_gain, _FINAL_GAIN)
    parameters = minimise(cost, parameters, steps=steps, least_gain=least_gain)
    return Learnt(coordinates.expansion(parameters), limits)


def _unexplained(x: np.ndarray, y: np.ndarray) -> float:
    """The variance of a linear fit's error."""
    return float(np.var(y - x @ fit_trend(x, y).slopes))


def _trend(pairs: Pairs, noise: float) -> Fit:
    """A linear fit with a ridge on the inputs, whose lags least squares would set against each other in huge slopes."""
    lags = len(pairs.y_lags)
    ridge = noise / (_INPUT_SLOPES * _unexplained(pairs.x[:, :lags], pairs.y) + 1e-100)
    centre = pairs.x.mean(axis=0)
    pulls = np.diag(np.sqrt(ridge) * pairs.x.std(axis=0))[lags:]
    target = np.append(pairs.y - pairs.y.mean(), np.zeros(len(pulls)))
    slopes = np.linalg.lstsq(np.vstack([pairs.x - centre, pulls]), target, rcond=1e-10)[0]
    return Fit(np.empty(0, int), np.empty(0), slopes, float(pairs.y.mean() - centre @ slopes))


def _whitening(pairs: Pairs, noise: float) -> np.ndarray:
    """Features for the past outputs, and apart from them for the inputs.

    Differences of outputs are speeds, which matter however small they are, down to the noise. Differences of inputs
    matter as little as they vary.
    """
    outputs, inputs = np.hsplit(pairs.x, [len(pairs.y_lags)])
    blocks = []
    if outputs.size:
        blocks.append(whitening(outputs, min(_NOISE_FLOOR * noise, pairs.y.var()) + 1e-14 * pairs.y.var() + 1e-100))
    if inputs.size:
        blocks.append(whitening(inputs, 2 * inputs.var(axis=0).mean() or 1.0))
    return block_diag(*blocks)


class _Cost:
    """The penalised errors of several runs along the same pairs, each with its own horizon and weight."""

    def __init__(
        self, coordinates: Coordinates, runs: list[Pairs], weights: list[float], penalties: np.ndarray, limits: Limits
    ) -> None:
        self._coordinates = coordinates
        self._runs = runs
        self._features = coordinates.own_features if runs[0].measured.all() else coordinates.features(runs[0].x)
        self._weights = weights
        self._penalties = penalties
        self._limits = limits
        self._last: tuple[np.ndarray, tuple[float, _Evaluation]] | None = None

    def __call__(self, parameters: np.ndarray) -> tuple[float, "_Evaluation"]:
        if self._last is None or self._last[0] is not parameters:
            self._last = parameters, self._evaluated(parameters)
        return self._last[1]

    def _evaluated(self, parameters: np.ndarray) -> tuple[float, "_Evaluation"]:
        function = Learnt(self._coordinates.expansion(parameters), self._limits)
        projected = function.expansion.project(self._runs[0].x)
        traces = [function.trace(pairs, projected) for pairs in self._runs]
        errors = [
            Errors(pairs.residuals(trace.outputs), weight)
            for pairs, trace, weight in zip(self._runs, traces, self._weights, strict=True)
        ]
        return penalised_cost(parameters, self._penalties, errors), _Evaluation(function.expansion, traces, errors)

    def linearise(self, parameters: np.ndarray, evaluation: "_Evaluation") -> Quadratic:
        expansion, traces, errors = evaluation
        jacobians = []
        for pairs, trace in zip(self._runs, traces, strict=True):
            features = self._features
            if trace.past_outputs is not None:
                features = self._coordinates.with_first_columns(features, trace.past_outputs)
            jacobian, by_projection = self._coordinates.derivatives(expansion, features, trace.projected)
            gains = by_projection @ expansion.matrix[:, : len(pairs.y_lags)]
            through_run(jacobian, gains, pairs, trace.outputs, self._limits)
            jacobians.append(jacobian)
        return penalised_quadratic(parameters, self._penalties, errors, jacobians)


class _Evaluation(NamedTuple):
    expansion: MetricExpansion
    traces: list[Trace]
    errors: list[Errors]
