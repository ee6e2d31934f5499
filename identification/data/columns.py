"""What every method here first asks of a table: its scale, and which columns and rows carry nothing of their own."""

from typing import NamedTuple

import numpy as np

from kernelcore.errors import DataError

_SAME = 1e-10
_SLOW = 0.5  # the autocorrelation from row to row above which a signal is slow
_FORGOTTEN = 0.1  # the autocorrelation below which a signal has forgotten its value
_SPIKE = 20  # times the usual range
_LEAST_ROWS = 20


def spans(table: np.ndarray) -> np.ndarray:
    """The range of each column. Refuses values whose squares would overflow or vanish."""
    low, high = table.min(axis=0).astype(np.float64), table.max(axis=0)
    if max(-low.min(initial=0), high.max(initial=0)) > 1e100 or np.any((low < high) & (high - low < 1e-100)):
        raise DataError("the values are too large or too small to square; change their units")
    return high - low


def spread(table: np.ndarray) -> np.ndarray:
    """The standard deviation of each column, or 1 for a constant one."""
    return np.where(spans(table) > 0, table.std(axis=0), 1.0)


def standardise(table: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a standard deviation of 1. A constant one becomes 0."""
    return np.where(spans(table) > 0, (table - table.mean(axis=0)) / spread(table), 0.0)


def is_outside(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each value lies beyond a range by more than a tenth of it."""
    return abs(values - (low + high) / 2) > 0.6 * (high - low)


class Spikes(NamedTuple):
    """The rows of a column that lie far outside its usual range, `low` to `high`."""

    rows: np.ndarray
    low: float
    high: float


def find_spikes(column: np.ndarray) -> Spikes | None:
    """The values so far out that they would rule a fit, as a logger's -9999 does, if there are any."""
    if not np.isfinite(column).any():
        return None
    low, high = np.nanquantile(column, [0.02, 0.98])
    rows = np.flatnonzero(np.abs(column - (low + high) / 2) > _SPIKE * (high - low))
    return Spikes(rows, low, high) if len(rows) and high > low else None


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


def copied_rows(table: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The rows that repeat an earlier one, and would predict it. Where the target has few levels, repeats are data."""
    copies = np.zeros(len(target), bool)
    levels = len(np.unique(target))
    if _LEAST_ROWS <= levels < len(target):
        firsts = np.unique(np.column_stack([target, table]), axis=0, return_index=True)[1]
        if 2 * levels > len(firsts):
            copies = ~np.isin(np.arange(len(target)), firsts)
    return copies


def memory(table: np.ndarray, target: np.ndarray) -> int:
    """If the rows are slow signals in time, how many it takes the target to forget its value, up to an eighth; else 0.

    Sorting a table makes one variable slow, or the target monotonic, and a designed grid holds its slow variables.
    """
    steps = np.diff(target)
    if len(target) < _LEAST_ROWS or not steps.min() < 0 < steps.max() or not _are_slow(target):
        return 0
    if np.count_nonzero(_are_slow(table) & (np.mean(table[1:] != table[:-1], axis=0) > 0.5)) < 2:
        return 0
    power = np.abs(np.fft.rfft(standardise(target), 2 * len(target))) ** 2
    correlations = np.fft.irfft(power)[: len(target)] / len(target)
    return min(int(np.argmax(correlations < _FORGOTTEN)), len(target) // 8)


def _are_slow(table: np.ndarray) -> np.ndarray:
    scaled = standardise(table)
    return np.mean(scaled[1:] * scaled[:-1], axis=0) > _SLOW
