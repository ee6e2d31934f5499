"""What makes two inputs the same granule: the same content, or the same name and the same time of observation."""

import json
import math
import re
from typing import NamedTuple, Self

# A file whose first and last times have both moved on by this much is a rolling one, and no correction.
_ROLLED_SECONDS = 60
_ROLLED_SHARE = 0.02  # of its length


def without_gzip(path: str) -> str:
    """A path or a name as it was before the file was gzipped."""
    return re.sub(r"\.gz$", "", path, flags=re.IGNORECASE)


class Extent(NamedTuple):
    """When and by what a granule was observed. Times are whole seconds since 1970.

    >>> monday = Extent(stretches=[(0, 180)], samples=[0, 90, 180])
    >>> Extent([(0, 100)], [0, 50, 100]).is_version_of(monday)
    True
    >>> Extent([(180, 360)], [180, 270, 360]).is_version_of(monday)
    False
    """

    stretches: list[tuple[int, int]]  # the first and last time of each run of observations; none without times
    samples: list[int]  # times that are spread evenly over the rows
    platform: str = ""
    is_empty: bool = False  # it has no rows, not even rejected ones with a time

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls(*json.loads(text))

    def to_json(self) -> str:
        return json.dumps(self, separators=(",", ":"))

    @property
    def first(self) -> float:
        return self.stretches[0][0] if self.stretches else -math.inf

    @property
    def last(self) -> float:
        return self.stretches[-1][1] if self.stretches else math.inf

    def is_version_of(self, earlier: Self) -> bool:
        """Whether new content under an old name corrects the earlier content, rather than being another granule.

        It does if most rows of either lie within the times of the other, so a correction may have fewer rows or more.
        If the earlier has no times, it does unless it would replace rows by nothing.
        """
        if self.platform and earlier.platform and self.platform != earlier.platform:
            return False
        if not earlier.stretches:
            return earlier.is_empty or not self.is_empty
        if not self.stretches:
            return False
        return (self._holds_most_of(earlier) or earlier._holds_most_of(self)) and not self._has_rolled_from(earlier)

    def _holds_most_of(self, other: Self) -> bool:
        held = sum(any(first <= time <= last for first, last in self.stretches) for time in other.samples)
        return 2 * held > len(other.samples)

    def _has_rolled_from(self, earlier: Self) -> bool:
        least = max(_ROLLED_SECONDS, _ROLLED_SHARE * (earlier.last - earlier.first))
        shifts = (self.first - earlier.first, self.last - earlier.last)
        return min(shifts) >= least or max(shifts) <= -least
