"""Levenberg-Marquardt on the free-run error, with the support vectors held fixed.

A one-step fit takes the measured past outputs for exact, so sensor noise biases it, and it cannot see how its errors
add up. The free-run error alone overfits a short record. So the cost has both, each as the logarithm of its sum of
squares, which weighs it by its own noise level.
"""

from dataclasses import replace

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.expansion import Expansion, fed_back
from kernelcore.jit.decorators import lean

_MOST_STEPS = 12
_MOST_TRIES = 6
_LEAST_GAIN = 0.005


def refine(model: Expansion, pairs: Pairs, *, penalty: float, linear: bool) -> Expansion:
    """The model with better weights, and with better slopes and bias if it has a `linear` part.

    `penalty` is that on w'Kw in the one-step fit.
    """
    cost = _Cost(model, pairs, penalty, linear)
    parameters = cost.start
    value, outputs = cost(parameters)
    if not len(parameters) or not len(pairs.y_lags) or not np.isfinite(value):
        return model
    damping = 1e-3
    for _ in range(_MOST_STEPS):
        curvature, descent, metric = cost.linearise(parameters, outputs)
        if not np.isfinite(metric).all():  # a chaotic run has no useful derivative
            break
        for _ in range(_MOST_TRIES):
            trial = parameters + np.linalg.solve(curvature + damping * metric, descent)
            trial_value, trial_outputs = cost(trial)
            if trial_value < value:
                break
            damping *= 10
        else:
            break
        gain, parameters, value, outputs, damping = value - trial_value, trial, trial_value, trial_outputs, damping / 10
        if gain < _LEAST_GAIN:
            break
    return cost.model(parameters)


class _Cost:
    def __init__(self, model: Expansion, pairs: Pairs, penalty: float, linear: bool) -> None:
        self._model, self._pairs, self._linear = model, pairs, linear
        self.start = np.concatenate([model.weights, model.slopes, [model.bias]]) if linear else model.weights
        self._design = self._design_at(pairs.x)
        self._target = pairs.y if linear else pairs.y - model.bias
        self._normal = self._design @ self._design.T
        self._size = float(pairs.y.std()) or 1.0
        size, self._prior = len(model.weights), np.zeros_like(self._normal)
        noise = self._squares(self._target - self.start @ self._design)
        self._prior[:size, :size] = 2 * penalty / noise * model.basis(model.centres)

    def _squares(self, residual: np.ndarray) -> float:
        return residual @ residual + (1e-10 * self._size) ** 2

    def _design_at(self, x: np.ndarray) -> np.ndarray:
        """The derivative of f by each parameter (a row) at each point."""
        return np.vstack([self._model.basis(x), x.T, np.ones(len(x))]) if self._linear else self._model.basis(x)

    def model(self, parameters: np.ndarray) -> Expansion:
        size = len(self._model.weights)
        if not self._linear:
            return replace(self._model, weights=parameters)
        return replace(self._model, weights=parameters[:size], slopes=parameters[size:-1], bias=float(parameters[-1]))

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost, which is NaN if the run diverges, and the run."""
        outputs = self.model(parameters).run(self._pairs)
        free, one_step = self._pairs.y - outputs, self._target - parameters @ self._design
        errors = np.log(self._squares(free)) + np.log(self._squares(one_step))
        return errors + parameters @ self._prior @ parameters, outputs

    def linearise(self, parameters: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Gauss-Newton curvature and direction of descent, and a metric for steps: how far they move f."""
        pairs, model = self._pairs, self.model(parameters)
        x = fed_back(pairs, outputs)
        design = self._design_at(x)
        size, step = len(model.weights), 1e-6 * self._size
        kernel_part, gains = model.weights @ design[:size], np.empty((len(pairs.y_lags), len(pairs)))
        for column in range(len(gains)):
            x[:, column] += step
            gains[column] = model.slopes[column] + (model.weights @ model.basis(x) - kernel_part) / step
            x[:, column] -= step
        jacobian = np.ascontiguousarray(design.T)
        _feed_back(jacobian, gains, pairs.y_lags, pairs.ages, np.isin(outputs, model.limits.saturation))

        free, one_step = pairs.y - outputs, self._target - parameters @ self._design
        free_weight, one_step_weight = 1 / self._squares(free), 1 / self._squares(one_step)
        with np.errstate(over="ignore", invalid="ignore"):
            curvature = free_weight * (jacobian.T @ jacobian) + one_step_weight * self._normal + self._prior
            descent = free_weight * (free @ jacobian) + one_step_weight * (self._design @ one_step)
            metric = one_step_weight * self._normal + self._prior
            metric *= np.trace(curvature) / np.trace(metric)
            curvature += np.diag(1e-13 * np.diag(curvature + metric) + 1e-30)
        return curvature, descent - self._prior @ parameters, metric


@lean
def _feed_back(jacobian: np.ndarray, gains: np.ndarray, lags: np.ndarray, ages: np.ndarray, stuck: np.ndarray) -> None:
    """Turn derivatives of f into derivatives of the run's outputs, by the chain rule through the output lags."""
    for n in range(len(jacobian)):
        row = jacobian[n]
        for column in range(len(lags)):
            if ages[n] >= lags[column]:
                gain, earlier = gains[column, n], jacobian[n - lags[column]]
                for parameter in range(len(row)):
                    row[parameter] += gain * earlier[parameter]
        if stuck[n]:
            for parameter in range(len(row)):
                row[parameter] = 0.0
