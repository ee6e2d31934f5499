"""The smallest linear system that responds as a given one does, by balanced truncation.

Each averaged function keeps its own states, and all of them describe the same few of the plant. Design tools turn a
system into polynomials, whose roots are lost in rounding once it has dozens of states.
"""

from typing import NamedTuple

import numpy as np

_MEMORY = 1000  # samples; slower poles are weighed as if they forgot after so many
_FREQUENCIES = np.union1d(np.geomspace(0.1 / _MEMORY, 1, 60), np.linspace(0, np.pi, 100))
_DOUBLINGS = 16  # which cover 65 times the memory
_ROUNDING = 1e-8  # of slopes that were taken by finite differences


class System(NamedTuple):
    """x[n+1] = A x[n] + B u[n], y[n] = C x[n] + D u[n]."""

    A: np.ndarray
    B: np.ndarray
    C: np.ndarray
    D: np.ndarray

    def response(self, points: np.ndarray) -> np.ndarray:
        """The transfer function at points of the complex plane, as an array of (point, output, input)."""
        identity = np.eye(len(self.A))
        return np.array([self.C @ np.linalg.solve(point * identity - self.A, self.B) + self.D for point in points])


def reduced(system: System, tolerance: float) -> System:
    """Drop as many states as leaves the response at each frequency within `tolerance` of its size plus the typical one.

    Balancing needs a stable system. It is therefore done on the responses times a decaying exponential, which keeps
    the poles of an integrating or unstable plant.
    """
    A, B, C, D = system
    if not len(A):
        return system
    radius = max(1.0, np.abs(np.linalg.eigvals(A)).max() * (1 + 1 / _MEMORY))
    reached, seen = _gramian_root(A / radius, B), _gramian_root(A.T / radius, C.T)
    left, sizes, right = np.linalg.svd(seen.T @ reached, full_matrices=False)
    count = int(np.count_nonzero(sizes > 1e-3 * _ROUNDING * sizes[0]))
    into = (seen @ left[:, :count] / np.sqrt(sizes[:count])).T
    back = reached @ right[:count].T / np.sqrt(sizes[:count])
    A, B, C = into @ A @ back, into @ B, C @ back

    def first(states: int) -> System:
        return System(A[:states, :states], B[:states], C[:, :states], D)

    points = radius * np.exp(1j * _FREQUENCIES)
    exact = first(count).response(points)
    typical = np.sqrt(np.trapezoid(np.abs(exact) ** 2, _FREQUENCIES, axis=0) / np.pi)
    allowed = tolerance * (np.abs(exact) + typical) + _ROUNDING * typical.max()
    for states in range(count):
        # Truncation errs at least by the size of the first state that it drops.
        if sizes[states] / radius <= np.linalg.norm(allowed.max(axis=0)) and (
            np.all(np.abs(first(states).response(points) - exact) <= allowed)
        ):
            return first(states)
    return first(count)


def _gramian_root(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """R with R R' = the sum of A^k B B' A'^k. Working on the root keeps twice the digits that the sum itself would."""
    for _ in range(_DOUBLINGS):
        B = np.asarray(np.linalg.qr(np.hstack([B, A @ B]).T, mode="r")).T
        A = A @ A
    return B
