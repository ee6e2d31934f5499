"""A model's step and frequency responses around the middle of its training data, for plots."""

from typing import NamedTuple

import numpy as np

from identification.narx.estimator import NARX
from identification.narx.running.reduction import System
from kernelcore.errors import DataError

_MOST_STEPS = 2000
_FEWEST_STEPS = 20
_TIME_CONSTANTS = 6
_FREQUENCIES = 600


class Responses(NamedTuple):
    """Of the linearised model. The responses are arrays of (time or frequency, output, input)."""

    inputs: dict[str, float]  # the operating point
    times: np.ndarray
    steps: np.ndarray  # after a step of 1
    frequencies: np.ndarray  # in radians for each unit of time
    gains: np.ndarray  # complex
    is_timed: bool  # whether the unit of time is the record's own, and not the sample


def responses(narx: NARX) -> Responses | None:
    """At rest under the mean inputs, or with the outputs at their means too if the model does not come to rest.

    None if the model has no input, or diverges there.
    """
    model = narx.model_
    if not model.inputs:
        return None
    outputs, inputs = np.split(model.centres if narx.settings.scale else model.ranges.mean(axis=0), [model.outputs])
    rests = all((team.pole or 0) < 1 - _TIME_CONSTANTS / _MOST_STEPS for team in model.teams)
    for y in [None] * rests + [outputs]:
        try:
            system = narx.linearise(inputs, y)
        except DataError:
            continue
        linear = System(system.A, system.B, system.C, system.D)
        steps = _steps(linear, model.depth)
        angles = np.geomspace(0.3 / len(steps), np.pi, _FREQUENCIES, endpoint=False)
        return Responses(
            inputs=dict(zip(model.signal_names[model.outputs :], inputs.tolist(), strict=True)),
            times=system.dt * np.arange(len(steps)),
            steps=steps,
            frequencies=angles / system.dt,
            gains=linear.response(np.exp(1j * angles)),
            is_timed=model.time_step is not None,
        )
    return None


def _steps(system: System, depth: int) -> np.ndarray:
    """The step responses, for as long as the slowest pole takes to show, other than that of an integrator."""
    A, B, C, D = system
    rates = np.abs(np.log(np.abs(np.linalg.eigvals(A)) + 1e-9))
    slowest = rates[rates > _TIME_CONSTANTS / _MOST_STEPS].min(initial=np.inf)
    state = np.zeros_like(B)
    steps = []
    for _ in range(max(_FEWEST_STEPS, depth + int(_TIME_CONSTANTS / slowest))):
        steps.append(C @ state + D)
        state = A @ state + B
    return np.array(steps)
