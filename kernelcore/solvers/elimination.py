"""Small symmetric systems of equations, solved in compiled code.

A system is the upper triangle of its matrix, with the right-hand sides beside it, padded to whole vectors.
LAPACK would bring its own threads, and results that depend on their number.
"""

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, load, store

_NEGLIGIBLE = 1e-9  # an unknown whose diagonal shrinks to this share is lost in rounding error, and is set to zero


@compiled
def eliminate(system: np.ndarray, unknowns: int) -> np.ndarray:
    """Gaussian elimination on an upper triangle. Returns the reciprocal of each pivot, or 0 if that is negligible."""
    floors, reciprocals = np.empty(unknowns), np.empty(unknowns)
    for row in range(unknowns):
        floors[row] = _NEGLIGIBLE * system[row, row]
    for row in range(unknowns):
        line = system[row]
        reciprocals[row] = reciprocal = 1 / line[row] if line[row] > floors[row] else 0.0
        for first in range(row & -WIDTH, len(line), WIDTH):
            scaled = load(line, first) * reciprocal
            for later in range(row + 1, min(first + WIDTH, unknowns)):
                store(system[later], first, load(system[later], first) - scaled * line[later])
    return reciprocals


@compiled
def substitute_back(system: np.ndarray, reciprocals: np.ndarray, targets: int) -> np.ndarray:
    """The solutions for the first right-hand sides of an eliminated system, as (target, unknown)."""
    unknowns = len(reciprocals)
    solved = np.empty((targets, unknowns))
    for q in range(targets):
        for row in range(unknowns):
            solved[q, row] = system[row, unknowns + q]
        for row in range(unknowns - 1, -1, -1):
            solved[q, row] = known = solved[q, row] * reciprocals[row]
            for earlier in range(row):
                solved[q, earlier] -= system[earlier, row] * known
    return solved
