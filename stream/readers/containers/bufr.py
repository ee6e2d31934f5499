"""BUFR, through ecCodes. The subsets of all messages are the rows, and ecCodes' keys are the variables.

`bufr_message` says how a variable is spelt, and `bufr_winds` adds the quality indices of motion vectors.
"""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import load_eccodes
from stream.readers.containers.container import Container, Variable, refuse_too_many

eccodes = load_eccodes("BUFR")  # before the modules that import it themselves, so that a missing extra is named

from stream.readers.containers.bufr_message import Message, selector_of, without_marks  # noqa: E402
from stream.readers.containers.bufr_winds import QUALITY_INDICES, quality_index  # noqa: E402

_CUT_SHORT = "cut short: the last BUFR message is incomplete"
_UDUNITS = {"deg": "degree", "Numeric": "1", "NUMERIC": "1", "CCITT IA5": ""}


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

    def __init__(self, messages: Iterator[Message], max_observations: int) -> None:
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
        elements = [name.removeprefix("#1#") for name in names if name.startswith("#1#") and "->" not in name]
        return [*elements, *filter(self.has, QUALITY_INDICES)]

    def has(self, name: str) -> bool:
        if name in QUALITY_INDICES:
            return quality_index(self._first, name) is not None
        return self._first.key(name) is not None

    def get(self, name: str) -> Variable | None:
        if not self.has(name):
            return None
        units, kind = "%", int
        if key := self._first.key(name):
            units = eccodes.codes_get_string(self._first.handle, f"{key}->units")
            kind = eccodes.codes_get_native_type(self._first.handle, key)
        return Variable(
            name,
            {"subset": self._rows},
            {"units": "" if "TABLE" in units.upper() else _UDUNITS.get(units, units)},
            lambda _: self._columns[name],
            is_text=kind is str,
            may_be_whole=kind is int,
        )

    def expect(self, names: Iterable[str]) -> None:
        parts = {name: [_column(self._first, name)] for name in names if self.has(name)}
        listed = {selector: self._first.listed(selector) for name in parts if (selector := selector_of(name))}
        refuse_too_many(self._rows, self._limit)
        for message in self._messages:
            self._rows += message.subsets
            refuse_too_many(self._rows, self._limit)
            for selector, known in listed.items():
                if unknown := message.listed(selector) - known:
                    raise DataError(f"has {selector} {min(unknown):g}, but not in its first message; split the file")
            for name, columns in parts.items():
                columns.append(_column(message, name))
        for name, columns in parts.items():
            column = np.concatenate(columns)
            self._columns[name] = without_marks(column) if column.dtype == np.float64 else column


def _column(message: Message, name: str) -> np.ndarray:
    if name not in QUALITY_INDICES:
        return message.column(name)
    found = quality_index(message, name)
    return np.full(message.subsets, np.nan) if found is None else found


def _messages(file: BinaryIO) -> Iterator[Message]:
    """Each message that has observations. Category 11 holds NCEP's tables."""
    while (handle := eccodes.codes_bufr_new_from_file(file)) is not None:
        message = Message(handle)
        if message.subsets and eccodes.codes_get_long(handle, "dataCategory") != 11:
            eccodes.codes_set_long(handle, "unpack", 1)
            yield message
    # ecCodes passes over a message that was cut within its first word.
    file.seek(-7, os.SEEK_END)
    if file.read().endswith((b"7777B", b"7777BU", b"7777BUF")):
        raise DataError(_CUT_SHORT)
