"""The arithmetic of the one-dimensional kernels: raised-cosine wavelets, Morlet and B-spline.

The raised-cosine functions are products of sincs. Their sines come from angle addition, so that a kernel value
costs a few multiplications and no call to the C library.
"""

import numpy as np
from numpy.typing import ArrayLike

from kernelcore.jit.decorators import inlined, lean
from kernelcore.jit.exponential import decay

# What the closed form keeps of a point at each level: t, sin(pi t), cos(pi t), sin(pi b t), cos(pi b t).
PHASES = 5


def scaling_function(x: ArrayLike, rolloff: float = 1 / 3) -> np.ndarray:
    """The type-II raised-cosine scaling function, phi(x) = sinc(x) cos(pi b x) / (1 + 2 b x), with b the roll-off.

    >>> scaling_function([0.0, 0.5]).round(3).tolist()
    [1.0, 0.413]
    """
    return _tabulate(x, rolloff, detail=False)


def wavelet_function(x: ArrayLike, rolloff: float = 1 / 3) -> np.ndarray:
    """The type-II raised-cosine wavelet, psi(x) = 2 phi(2 x - 1) - phi(1/2 - x).

    >>> wavelet_function([0.5]).round(3).tolist()
    [1.0]
    """
    return _tabulate(x, rolloff, detail=True)


def _tabulate(x: ArrayLike, rolloff: float, *, detail: bool) -> np.ndarray:
    points = np.asarray(x, dtype=np.float64)
    values = np.empty(points.size)
    _fill_values(points.flatten(), float(rolloff), detail, values)
    return values.reshape(points.shape)


@lean
def _fill_values(points: np.ndarray, rolloff: float, detail: bool, values: np.ndarray) -> None:
    for i in range(points.size):
        fill_translates(points[i], rolloff, detail, 1.0, values[i : i + 1])


@lean
def fill_translates(t: float, rolloff: float, detail: bool, weight: float, values: np.ndarray) -> None:
    """Set values[k] = weight f(t - k), where f is psi if `detail` and otherwise phi."""
    for k in range(values.size):
        values[k] = 0.0
    if detail:
        _add_scaling_function(2 * t - 1, -2.0, rolloff, 2 * weight, values)
        _add_scaling_function(0.5 - t, 1.0, rolloff, -weight, values)
    else:
        _add_scaling_function(t, -1.0, rolloff, weight, values)


@lean
def _add_scaling_function(start: float, step: float, rolloff: float, weight: float, values: np.ndarray) -> None:
    """Add weight phi(start + k step) to values[k], for a whole-numbered step."""
    sine = np.sin(np.pi * start)
    flip = 1.0 if step % 2 == 0 else -1.0
    slow_cos, slow_sin = np.cos(np.pi * rolloff * start), np.sin(np.pi * rolloff * start)
    turn_cos, turn_sin = np.cos(np.pi * rolloff * step), np.sin(np.pi * rolloff * step)
    for k in range(values.size):
        t = start + k * step
        values[k] += weight * (np.pi / 2) * _sinc(t, sine) * _sinc(rolloff * t + 0.5, slow_cos)
        sine *= flip
        slow_cos, slow_sin = slow_cos * turn_cos - slow_sin * turn_sin, slow_sin * turn_cos + slow_cos * turn_sin


@inlined
def _sinc(t: float, sine: float) -> float:
    """sinc(t) from sin(pi t). Near zero the given sine has too few correct digits, and a series takes over."""
    angle = np.pi * t
    square = angle * angle
    series = 1 - square * (1 / 6 - square * (1 / 120 - square * (1 / 5040)))
    return series if square < 2e-3 else sine / angle


@inlined
def fill_phases(t: float, rolloff: float, phases: np.ndarray) -> None:
    phases[0] = t
    phases[1], phases[2] = np.sin(np.pi * t), np.cos(np.pi * t)
    phases[3], phases[4] = np.sin(np.pi * rolloff * t), np.cos(np.pi * rolloff * t)


@lean
def add_projection(x: np.ndarray, z: np.ndarray, rolloff: float, weight: float, row: np.ndarray) -> None:
    """Add weight Q(x, z[:, j]) to row[j], from the phases of the points; Q(x, z) sums phi(x - k) phi(z - k) over k."""
    t, sine, cosine, slow_sin, slow_cos = x[0], x[1], x[2], x[3], x[4]
    for j in range(row.size):
        difference = t - z[0, j]
        slow = slow_cos * z[4, j] + slow_sin * z[3, j]
        envelope = _sinc(rolloff * difference + 0.5, slow) + _sinc(rolloff * difference - 0.5, -slow)
        left, right = sine * z[2, j], cosine * z[1, j]
        row[j] += weight / 2 * envelope * (np.pi / 2 * _sinc(difference, left - right) - rolloff * (left + right))


@inlined
def morlet(t: float) -> float:
    return np.cos(1.75 * t) * decay(t * t / 2)


@inlined
def b_spline(t: float, degree: int) -> float:
    """The centred B-spline, summed from the nearer end of its support, where the terms do not cancel."""
    reach = (degree + 1) / 2 - abs(t)
    total = 0.0
    coefficient = 1.0
    for factor in range(2, degree + 1):
        coefficient /= factor
    knot = 0
    while knot < reach:
        total += coefficient * (reach - knot) ** degree
        coefficient *= (knot - degree - 1) / (knot + 1)
        knot += 1
    return total
