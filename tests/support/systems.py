"""Simulated problems whose truth is known, for the benchmarks and tests of identification and selection."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

RELEVANT = [2, 3, 4]
OPERATING_POINTS = {"A": [0.0] * 8, "B": [0, 0, 0.5, 0.5, 0.5, 0, 0, 0], "C": [0.0] * 8, "noise": [0.0] * 8}
LOCALITY_POINTS = [[0, -0.6, 0.5, 0], [0, 0.6, 0.5, 0]]
LOCALITY_TRUTH = [[True, False, False, False], [True, True, True, False]]


def selection_example(name: str, seed: int, samples: int = 500, variables: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Uniform variables of which the third to fifth matter.

    A has weak terms in the others, B has no linear term at all, C has two noisy copies as decoys, and in "noise"
    nothing matters.
    """
    random = np.random.default_rng(seed)
    table, noise = random.uniform(-1, 1, (samples, variables)), random.standard_normal(samples)
    x1, x2, x3, x4, x5, x6, x7, x8 = table.T[:8]
    if name == "noise":
        return table, noise
    if name == "B":
        return table, 2 * x3**2 + 2 * x4 * x5 + 0.1 * noise
    y = 20 * (x3 - 0.5) ** 2 + 10 * x4 + 5 * x5 + 0.5 * noise
    if name == "A":
        y += 0.1 * (10 * np.sin(x1 * x2) + x6 * x7 + x7**2 + 5 * np.cos(x6 * x8) + np.exp(-np.abs(x8)))
    else:
        table[:, :2] = table[:, 2:4] + 0.2 * random.standard_normal((samples, 2))
    return table, y


def locality_example(seed: int, samples: int = 2000) -> tuple[np.ndarray, np.ndarray]:
    """The second and third variables matter only where the second is positive."""
    random = np.random.default_rng(seed)
    table = random.uniform(-1, 1, (samples, 4))
    return table, table[:, 0] + 2 * np.maximum(table[:, 1], 0) * table[:, 2] + 0.1 * random.standard_normal(samples)


class Plant(NamedTuple):
    """`step` gives the next output from the past ones and the inputs so far, the latest last."""

    step: Callable[[np.ndarray, np.ndarray], float]
    y_lags: list[int]
    u_lags: list[int]
    smoothing: float  # the pole of the filter that colours the input
    process_noise: float
    sensor_noise: float  # relative to the spread of the output


def _tank(y: np.ndarray, u: np.ndarray) -> float:
    return float(np.clip(y[-1] - 0.2 * np.sqrt(max(y[-1], 0)) + 0.1 * (u[-1] + u[-2]) + 0.2, 0, 3))


PLANTS = {
    "linear": Plant(lambda y, u: 1.5 * y[-1] - 0.7 * y[-2] + u[-2] + 0.5 * u[-3], [1, 2], [1, 2], 0.5, 0.2, 0.02),
    "noisy sensor": Plant(lambda y, u: 1.5 * y[-1] - 0.7 * y[-2] + u[-2] + 0.5 * u[-3], [1, 2], [1, 2], 0, 0, 0.2),
    "Hammerstein": Plant(
        lambda y, u: 1.2 * y[-1] - 0.5 * y[-2] + np.tanh(3 * u[-2]) + 0.3 * u[-3] ** 2, [1, 2], [1, 2], 0.6, 0.05, 0.05
    ),
    "rational": Plant(
        lambda y, u: y[-1] * y[-2] * (y[-1] + 2.5) / (1 + y[-1] ** 2 + y[-2] ** 2) + 2 * u[-2], [1, 2], [1], 0, 0, 0.03
    ),
    "bilinear": Plant(
        lambda y, u: 0.7 * y[-1] - 0.1 * y[-2] + 0.3 * y[-1] * u[-2] + u[-2], [1, 2], [1, 2], 0.5, 0.03, 0.03
    ),
    "pendulum": Plant(
        lambda y, u: 1.85 * y[-1] - 0.85 * y[-2] - 0.16 * np.sin(y[-1]) + 0.1 * u[-2], [1, 2, 3], [1, 2], 0.7, 0, 0.02
    ),
    "tank": Plant(_tank, [1, 2], [0, 1], 0.9, 0.01, 0.03),
    "sine": Plant(
        lambda y, u: 0.5 * y[-1] - 0.4 * np.sin(2 * y[-2]) + u[-2] + 0.5 * u[-3] ** 2, [1, 2], [1, 2], 0, 0, 0.02
    ),
    "friction": Plant(
        lambda y, u: 1.6 * y[-1] - 0.68 * y[-2] - 0.03 * np.tanh(20 * (y[-1] - y[-2])) + 0.2 * u[-4],
        [1, 2, 3],
        [2, 3, 4],
        0.8,
        0.01,
        0.01,
    ),
}


def plant_record(name: str, seed: int, samples: int) -> tuple[np.ndarray, np.ndarray]:
    """The input, which has the spread of a uniform variable on [-1, 1], and the measured output."""
    plant, random, lead = PLANTS[name], np.random.default_rng(seed), 50
    u = lfilter([np.sqrt(1 - plant.smoothing**2)], [1, -plant.smoothing], random.uniform(-1, 1, samples + lead))
    y = plant.process_noise * random.standard_normal(len(u))
    for n in range(5, len(u)):
        y[n] += plant.step(y[:n], u[: n + 1])
    return u[lead:], y[lead:] + plant.sensor_noise * y.std() * random.standard_normal(samples)
