"""Taking columns in the order of the curve, which the processor cannot foresee."""

import numpy as np

from kernelcore.jit.decorators import inlined, lean
from kernelcore.jit.lanes import prefetch

_AHEAD = 256  # rows


@inlined
def value_at(column: np.ndarray, rows: np.ndarray, i: int) -> float:
    """column[rows[i]], for a loop over i. It also asks for a later row, or a large granule would wait for it."""
    prefetch(column, rows[np.uint64(min(i + _AHEAD, len(rows) - 1))])
    return column[np.uint64(rows[np.uint64(i)])]


def take_table(columns: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """Some rows of some columns of float64, as (row, column)."""
    if len(columns) > 2:
        return np.stack(columns, axis=1).take(rows, axis=0)  # one cache miss a row, not one a value
    table = np.empty((len(rows), len(columns)))
    _fill_pair(columns[0], columns[-1], rows.astype(np.int64, copy=False), table)
    return table


@lean
def _fill_pair(first: np.ndarray, last: np.ndarray, rows: np.ndarray, table: np.ndarray) -> None:
    """Take a wind's two columns, or a single one, without making a table of all rows first."""
    end = table.shape[1] - 1
    for i in range(len(rows)):
        table[i, 0], table[i, end] = value_at(first, rows, i), value_at(last, rows, i)
