"""The linear model of small changes around an operating point."""

from typing import TYPE_CHECKING

import numpy as np

from identification.narx.model import Model
from identification.narx.running.reduction import System, reduced
from identification.narx.running.stepper import Stepper
from kernelcore.errors import DataError

if TYPE_CHECKING:
    from scipy.signal import StateSpace

_NUDGE = 1e-6  # in scaled units
_MOST_STEPS = 20_000
_AT_REST = 1e-9


def settled(model: Model, inputs: np.ndarray) -> Stepper:
    """A stepper that has come to rest under constant scaled inputs, from the middle of the measured outputs."""
    stepper = Stepper.held(model, np.append(model.scaled(model.ranges).mean(axis=0)[: model.outputs], inputs))
    for _ in range(_MOST_STEPS):
        before = stepper.state
        stepper.advance(inputs)
        if not (np.abs(stepper.state - before) > _AT_REST).any():
            return stepper
    raise DataError("the model does not come to rest under this input; give the output y to start from")


def linearise(model: Model, stepper: Stepper, inputs: np.ndarray, tolerance: float) -> "StateSpace":
    """Differentiate a stepper's next state and outputs by its state and its scaled inputs, and reduce the result."""
    from scipy.signal import StateSpace

    order = len(stepper.state)
    point = np.append(stepper.state, inputs)

    def advanced(point: np.ndarray) -> np.ndarray:
        stepper.state = point[:order]
        outputs = stepper.advance(point[order:])
        return np.append(stepper.state, outputs)

    nudges = _NUDGE * np.eye(len(point))
    # The states of a member that has diverged are NaN, and have no effect.
    slopes = np.nan_to_num([advanced(point + nudge) - advanced(point - nudge) for nudge in nudges]).T / (2 * _NUDGE)
    kept = _influential(slopes[:order, :order], slopes[order:, :order])
    A, B = np.hsplit(slopes[kept], [order])
    C, D = np.hsplit(slopes[order:], [order])
    A, B, C, D = reduced(System(A[:, kept], B, C[:, kept], D), tolerance)
    of_outputs, of_inputs = model.scales[: model.outputs, None], model.scales[model.outputs :]
    return StateSpace(A, B / of_inputs, of_outputs * C, of_outputs * D / of_inputs, dt=model.time_step or 1.0)


def _influential(transition: np.ndarray, readout: np.ndarray) -> np.ndarray:
    """The states that reach an output, directly or through others."""
    reaches = readout.any(axis=0)
    for _ in range(len(transition)):
        reaches |= transition[reaches].any(axis=0)
    return np.flatnonzero(reaches)
