"""BUFR, through ecCodes. The subsets of all messages are the rows, and ecCodes' keys are the variables.

`columns` says how a variable is spelt, and `winds` adds the quality indices of motion vectors.
"""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import load_eccodes
from stream.readers.containers.container import Container, Variable, refuse_too_many

eccodes = load_eccodes("BUFR")  # before the modules that import it themselves, so that a missing extra is named

from stream.readers.containers.bufr.columns import (  # noqa: E402
    CHANNEL,
    PRECISE_SECOND,
    find_key,
    read_column,
    spelling_of,
)
from stream.readers.containers.bufr.message import CUT_SHORT, NEXT_SUBSET, Message, read_messages  # noqa: E402
from stream.readers.containers.bufr.subsets import Subsets  # noqa: E402
from stream.readers.containers.bufr.winds import QUALITY_INDICES, is_intermediate, quality_index  # noqa: E402

_UDUNITS = {"deg": "degree", "Numeric": "1", "NUMERIC": "1", "CCITT IA5": "", "/m": "m-1"}
# The descriptors that move what follows to another time, position or level.
_COORDINATES = {*range(4001, 4027), 5001, 5002, 5015, 5016, 6001, 6002, 6015, 6016}
_COORDINATES |= {*range(7001, 7011), 7040, *range(7061, 7066)}


@contextlib.contextmanager
def open_bufr(path: Path, max_observations: int) -> Iterator["BufrContainer"]:
    try:
        with path.open("rb") as file:
            yield BufrContainer(read_messages(file), max_observations)
    except eccodes.PrematureEndOfFileError:
        raise DataError(CUT_SHORT) from None
    except eccodes.CodesInternalError as error:
        raise DataError(f"damaged BUFR, or newer tables than ecCodes has ({error})") from None


class BufrContainer(Container):
    """Described by its first message, and decoded in one pass, since an unpacked message is large."""

    kind = "bufr"

    def __init__(self, messages: Iterator[Message], max_observations: int) -> None:
        self._messages, self._limit = messages, max_observations
        if (first := next(messages, None)) is None:
            raise DataError("holds no BUFR message with observations")
        first.unpack(described=True)
        self._first = first
        self._key = functools.cache(functools.partial(find_key, first))
        self._rows = first.size
        self._columns: dict[str, np.ndarray] = {}
        self._descriptions: dict[tuple[str, str], tuple[str, type]] = {}
        self._measured: set[str] = set()  # the elements whose channels were asked for
        self.attributes = {
            "descriptors": " ".join(f"{code:06}" for code in first.numbers("unexpandedDescriptors")),
            "dataCategory": first.number("dataCategory"),
        }

    @functools.cached_property
    def _elements(self) -> list[str]:
        return list(self._first.elements())

    def names(self) -> list[str]:
        elements = ("second" if name == PRECISE_SECOND else name for name in self._elements if name != NEXT_SUBSET)
        return [*dict.fromkeys(elements), *filter(self.has, QUALITY_INDICES)]

    def has(self, name: str) -> bool:
        """A profile's [match] may also ask for `element=number`: whether the element takes that value."""
        element, _, number = name.partition("=")
        if number.isdecimal():
            return int(number) in self._first.listed(element)
        if name in QUALITY_INDICES:
            return quality_index(self._first, name) is not None
        return self._key(name) is not None

    def get(self, name: str) -> Variable | None:
        if key := self._key(name):
            units, kind = self._describe(*key[1:])
        elif name in QUALITY_INDICES and self.has(name):
            units, kind = "%", int
        else:
            return None
        return Variable(
            name,
            {"subset": self._rows},
            {"units": units},
            lambda _: self._columns[name],
            is_text=kind is str,
            may_be_whole=kind is int,
        )

    def _describe(self, element: str, attribute: str) -> tuple[str, type]:
        """The units and the type that the occurrences of an element share."""
        if (element, attribute) not in self._descriptions:
            first = self._first
            rank = next(r for r in range(1, first.count(element) + 1) if first.has_attribute(r, element, attribute))
            key = f"#{rank}#{element}{attribute}"
            # A statistic, such as a standard deviation, has the units of its element.
            described = key if first.has_attribute(rank, element, f"{attribute}->units") else f"#{rank}#{element}"
            units = eccodes.codes_get_string(first.handle, f"{described}->units")
            units = "" if "TABLE" in units.upper() else _UDUNITS.get(units, units)
            self._descriptions[element, attribute] = units, eccodes.codes_get_native_type(first.handle, key)
        return self._descriptions[element, attribute]

    def notes(self) -> list[str]:
        """What a user should hear of the channels that were asked for."""
        return [
            f"the channel numbers of {element} are garbled after the first {sound} of {count}; the rest were not read"
            for element, (sound, count) in self._first.garbled.items()
        ]

    def repeats(self, name: str) -> bool:
        """Whether a name leaves open which of several occurrences it means."""
        spelt = spelling_of(name)
        if not spelt or spelt.label or spelt.rank or is_intermediate(self._first, spelt.element):
            return False
        return self._first.count(spelt.element) > 1 or len(self._first.channels(spelt.element) or ()) > 1

    def channels(self, name: str) -> tuple[int, ...]:
        """The channels of a measured element that repeats. One that repeats at other places or levels is refused."""
        spelt = spelling_of(name)
        if not spelt or spelt.label or spelt.rank or is_intermediate(self._first, spelt.element):
            return ()
        self._measured.add(spelt.element)
        if not self.repeats(name):
            return ()
        # ecCodes counts the statistics of an element among its occurrences, but gives them no descriptor.
        channels = {
            int(number): ranks[0][0]
            for number, ranks in (self._first.channels(spelt.element) or {}).items()
            if self._first.has_attribute(ranks[0][0], spelt.element, "->code")
        }
        if coordinate := self._coordinate_among(spelt.element, max(channels.values(), default=1)):
            raise DataError(
                f"has {self._first.count(spelt.element)} values of {name} in one subset, each with its own "
                f"{coordinate}; tsvr takes one row from a subset, so choose a value as in '#1#{name}'"
            )
        return tuple(sorted(channels)) if len(channels) > 1 else ()

    def _coordinate_among(self, element: str, count: int) -> str | None:
        """A time, position or level that is stated anew between the first `count` occurrences of an element."""
        between: list[str] = []
        since_last: list[str] = []
        seen = 0  # in this subset
        for name in self._elements:
            seen = 0 if name == NEXT_SUBSET else seen + (name == element)
            if name == element:
                between += since_last if 1 < seen <= count else []
                since_last = []
            else:
                since_last.append(name)
        names = (name for name in dict.fromkeys(between) if self._first.has_attribute(1, name, "->code"))
        return next((name for name in names if self._first.number(f"#1#{name}->code") in _COORDINATES), None)

    def expect(self, names: Iterable[str]) -> None:
        parts: dict[str, list[np.ndarray]] = {name: [] for name in names if self.has(name)}
        spellings = [spelt for name in parts if (spelt := spelling_of(name)) and spelt.number is not None]
        numbered = {(str(spelt.label), spelt.element) for spelt in spellings}
        numbered |= {(CHANNEL, element) for element in self._measured}
        known = {pair: _numbers(self._first, *pair) for pair in sorted(numbered)}
        has_text = any(self._describe(*key[1:])[1] is str for key in map(self._key, parts) if key)
        for subsets in self._decoded(from_bits=not has_text):
            for (label, element), numbers in known.items():
                if unknown := _numbers(subsets, label, element) - numbers:
                    raise DataError(
                        f"has {label} {min(unknown):g} of {element}, but not in its first message; split the file"
                    )
            for name, columns in parts.items():
                column = _column(subsets, name)
                columns.append(column if len(column) == subsets.size else np.broadcast_to(column, subsets.size))
        for name in list(parts):
            columns = parts.pop(name)
            self._columns[name] = columns[0] if len(columns) == 1 else np.concatenate(columns)

    def _decoded(self, *, from_bits: bool) -> Iterator[Subsets]:
        """All the subsets of the file in order, with those of messages that are laid out like the first in batches."""
        refuse_too_many(self._rows, self._limit)
        if (second := next(self._messages, None)) is None:
            yield self._first
            return
        from stream.readers.containers.bufr.compressed import Batch, Layout

        layout = Layout.of(self._first) if from_bits else None
        batch = layout and Batch(layout)
        self._rows = 0
        for message in itertools.chain((self._first, second), self._messages):
            self._rows += message.size
            refuse_too_many(self._rows, self._limit)
            if batch and batch.add(message):
                continue
            if layout and batch and batch.size:
                yield batch
                batch = Batch(layout)
            if message is not self._first:
                message.unpack()
            yield message
        if batch and batch.size:
            yield batch


def _numbers(subsets: Subsets, label: str, element: str) -> set[float]:
    """The channels of an element, or the values of another label that go with it."""
    return set(subsets.channels(element) or [1] if label == CHANNEL else subsets.numbered(label, element))


def _column(subsets: Subsets, name: str) -> np.ndarray:
    found = quality_index(subsets, name) if name in QUALITY_INDICES else read_column(subsets, name)
    return np.full(1, np.nan) if found is None else found
