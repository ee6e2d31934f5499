"""The matrix J'J of the normal equations, in single precision.

BLAS is built for larger matrices. On a thousand rows of a hundred columns, this takes a third of its time.
"""

import numpy as np

from kernelcore.jit.decorators import lean
from kernelcore.jit.lanes import WIDTH, load, spread, store

ROUNDING = 1e-7  # about the error of an entry, as a share of the diagonal
_BLOCK_ROWS = 64  # so that a block stays in the processor's first cache


def rough_normal(jacobian: np.ndarray, columns: int) -> np.ndarray:
    """J'J for the first so many columns of a contiguous matrix, whose rows are padded to a multiple of `WIDTH`."""
    width = jacobian.shape[1]
    normal = np.empty((columns, columns))
    _fill_normal(jacobian, np.empty(_BLOCK_ROWS * width, np.float32), np.zeros(width * width, np.float32), normal)
    return normal


@lean
def _fill_normal(jacobian: np.ndarray, block: np.ndarray, sums: np.ndarray, normal: np.ndarray) -> None:
    width = jacobian.shape[1]
    for first in range(0, len(jacobian), _BLOCK_ROWS):
        rows = min(_BLOCK_ROWS, len(jacobian) - first)
        for row in range(rows):
            target = block[row * width : (row + 1) * width]
            for column in range(width):
                target[column] = jacobian[first + row, column]
        # Four rows of the lower triangle at once, which is as many sums as the registers hold.
        for i in range(0, len(normal), 4):
            for j in range(0, i + 1, WIDTH):
                a = b = c = d = spread(np.float32(0))
                for row in range(rows):
                    lanes = load(block, row * width + j)
                    at = np.uint64(row * width + i)
                    a += lanes * block[at]
                    b += lanes * block[at + np.uint64(1)]
                    c += lanes * block[at + np.uint64(2)]
                    d += lanes * block[at + np.uint64(3)]
                place = i * width + j
                store(sums, place, load(sums, place) + a)
                store(sums, place + width, load(sums, place + width) + b)
                store(sums, place + 2 * width, load(sums, place + 2 * width) + c)
                store(sums, place + 3 * width, load(sums, place + 3 * width) + d)
    for i in range(len(normal)):
        for j in range(i + 1):
            normal[i, j] = normal[j, i] = sums[i * width + j]
