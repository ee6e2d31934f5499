"""The columns of one BUFR message. A variable is an ecCodes key, and means one occurrence of it in each subset:

`name`, `#2#name`
    The first, or the second.
`#key#name`
    The one whose rank is the value of `key`.
`#key:6#name`
    The one that goes with the occurrence of `key` that is 6.
`name?0`
    Any of these, with 0 where it is missing.
"""

import functools
import itertools
import re
import weakref
from typing import Any

import eccodes
import numpy as np

_VARIABLE = re.compile(
    r"(#((?P<rank>\d+)|(?P<selector>\w+)(:(?P<number>\d+))?)#)?(?P<element>\w+)(?P<attribute>(->\w+)*)"
    r"(\?(?P<default>\d+))?"
)
_TYPES: dict[str, type] = {}  # of the elements met so far; asking costs as much as reading
_REPLICATIONS = [f"{kind}DescriptorReplicationFactor" for kind in ("delayed", "shortDelayed", "extendedDelayed")]


def selector_of(name: str) -> str | None:
    """The `key` of a variable that is spelt `#key:6#name`."""
    parts = _VARIABLE.fullmatch(name)
    return parts["selector"] if parts and parts["number"] else None


def without_marks(numbers: np.ndarray) -> np.ndarray:
    """With NaN for ecCodes' mark of a missing number."""
    return np.where(numbers == eccodes.CODES_MISSING_DOUBLE, np.nan, numbers)


class Message:
    """One message, whose keys are read as columns with a value for each subset."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self._columns: dict[str, np.ndarray] = {}
        self._occurrences: dict[str, np.ndarray] = {}
        weakref.finalize(self, eccodes.codes_release, handle)
        self.subsets = eccodes.codes_get_long(handle, "numberOfSubsets")
        # Otherwise ranks run on from one subset into the next.
        self._ranks_restart = self.subsets == 1 or eccodes.codes_get_long(handle, "compressedData")

    def get(self, key: str) -> np.ndarray:
        return np.asarray(eccodes.codes_get_array(self.handle, key))

    def key(self, name: str) -> str | None:
        """The ecCodes key that describes a variable, if the message has it."""
        if not (parts := _VARIABLE.fullmatch(name)):
            return None
        if parts["number"] and int(parts["number"]) not in self.listed(parts["selector"]):
            return None
        if parts["selector"] and not self.key(parts["selector"]):
            return None
        key = f"#{parts['rank'] or 1}#{parts['element']}{parts['attribute']}"
        return key if eccodes.codes_is_defined(self.handle, key) else None

    def column(self, name: str) -> np.ndarray:
        """A variable in each subset. A missing number is NaN or ecCodes' mark for it."""
        if name not in self._columns:
            parts = _VARIABLE.fullmatch(name)
            assert parts  # the container asks only for what `key` has found
            column = self._decode(parts)
            if parts["default"] and column.dtype == np.float64:
                column = np.nan_to_num(without_marks(column), nan=int(parts["default"]))
            self._columns[name] = column
        return self._columns[name]

    def occurrences(self, element: str) -> np.ndarray:
        """Every occurrence of a numeric element, by rank and subset. One column may stand for all the subsets."""
        if element not in self._occurrences:
            self._occurrences[element] = without_marks(self._all_ranks(element))
        return self._occurrences[element]

    def listed(self, element: str) -> set[float]:
        """The values that an element takes, such as the numbers of the channels."""
        values = self.occurrences(element)
        return set(values[~np.isnan(values)].tolist())

    def _all_ranks(self, element: str) -> np.ndarray:
        if not self._ranks_restart:
            count = self._counts(element).max()
        elif len(values := self._values(element)) < self.subsets:  # so no occurrence differs between subsets
            return values[:, None]
        else:
            count = len(list(itertools.takewhile(self.key, (f"#{rank}#{element}" for rank in itertools.count(1)))))
        return np.reshape([self._occurrence(rank, element, "") for rank in range(1, count + 1)], (count, self.subsets))

    def _decode(self, parts: re.Match[str]) -> np.ndarray:
        element, attribute = parts.group("element", "attribute")
        if not parts["selector"]:
            return self._occurrence(int(parts["rank"] or 1), element, attribute)
        if parts["number"]:
            matches = self.occurrences(parts["selector"]) == int(parts["number"])
            chosen = {rank + 1: matches[rank] for rank in matches.any(axis=1).nonzero()[0].tolist()}
        else:
            ranks = self.column(parts["selector"])
            chosen = {int(rank): ranks == rank for rank in np.unique(ranks[ranks > 0])}
        column = np.full(self.subsets, np.nan)
        for rank, subsets in chosen.items():
            np.copyto(column, self._occurrence(rank, element, attribute), where=subsets)
        return column

    def _occurrence(self, rank: int, element: str, attribute: str) -> np.ndarray:
        if self._ranks_restart:
            values = self._values(f"#{rank}#{element}{attribute}")
            # A compressed message holds one value for a key that is the same in every subset.
            return values if len(values) == self.subsets else values.repeat(self.subsets)
        counts = self._counts(element)
        if not counts.any():
            return np.full(self.subsets, np.nan)
        places = np.where(counts >= rank, np.cumsum(counts) - counts + rank - 1, -1)
        if attribute:
            return np.concatenate([self._values(f"#{place + 1}#{element}{attribute}") for place in places])
        values = self._values(element)
        return np.where(places >= 0, values[places], np.nan if values.dtype == np.float64 else "")

    def _values(self, key: str) -> np.ndarray:
        try:
            if (element := key.rpartition("#")[2]) not in _TYPES:
                _TYPES[element] = eccodes.codes_get_native_type(self.handle, key)
            if _TYPES[element] is str:
                return np.array([word.strip() for word in eccodes.codes_get_string_array(self.handle, key)], object)
            return eccodes.codes_get_double_array(self.handle, key)
        except eccodes.KeyValueNotFoundError:
            return np.full(1, np.nan)

    def _counts(self, element: str) -> np.ndarray:
        """How often an element occurs in each subset of an uncompressed message."""
        if self._subsets_alike:
            return np.full(self.subsets, self._size(element) // self.subsets)
        return np.array([self._size(f"/subsetNumber={number}/{element}") for number in range(1, self.subsets + 1)])

    @functools.cached_property
    def _subsets_alike(self) -> bool:
        factors = [self.get(key) for key in _REPLICATIONS if self._size(key)]
        return all(np.array_equal(each, np.tile(each[: len(each) // self.subsets], self.subsets)) for each in factors)

    def _size(self, key: str) -> int:
        try:
            return eccodes.codes_get_size(self.handle, key)
        except eccodes.KeyValueNotFoundError:
            return 0
