"""What every method here first asks of a table: its scale, and which of its columns carry nothing of their own."""

import numpy as np

_SAME = 1e-10


def spread(table: np.ndarray) -> np.ndarray:
    """The standard deviation of each column, or 1 for a constant one."""
    return np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), 1.0)


def standardise(table: np.ndarray) -> np.ndarray:
    return np.where(np.ptp(table, axis=0) > 0, (table - table.mean(axis=0)) / spread(table), 0.0)


def redundant_columns(table: np.ndarray) -> dict[int, int | None]:
    """Each constant column, mapped to None, and each that repeats an earlier one in any units, mapped to that one."""
    scaled = standardise(table)
    repeats = np.abs(scaled.T @ scaled) / len(table) > 1 - _SAME
    redundant: dict[int, int | None] = {}
    for column, constant in enumerate(np.ptp(table, axis=0) == 0):
        if constant:
            redundant[column] = None
        elif repeats[column, :column].any():
            redundant[column] = int(repeats[column].argmax())
    return redundant
