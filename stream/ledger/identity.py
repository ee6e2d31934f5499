"""When new content under an old name replaces the old: only if it covers its variables, times and places."""

import itertools
import json
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

# Places are told by the cubes of space that hold rows. A cube's number packs its three indices, of so many bits each.
INDEX_BITS = 14
_INDEX_MASK = (1 << INDEX_BITS) - 1
_TO_NEIGHBOURS = [(x << 2 * INDEX_BITS) + (y << INDEX_BITS) + z for x, y, z in itertools.product((0, -1, 1), repeat=3)]


def without_gzip(path: str) -> str:
    """A path or a name as it was before the file was gzipped."""
    return re.sub(r"\.gz$", "", path, flags=re.IGNORECASE)


class Extent(NamedTuple):
    """What a granule has observed, when and where. Times are whole seconds since 1970.

    >>> three_minutes = Extent(stretches=[(0, 180)])
    >>> Extent([(0, 360)]).covers(three_minutes)
    True
    >>> Extent([(1, 181)]).covers(three_minutes)
    False
    """

    stretches: Sequence[tuple[int, int]]  # the first and last time of each run of observations; none without times
    platform: str = ""
    is_empty: bool = False  # it has no rows, not even rejected ones
    kinds: Sequence[int] = ()  # hashes of its variables and of its layers and categories; of very many, the lowest
    kind_count: int = 0
    cubes: Sequence[int] = ()  # ascending
    cube_km: int = 0  # their edge, a power of two; 0 if the places are not known

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        if isinstance(stored, list):  # format 2, which recorded neither variables nor places
            stretches, _, platform, is_empty = stored
            return cls(stretches, platform, is_empty)
        return cls(**stored | {"cubes": list(itertools.accumulate(stored["cubes"]))})

    def to_json(self) -> str:
        """With the steps from each cube's number to the next, which are far shorter than the numbers."""
        steps = [number - before for before, number in itertools.pairwise([0, *self.cubes])]
        return json.dumps(self._asdict() | {"cubes": steps}, separators=(",", ":"))

    @property
    def first(self) -> float:
        return self.stretches[0][0] if self.stretches else -math.inf

    @property
    def last(self) -> float:
        """No granule that begins after this time covers it: any covers an empty one, and none one without times."""
        return self.stretches[-1][1] if self.stretches else math.inf if self.is_empty else -math.inf

    def covers(self, earlier: Self) -> bool:
        """Whether this has all the variables, times and places of an earlier granule. Unknown times are not covered."""
        if earlier.is_empty:
            return True
        if self.platform and earlier.platform and self.platform != earlier.platform:
            return False
        return self._covers_times(earlier) and self._covers_kinds(earlier) and self._covers_places(earlier)

    def _covers_times(self, earlier: Self) -> bool:
        return bool(earlier.stretches) and all(
            any(begin <= first and last <= end for begin, end in self.stretches) for first, last in earlier.stretches
        )

    def _covers_kinds(self, earlier: Self) -> bool:
        return self.kind_count >= earlier.kind_count and set(earlier.kinds) <= set(self.kinds)

    def _covers_places(self, earlier: Self) -> bool:
        """A neighbouring cube will do, since a correction may leave out a bad row or move the positions a little."""
        km = max(self.cube_km, earlier.cube_km)
        mine = self._cubes_of(km)
        return all(any(cube + step in mine for step in _TO_NEIGHBOURS) for cube in earlier._cubes_of(km))

    def _cubes_of(self, km: int) -> set[int]:
        """The cubes of a longer edge that hold its own."""
        shifts = (0, INDEX_BITS, 2 * INDEX_BITS)
        return {
            sum((cube >> shift & _INDEX_MASK) * self.cube_km // km << shift for shift in shifts) for cube in self.cubes
        }
