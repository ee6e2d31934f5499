"""Levenberg-Marquardt on the free-run error, with the support vectors held fixed.

A one-step fit takes the measured past outputs for exact, so sensor noise biases it, and it cannot see how its errors
add up. The free-run error alone overfits a short record. So the cost has both, each as the logarithm of its sum of
squares, which weighs it by its own noise level.
"""

from dataclasses import replace

import numpy as np

from identification.data.records import Pairs
from identification.narx.functions.expansion import Expansion
from identification.narx.functions.feedback import through_run
from identification.narx.functions.stability import poles
from kernelcore.solvers.marquardt import Quadratic, minimise

_MOST_STEPS = 12
_LEAST_GAIN = 0.02
_SPARSE_WEIGHT = 1e-4  # of one-step errors that were made from stale outputs


def refine(
    model: Expansion, pairs: Pairs, *, penalty: float, linear: bool, ahead_weight: float, stable: bool
) -> Expansion:
    """The model with better weights, and with better slopes and bias if it has a `linear` part.

    `penalty` is that on w'Kw in the one-step fit, and `ahead_weight` that of the one-step error, beside 1 for the
    free run's. A linear model that is to stay `stable` takes no step that would make it unstable.
    """
    if not len(pairs.y_lags) or not (linear or model.size):
        return model
    cost = _Cost(model, pairs, penalty, linear, ahead_weight, stable)
    return cost.model(minimise(cost, cost.start, steps=_MOST_STEPS, least_gain=_LEAST_GAIN))


class _Cost:
    """The parameters are the weights, followed by the slopes and the bias if the model has a linear part."""

    def __init__(
        self, model: Expansion, pairs: Pairs, penalty: float, linear: bool, ahead_weight: float, stable: bool
    ) -> None:
        self._stable = stable
        self._ahead_weight = _SPARSE_WEIGHT if pairs.is_sparse else ahead_weight
        self._model = model
        self._pairs = pairs
        self._linear = linear
        self.start = np.concatenate([model.weights, model.slopes, [model.bias]]) if linear else model.weights
        ahead = pairs.one_step()
        self._design = self._design_at(ahead.x)
        self._target = ahead.y if linear else ahead.y - model.bias
        self._normal = self._design @ self._design.T
        self._spread = float(pairs.y.std()) or 1.0
        noise = self._squares(self._target - self.start @ self._design)
        self._prior = np.zeros_like(self._normal)
        self._prior[: model.size, : model.size] = 2 * penalty / noise * model.basis(model.centres)

    def _squares(self, residual: np.ndarray) -> float:
        return residual @ residual + (1e-10 * self._spread) ** 2

    def _design_at(self, x: np.ndarray) -> np.ndarray:
        """The derivative of f by each parameter (a row) at each point."""
        return np.vstack([self._model.basis(x), x.T, np.ones(len(x))]) if self._linear else self._model.basis(x)

    def model(self, parameters: np.ndarray) -> Expansion:
        size = self._model.size
        if not self._linear:
            return replace(self._model, weights=parameters)
        return replace(self._model, weights=parameters[:size], slopes=parameters[size:-1], bias=float(parameters[-1]))

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The cost, which is NaN if the run diverges, and the run."""
        model = self.model(parameters)
        outputs = model.run(self._pairs)
        lags = self._pairs.y_lags
        if self._stable and np.abs(poles(model.slopes[: len(lags)], lags)).max() > 1 + 1 / len(self._pairs):
            return np.nan, outputs
        one_step = self._target - parameters @ self._design
        errors = np.log(self._squares(self._pairs.residuals(outputs))) + self._ahead_weight * np.log(
            self._squares(one_step)
        )
        return errors + parameters @ self._prior @ parameters, outputs

    def _jacobian(self, model: Expansion, outputs: np.ndarray) -> np.ndarray:
        """The derivatives of a run's outputs by the parameters. The kernel's slopes are finite differences."""
        x = self._pairs.seen_by(outputs)
        design = self._design_at(x)
        gains = np.tile(model.slopes[: len(self._pairs.y_lags)], (len(x), 1))
        step = 1e-6 * self._spread
        kernel_part = model.weights @ design[: model.size]
        for column in range(gains.shape[1] if model.size else 0):
            x[:, column] += step
            gains[:, column] += (model.weights @ model.basis(x) - kernel_part) / step
            x[:, column] -= step
        jacobian = np.ascontiguousarray(design.T)
        through_run(jacobian, gains, self._pairs, outputs, model.limits)
        return jacobian

    def linearise(self, parameters: np.ndarray, outputs: np.ndarray) -> Quadratic:
        """A step is as long as it moves f."""
        jacobian = self._jacobian(self.model(parameters), outputs)
        free = self._pairs.residuals(outputs)
        one_step = self._target - parameters @ self._design
        ahead = self._ahead_weight / self._squares(one_step)
        stride = ahead * self._normal + self._prior
        curvature = jacobian.T @ jacobian / self._squares(free) + stride
        descent = free @ jacobian / self._squares(free) + ahead * (self._design @ one_step)
        stride *= np.trace(curvature) / np.trace(stride)
        curvature += np.diag(1e-13 * np.diag(curvature + stride) + 1e-30)
        return Quadratic(curvature, descent - self._prior @ parameters, stride)
