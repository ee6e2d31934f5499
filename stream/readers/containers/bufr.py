"""BUFR, through ecCodes. The subsets of all messages are the rows, and ecCodes' keys are the variables.

A key without a rank means its first occurrence in each subset. In `#key#name`, the value of `key` is the rank.
"""

import contextlib
import functools
import os
import re
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from kernelcore.errors import DataError, UsageError
from stream.readers.containers.container import Container, Variable, refuse_too_many

try:
    import eccodes
except (ImportError, RuntimeError):
    raise UsageError("reading BUFR needs ecCodes: pip install 'tsvr[bufr]'") from None

_RANKED = re.compile(r"(?:#(\w+)#)?(\w+)((?:->\w+)*)")
_CUT_SHORT = "cut short: the last BUFR message is incomplete"
_TYPES: dict[str, type] = {}  # of the elements met so far; asking costs as much as reading
_UDUNITS = {"deg": "degree", "Numeric": "1", "NUMERIC": "1", "CCITT IA5": ""}
_REPLICATIONS = [f"{kind}DescriptorReplicationFactor" for kind in ("delayed", "shortDelayed", "extendedDelayed")]
# ecCodes would print its own account of each fault that is also raised as an error.
_LOG = Path(os.devnull).open("w")  # noqa: SIM115
eccodes.codes_context_set_logging(_LOG)


@contextlib.contextmanager
def open_bufr(path: Path, max_observations: int) -> Iterator["BufrContainer"]:
    try:
        with path.open("rb") as file:
            yield BufrContainer(_messages(file), max_observations)
    except eccodes.PrematureEndOfFileError:
        raise DataError(_CUT_SHORT) from None
    except eccodes.CodesInternalError as error:
        raise DataError(f"damaged BUFR, or tables that ecCodes does not have ({error})") from None


class BufrContainer(Container):
    """Described by its first message, and decoded one message at a time, since an unpacked message is large."""

    kind = "bufr"

    def __init__(self, messages: Iterator["_Message"], max_observations: int) -> None:
        self._messages, self._limit = messages, max_observations
        if (first := next(messages, None)) is None:
            raise DataError("holds no BUFR message with observations")
        self._first = first
        self._columns: dict[str, np.ndarray] = {}
        self._rows = self._first.subsets
        self.attributes = {
            "descriptors": " ".join(f"{code:06}" for code in self._first.get("unexpandedDescriptors")),
            "dataCategory": int(self._first.get("dataCategory")[0]),
        }

    def names(self) -> list[str]:
        keys = eccodes.codes_bufr_keys_iterator_new(self._first.handle)
        names = []
        while eccodes.codes_bufr_keys_iterator_next(keys):
            names.append(eccodes.codes_bufr_keys_iterator_get_name(keys))
        eccodes.codes_bufr_keys_iterator_delete(keys)
        return [name.removeprefix("#1#") for name in names if name.startswith("#1#") and "->" not in name]

    def has(self, name: str) -> bool:
        return self._first.key(name) is not None

    def get(self, name: str) -> Variable | None:
        if (key := self._first.key(name)) is None:
            return None
        units = eccodes.codes_get_string(self._first.handle, f"{key}->units")
        attributes = {"units": "" if "TABLE" in units.upper() else _UDUNITS.get(units, units)}
        kind = eccodes.codes_get_native_type(self._first.handle, key)
        return Variable(
            name, {"subset": self._rows}, attributes, lambda _: self._columns[name], kind is str, kind is int
        )

    def expect(self, names: Iterable[str]) -> None:
        parts = {name: [self._first.column(name)] for name in names if self.has(name)}
        refuse_too_many(self._rows, self._limit)
        for message in self._messages:
            self._rows += message.subsets
            refuse_too_many(self._rows, self._limit)
            for name, columns in parts.items():
                columns.append(message.column(name))
        for name, columns in parts.items():
            column = np.concatenate(columns)
            if column.dtype == np.float64:
                column[column == eccodes.CODES_MISSING_DOUBLE] = np.nan
            self._columns[name] = column


class _Message:
    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self._columns: dict[str, np.ndarray] = {}
        weakref.finalize(self, eccodes.codes_release, handle)
        self.subsets = eccodes.codes_get_long(handle, "numberOfSubsets")
        # Otherwise ranks run on from one subset into the next.
        self._ranks_restart = self.subsets == 1 or eccodes.codes_get_long(handle, "compressedData")

    def get(self, key: str) -> np.ndarray:
        return np.asarray(eccodes.codes_get_array(self.handle, key))

    def key(self, name: str) -> str | None:
        """The ecCodes key that describes a variable, if the message has it."""
        if not (parts := _RANKED.fullmatch(name)):
            return None
        rank, element, attribute = parts.groups("1")
        key = f"#{rank if rank.isdigit() else 1}#{element}{attribute}"
        found = eccodes.codes_is_defined(self.handle, key) and (rank.isdigit() or self.key(rank))
        return key if found else None

    def column(self, name: str) -> np.ndarray:
        if name not in self._columns:
            self._columns[name] = self._decode(*_RANKED.fullmatch(name).groups("1"))  # type: ignore[union-attr]
        return self._columns[name]

    def _decode(self, rank: str, element: str, attribute: str) -> np.ndarray:
        if rank.isdigit():
            return self._occurrence(int(rank), element, attribute)
        chosen = self.column(rank)
        column = np.full(self.subsets, np.nan)
        for number in np.unique(chosen[chosen > 0]):
            np.copyto(column, self._occurrence(int(number), element, attribute), where=chosen == number)
        return column

    def _occurrence(self, rank: int, element: str, attribute: str) -> np.ndarray:
        if self._ranks_restart:
            values = self._values(f"#{rank}#{element}{attribute}")
            # A compressed message holds one value for a key that is the same in every subset.
            return values if len(values) == self.subsets else values.repeat(self.subsets)
        counts = self._counts(element)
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


def _messages(file: BinaryIO) -> Iterator[_Message]:
    """Each message that has observations. Category 11 holds NCEP's tables."""
    while (handle := eccodes.codes_bufr_new_from_file(file)) is not None:
        message = _Message(handle)
        if message.subsets and eccodes.codes_get_long(handle, "dataCategory") != 11:
            eccodes.codes_set_long(handle, "unpack", 1)
            yield message
    # ecCodes passes over a message that was cut within its first word.
    file.seek(-7, os.SEEK_END)
    if file.read().endswith((b"7777B", b"7777BU", b"7777BUF")):
        raise DataError(_CUT_SHORT)
