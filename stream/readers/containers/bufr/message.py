"""The messages of a file, and their values as ecCodes decodes them."""

import bisect
import functools
import os
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

import eccodes
import numpy as np

from kernelcore.errors import DataError
from stream.readers.containers.bufr.subsets import Subsets

CUT_SHORT = "cut short: the last BUFR message is incomplete"
REPLICATIONS = [f"{kind}DescriptorReplicationFactor" for kind in ("delayed", "shortDelayed", "extendedDelayed")]
NEXT_SUBSET = "subsetNumber"  # stands before each subset among the elements of an uncompressed message
_TABLES = 11  # the category of a message that holds tables, and no observations
_NCEP = 7
_TYPES: dict[str, type] = {}  # of the elements met so far; asking costs as much as reading


def read_messages(file: BinaryIO) -> Iterator["Message"]:
    """Each message that has observations, not yet unpacked."""
    while (handle := eccodes.codes_bufr_new_from_file(file)) is not None:
        message = Message(handle)
        if message.size and message.number("dataCategory") != _TABLES:
            yield message
    # ecCodes passes over a message that was cut within its first word.
    file.seek(-7, os.SEEK_END)
    if file.read().endswith((b"7777B", b"7777BU", b"7777BUF")):
        raise DataError(CUT_SHORT)


class Message(Subsets):
    """One message. Its header can be read at once, and its values after `unpack`."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        weakref.finalize(self, eccodes.codes_release, handle)
        super().__init__(self.number("numberOfSubsets"))
        self.is_compressed = bool(self.number("compressedData"))
        self._ranks_restart = self.size == 1 or self.is_compressed  # otherwise they run on into the next subset
        self._counts: dict[str, np.ndarray] = {}
        self._most: dict[str, int] = {}
        self._read: dict[str, np.ndarray] = {}

    def number(self, key: str) -> int:
        return eccodes.codes_get_long(self.handle, key)

    def numbers(self, key: str) -> np.ndarray:
        return eccodes.codes_get_long_array(self.handle, key)

    @functools.cached_property
    def content(self) -> bytes:
        return eccodes.codes_get_message(self.handle)

    def unpack(self, *, described: bool = False) -> None:
        """Decode the values. With `described`, elements get their units and widths, at several times the cost."""
        eccodes.codes_set_long(self.handle, "skipExtraKeyAttributes", int(not described))
        try:
            eccodes.codes_set_long(self.handle, "unpack", 1)
        except eccodes.CodesInternalError:
            if local := [code for code in self.numbers("unexpandedDescriptors") if _is_local(code)]:
                raise DataError(_needs_local_tables(self.number("bufrHeaderCentre"), local[0])) from None
            raise

    def elements(self) -> Iterator[str]:
        keys = eccodes.codes_bufr_keys_iterator_new(self.handle)
        try:
            while eccodes.codes_bufr_keys_iterator_next(keys):
                key = eccodes.codes_bufr_keys_iterator_get_name(keys)
                if key == NEXT_SUBSET or (key.startswith("#") and "->" not in key):
                    yield key.rpartition("#")[2]
        finally:
            eccodes.codes_bufr_keys_iterator_delete(keys)

    def count(self, element: str) -> int:
        if element not in self._most:
            self._most[element] = int(self._count_by_subset(element).max())
        return self._most[element]

    def has_attribute(self, rank: int, element: str, attribute: str) -> bool:
        return self._is_defined(f"#{rank}#{element}{attribute}")

    def occurrence(self, rank: int, element: str, attribute: str = "") -> np.ndarray:
        if self._ranks_restart:
            return self._values(f"#{rank}#{element}{attribute}")
        counts = self._count_by_subset(element)
        if not counts.any():
            return np.full(1, np.nan)
        places = np.where(counts >= rank, np.cumsum(counts) - counts + rank - 1, -1)
        if attribute:
            return np.concatenate([self._values(f"#{place + 1}#{element}{attribute}") for place in places])
        values = self._values(element)
        return np.where(places >= 0, values[places], np.nan if values.dtype == np.float64 else "")

    def occurrences(self, element: str) -> list[np.ndarray]:
        if self._ranks_restart and len(values := self._values(element)) == self.count(element):
            return list(values[:, None])  # none differs between subsets, so one call has read them all
        return super().occurrences(element)

    def _values(self, key: str) -> np.ndarray:
        if key not in self._read:
            self._read[key] = self._get(key)
        return self._read[key]

    def _get(self, key: str) -> np.ndarray:
        try:
            if (element := key.rpartition("#")[2]) not in _TYPES:
                _TYPES[element] = eccodes.codes_get_native_type(self.handle, key)
            if _TYPES[element] is str:
                return np.array([word.strip() for word in eccodes.codes_get_string_array(self.handle, key)], object)
            return without_marks(eccodes.codes_get_double_array(self.handle, key))
        except eccodes.KeyValueNotFoundError:
            return np.full(1, np.nan)

    def _is_defined(self, key: str) -> bool:
        return bool(eccodes.codes_is_defined(self.handle, key))

    def _count_by_subset(self, element: str) -> np.ndarray:
        if element in self._counts:
            return self._counts[element]
        if self._ranks_restart:
            # Each occurrence has at least one value, so the number of values bounds the search.
            ranks = range(1, self._size(element) + 1)
            counts = [bisect.bisect(ranks, False, key=lambda rank: not self._is_defined(f"#{rank}#{element}"))]
        elif self._subsets_are_alike:
            counts = [self._size(element) // self.size] * self.size
        else:
            counts = [self._size(f"/subsetNumber={number}/{element}") for number in range(1, self.size + 1)]
        return self._counts.setdefault(element, np.array(counts))

    @functools.cached_property
    def _subsets_are_alike(self) -> bool:
        factors = [self.numbers(key) for key in REPLICATIONS if self._size(key)]
        return all(np.array_equal(each, np.tile(each[: len(each) // self.size], self.size)) for each in factors)

    def _size(self, key: str) -> int:
        try:
            return eccodes.codes_get_size(self.handle, key)
        except eccodes.KeyValueNotFoundError:
            return 0


def without_marks(numbers: np.ndarray) -> np.ndarray:
    """With NaN for ecCodes' mark of a missing number."""
    return np.where(numbers == eccodes.CODES_MISSING_DOUBLE, np.nan, numbers)


def _is_local(descriptor: int) -> bool:
    """Whether an element or a sequence has one of the numbers that WMO leaves to each centre."""
    return descriptor // 100_000 in (0, 3) and (descriptor // 1000 % 100 >= 48 or descriptor % 1000 >= 192)


def _needs_local_tables(centre: int, descriptor: int) -> str:
    if centre == _NCEP:
        return (
            f"is BUFR in NCEP's own tables (descriptor {descriptor:06}), as its dumps and PrepBUFR are, which ecCodes "
            "cannot decode; convert it to IODA with NCEP's bufr-query, or use the producer's WMO BUFR"
        )
    return (
        f"could not be decoded: it needs the local BUFR tables of centre {centre} (descriptor {descriptor:06}); "
        "if ecCodes lacks them, name their folder in ECCODES_EXTRA_DEFINITION_PATH"
    )
