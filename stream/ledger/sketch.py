"""A set of any size in 3 kB, which can be had back from any set that is nearly the same.

This is an invertible Bloom lookup table. Each member, a number, is XORed with a checksum into four of 256 cells. Doing
the same with another set cancels what the two share. A cell that is left with one number shows it by the checksum, and
taking that number out of its other cells bares more. If every cell ends empty the answer is exact.
If not, none is given.
"""

import hashlib
from collections.abc import Iterable, Set

MOST_DIFFERENCES = 128  # so many are worked out 999 times in 1,000; over 200 never are
_ROWS = 4  # of cells; a number has one cell in each
_ROW_LENGTH = 64
_NUMBER_BYTES = 8
_CHECK_BYTES = 4
_CELL_BYTES = _NUMBER_BYTES + _CHECK_BYTES


def sketch_of(numbers: Iterable[int]) -> bytes:
    """The sketch of distinct numbers of up to 64 bits."""
    cells = [0] * (_ROWS * _ROW_LENGTH)
    for number in numbers:
        _toggle(cells, number)
    return b"".join(cell.to_bytes(_CELL_BYTES) for cell in cells)


def recover(sketch: bytes, guess: Set[int]) -> set[int] | None:
    """The numbers that a sketch was made of, or None if `guess` is too far from them.

    >>> recover(sketch_of(range(10_000)), guess=set(range(50, 10_050))) == set(range(10_000))
    True
    >>> recover(sketch_of(range(10_000)), guess=set(range(5_000))) is None
    True
    """
    cells = [int.from_bytes(sketch[start : start + _CELL_BYTES]) for start in range(0, len(sketch), _CELL_BYTES)]
    for number in guess:
        _toggle(cells, number)
    differences: set[int] = set()
    while alone := {cell >> 8 * _CHECK_BYTES for cell in cells if _holds_one(cell)} - differences:
        for number in alone:
            _toggle(cells, number)
        differences |= alone
    return None if any(cells) else differences.symmetric_difference(guess)


def _toggle(cells: list[int], number: int) -> None:
    """Put a number in, or take it out if it is in."""
    entry, columns = _entry(number)
    for row, column in enumerate(columns):
        cells[row * _ROW_LENGTH + column % _ROW_LENGTH] ^= entry


def _holds_one(cell: int) -> bool:
    return cell == _entry(cell >> 8 * _CHECK_BYTES)[0]


def _entry(number: int) -> tuple[int, bytes]:
    """The number followed by its checksum, and a random byte for each row."""
    packed = number.to_bytes(_NUMBER_BYTES)
    digest = hashlib.blake2b(packed, digest_size=_CHECK_BYTES + _ROWS).digest()
    return int.from_bytes(packed + digest[:_CHECK_BYTES]), digest[_CHECK_BYTES:]
