"""The order of points: sheet by sheet, along a space-filling curve."""

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.geometry import KEY_BITS, curve_keys
from thinning.sharing import for_each, parts


def curve_order(lat: np.ndarray, lon: np.ndarray, sheets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in that order, and the places in it whose row has the sheet and position of the one before.

    NumPy sorts numbers several times faster than it sorts indices. So each row's number goes into the low bits of its
    key, and only the rows that the remaining bits cannot tell apart are sorted again.
    """
    order, row_bits = curve_keys(lat, lon), len(lat).bit_length()
    _pack(order, sheets, int(sheets.max(initial=0)).bit_length(), row_bits)
    for_each(np.ndarray.sort, _sortable_apart(order, sheets))
    tied = _unpack(order, row_bits)
    if not len(tied):
        return order, tied
    rows = order[tied]
    keys, sheets = curve_keys(lat[rows], lon[rows]), sheets[rows]
    finer = np.lexsort([keys, sheets])
    order[tied] = rows[finer]
    return order, tied[1:][(np.diff(keys[finer]) == 0) & (np.diff(sheets[finer]) == 0)]


def _sortable_apart(keys: np.ndarray, sheets: np.ndarray) -> list[np.ndarray]:
    """Rows that come sheet by sheet, as those of a swath do, can be sorted a few sheets at a time, which is quicker."""
    if (sheets[1:] < sheets[:-1]).any():
        return [keys]
    return np.split(keys, sheets.searchsorted([sheets[part.start] for part in parts(len(keys))[1:]]))


@compiled
def _pack(keys: np.ndarray, sheets: np.ndarray, sheet_bits: int, row_bits: int) -> None:
    for row in range(len(keys)):
        key = sheets[row] << (63 - sheet_bits) | keys[row] << (63 - KEY_BITS) >> sheet_bits
        keys[row] = key >> row_bits << row_bits | row


@compiled
def _unpack(packed: np.ndarray, row_bits: int) -> np.ndarray:
    """Leave only the rows, and list the places whose key equals a neighbour's."""
    tied, count, before = np.empty(len(packed) + 1, np.int64), 0, -1
    for i in range(len(packed)):
        key, after = packed[i] >> row_bits, packed[i + 1] >> row_bits if i + 1 < len(packed) else -1
        if (key == before) | (key == after):
            tied[count], count = i, count + 1
        packed[i], before = packed[i] - (key << row_bits), key
    return tied[:count]
