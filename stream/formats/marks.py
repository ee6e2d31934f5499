"""Finding marks: numbers that stand for "missing" though the file does not say so.

A mark is an exactly repeated value that lies far from all the others. What its form says lowers or raises the bar:
-999 is a mark even where it occurs once, while no rain and full ice cover are measurements however they stand out.
A code is a run of nines, the end of an integer type, or a number from 1e20 up. The gap to the other values must be:

- for any repeated value, over 3 times their whole range, and over a quarter of the largest magnitude;
- for a repeated 0, the same in kelvin or pascals, and 25 times their range without units. In other units it is kept;
- for a code, over half its own size, or a tenth from 1,000 up. From 1e20 up, it must be a million times their size;
- for a value that occurs once, or among fewer than 5 others, 1,000 times their size, or 100 times if it is repeated.
"""

import itertools
import math
import re
from collections.abc import Callable

import numpy as np

from stream.formats.units import can_convert, same_units

_MOST_AT_ONE_END = 3  # products have several, such as -999 for no data and -888 for no retrieval
_FEWEST_LEVELS = 5  # fewer distinct values have no spread by which to judge a distance
_FEWEST_ROWS = 20
_FEWEST_IN_A_TAIL = 5  # repeats; the peaks of rounded rain or lightning stand far out, and may be equal by chance
_SAMPLE = 512
_AMOUNT = re.compile(r"(?i)rain|precip|snow|(^|[^a-z]|sea)ice|cloud|cover|frac|conc|count|flash")
_CODE = re.compile(r"-?(99+|99+\.9+|3276[78]|6553[45]|214748\d{4})|-9\.99+|.*e\+[23]\d")


def find_marks(
    stored: np.ndarray,
    *,
    name: str = "",
    units: str = "",
    unpack: Callable[[np.ndarray], np.ndarray] = lambda stored: stored.astype(float),
    declares_fill: bool = False,
    saturation: float = math.inf,
    only_codes: bool = False,
) -> list[float]:
    """The marks among the numbers of a variable.

    Parameters
    ----------
    stored
        A line of numbers, without those that are known to be missing.
    name, units
        Of the variable. The name may be followed by its standard name.
    unpack
        Gives what stored numbers stand for, if they are packed.
    declares_fill
        Whether the variable says what is missing. A value that occurs once is then no mark.
    saturation
        The top of the stated valid range, as stored.
    only_codes
        For coordinates, in which any value may be repeated and far from the next.

    Examples
    --------
    >>> find_marks(np.array([280.5, 281.0, -999.0, 279.5]))
    [-999.0]
    """
    if not len(stored) or not _may_hold_marks(stored, unpack):
        return []
    levels, counts = np.unique(stored, return_counts=True)
    numbers = unpack(levels)

    def is_mark(level: int, others: slice) -> bool:
        if counts[level] == 1 and declares_fill:
            return False
        number, rest = numbers[level], numbers[others]
        if _is_outlying_code(number, rest) or _is_packed_code(float(levels[level]), levels[others]):
            return True
        if only_codes or not rest.any() or levels[level] == saturation:
            return False
        is_in_a_tail = rest[0] == 0 < number and 2 * counts[others][0] > counts[others].sum()
        if len(rest) >= _FEWEST_LEVELS and counts[level] >= (_FEWEST_IN_A_TAIL if is_in_a_tail else 2):
            return _is_far(number, rest, name, units)
        return counts[others].sum() >= _FEWEST_ROWS and _is_of_another_order(number, rest, counts[level])

    # The marks at one end are judged without those at the other, so try each way of trimming, the widest first.
    trims = itertools.product(range(_MOST_AT_ONE_END + 1), repeat=2)
    for low, high in sorted(trims, key=lambda trim: (sum(trim) >= len(levels), -sum(trim))):
        ends = [*range(low), *range(len(levels) - high, len(levels))]
        if 0 < low + high <= len(levels) and all(is_mark(end, slice(low, len(levels) - high)) for end in ends):
            return levels[ends].tolist()
    return []


def _may_hold_marks(stored: np.ndarray, unpack: Callable[[np.ndarray], np.ndarray]) -> bool:
    """A quick test that most variables fail: a code at either end, or a wide gap in a sample that has both ends."""
    ends = np.array([stored.min(), stored.max()])
    if any(is_code(number) for number in (*ends.tolist(), *unpack(ends))):
        return True
    sample = np.sort(np.concatenate([ends, stored[:: len(stored) // _SAMPLE + 1]]).astype(float))
    return bool((sample[1:] - sample[:-1]).max() > (sample[-1] - sample[0]) / 4)


def is_code(number: float) -> bool:
    """Whether a number is a run of nines, the end of an integer type, or above 1e20."""
    return (
        abs(number) > 9
        and _CODE.fullmatch(f"{number:.0f}" if 1e7 <= abs(number) < 1e10 else f"{number:.7g}") is not None
    )


def _is_outlying_code(number: float, others: np.ndarray) -> bool:
    if not is_code(number):
        return False
    if not len(others):  # 99 % or 999 hPa may be all that was measured
        return number <= -99 or 9999 <= number < 1e20
    largest = max(abs(float(others[0])), abs(float(others[-1])))
    if len(others) == 1 and is_code(float(others[0])) and largest > abs(number):  # as 99 % is, beside -999
        return False
    if abs(number) >= 1e20:  # as are counts of molecules
        is_round = abs(number) > 1e36 or f"{abs(number):.7g}".startswith("1e")
        return largest < abs(number) / 1e6 and (largest > 0 or is_round)
    if -10 < number < 0:  # -9.99 may be a frost
        return min(others[0], others[-1]) >= 0
    return _gap(number, others) > abs(number) * (0.5 if abs(number) < 1000 else 0.1)


def _is_packed_code(stored: float, others: np.ndarray) -> bool:
    """Packing may put a measurement on a code, so here the gap must also be wide for the range of the others."""
    is_apart = not len(others) or _gap(stored, others) > (float(others[-1]) - float(others[0])) / 4
    return is_apart and _is_outlying_code(stored, others)


def _is_far(number: float, others: np.ndarray, name: str, units: str) -> bool:
    """Whether the gap to the other values is several times their whole range, and no small part of their size."""
    lowest, highest = sorted((others[0], others[-1]))
    is_amount = _AMOUNT.search(name)
    if (number in (0, 1, 100) and is_amount) or (number in (1, 100) and 0 <= lowest <= highest < number):
        return False
    ranges = 3
    if number == 0 and not same_units(units, "K") and not can_convert(units, "Pa"):
        if units:
            return False
        ranges = 25
    gap = _gap(number, others)
    return gap > ranges * (highest - lowest) and gap > max(abs(number), abs(lowest), abs(highest)) / 4


def _is_of_another_order(number: float, others: np.ndarray, count: int) -> bool:
    """For a value that is not repeated, or others that hardly vary: whether it is hundreds of times their size."""
    return _gap(number, others) > (100 if count > 1 else 1000) * max(abs(others[0]), abs(others[-1]), 1)


def _gap(number: float, others: np.ndarray) -> float:
    return min(abs(number - float(others[0])), abs(number - float(others[-1])))
