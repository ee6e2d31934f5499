"""Which rows a selection learns from, and which it is checked on."""

from typing import NamedTuple

import numpy as np

from identification.data.columns import copied_rows, memory
from identification.data.records import Pairs


class Split(NamedTuple):
    """The rows to use, and what was noticed about them."""

    pairs: Pairs
    held_out: np.ndarray  # marks those that the selection must not see
    leave_out: int  # how many rows on each side of a sample may not serve as its neighbours
    copies: int  # how many rows were dropped because they repeat an earlier one

    @property
    def selecting(self) -> int:
        """How many rows the selection sees."""
        return int(np.count_nonzero(~self.held_out))


def split_rows(pairs: Pairs, depth: int, holdout: float) -> Split:
    """Hold out a share of the rows: the last if they are signals in time, and otherwise some at random.

    `depth` is the longest lag among the variables.
    """
    copies = np.zeros(len(pairs), bool) if depth else copied_rows(pairs.x, pairs.y)
    pairs = pairs[~copies]
    selecting = len(pairs) - round(holdout * len(pairs))
    leave_out = min(max(2 * depth, 10), selecting // 8) if depth else memory(pairs.x[:selecting], pairs.y[:selecting])
    order = np.arange(len(pairs)) if leave_out else np.random.default_rng(0).permutation(len(pairs))
    return Split(pairs, order >= selecting, leave_out, int(copies.sum()))
