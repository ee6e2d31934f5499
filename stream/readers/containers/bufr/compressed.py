"""Reading compressed messages that are laid out like one that ecCodes has decoded.

ecCodes builds an object for every element of every message, which for a spectrum takes most of the time of a whole
thinning. But the messages of a file nearly always share one layout. So ecCodes decodes the first and says how each
element is packed, and the others are read straight from their bits. Any that differs goes to ecCodes.

In a compressed message (WMO Manual on Codes, FM 94, regulation 94.6.3) each element is stored as its lowest value, then
six bits that give the width of an increment, and then one increment for each subset. All ones means missing.
"""

import functools
import operator
from collections import defaultdict
from collections.abc import Iterable

import eccodes
import numpy as np

from kernelcore.jit.decorators import any_int, compiled
from stream.readers.containers.bufr.message import REPLICATIONS, Message, without_marks
from stream.readers.containers.bufr.subsets import Subsets

_TABLE_KEYS = ("masterTablesVersionNumber", "localTablesVersionNumber", "bufrHeaderCentre", "bufrHeaderSubCentre")
_WIDEST = 32  # bits of a number
_INCREMENT_WIDTH = 6  # bits
_PADDING = 16  # bits; the data end on a whole byte, and in edition 3 on an even one
_SPARE = bytes(8)  # so that reading a number never runs past the end


class Layout:
    """How each element of a message is packed."""

    def __init__(self, model: Message) -> None:
        """`model` is compressed, and was unpacked with its descriptions."""
        self.elements = list(model.elements())
        self.places: dict[str, list[int]] = defaultdict(list)  # of each element's occurrences
        for place, element in enumerate(self.elements):
            self.places[element].append(place)
        self.widths, self.scales, self.references = np.zeros((3, len(self.elements)), np.int64)
        self.is_text = np.zeros(len(self.elements), bool)
        for element, places in self.places.items():
            self.widths[places] = model.numbers(f"{element}->width")
            self.scales[places] = model.numbers(f"{element}->scale")
            self.references[places] = model.numbers(f"{element}->reference")
            self.is_text[places] = eccodes.codes_get_native_type(model.handle, f"#1#{element}") is str
        self._signature = _signature(model)
        self._factor_places = [place for element in REPLICATIONS for place in self.places.get(element, ())]
        self._factors = [factor for each in REPLICATIONS for (factor, *_) in model.occurrences(each)]

    @classmethod
    def of(cls, model: Message) -> "Layout | None":
        """The layout of a message, if reading by it gives exactly what ecCodes gives.

        It does not for one with a bitmap of quality marks, for instance.
        """
        if not model.is_compressed:
            return None
        try:
            layout = cls(model)
        except (eccodes.CodesInternalError, ValueError):  # an element has no width of its own
            return None
        batch = Batch(layout)
        theirs = without_marks(eccodes.codes_get_double_array(model.handle, "numericValues"))
        if len(theirs) != model.size * len(layout.elements) or not batch.add(model):
            return None
        numeric = np.flatnonzero(~layout.is_text)
        is_same = np.array_equal(batch.decode(numeric), theirs.reshape(model.size, -1).T[numeric], equal_nan=True)
        return layout if is_same else None

    def locate(self, message: Message) -> tuple[np.ndarray, np.ndarray] | None:
        """The bit at which each element starts, and its stored value if that is one for all subsets, or else -1.

        None if the message is not laid out so.
        """
        if not message.is_compressed or _signature(message) != self._signature:
            return None
        section = message.number("offsetSection4")
        begin, end = 8 * (section + 4), 8 * min(section + message.number("section4Length"), len(message.content))
        starts, common = np.empty((2, len(self.elements)), np.int64)
        data = np.frombuffer(message.content + _SPARE, np.uint8)
        reached = _walk(data, begin, end, message.size, self.widths, self.is_text, starts, common)
        is_alike = end - _PADDING < reached <= end and common[self._factor_places].tolist() == self._factors
        return (starts, common) if is_alike else None


class Batch(Subsets):
    """Messages of one layout. All are added before any is read, and an element is decoded only when it is asked for."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(0)
        self._layout = layout
        self.contents: list[bytes] = []
        self._starts: list[np.ndarray] = []
        self._sizes: list[int] = []
        self._common = np.empty(0, np.int64)

    def add(self, message: Message) -> bool:
        """Take a message in, if it has the layout."""
        if (located := self._layout.locate(message)) is None:
            return False
        starts, common = located
        self._common = np.where(common == self._common, common, -1) if self.size else common
        self.contents.append(message.content)
        self._starts.append(starts.astype(np.int32))  # a message has at most 2**24 bytes
        self._sizes.append(message.size)
        self.size += message.size
        return True

    def elements(self) -> Iterable[str]:
        return self._layout.elements

    def count(self, element: str) -> int:
        return len(self._layout.places.get(element, ()))

    def has_attribute(self, rank: int, element: str, attribute: str) -> bool:
        return False

    def occurrence(self, rank: int, element: str, attribute: str = "") -> np.ndarray:
        if attribute or not 0 < rank <= self.count(element):
            return np.full(1, np.nan)
        place = self._layout.places[element][rank - 1]
        return self._constants[place : place + 1] if self._common[place] >= 0 else self.decode(np.array([place]))[0]

    def decode(self, places: np.ndarray, *, first_only: bool = False) -> np.ndarray:
        """The values at some places of the layout, by place and subset."""
        layout = self._layout
        data, origins, starts, sizes, steps = self._joined
        sizes = np.ones(1, np.int64) if first_only else sizes
        values = np.empty((len(places), 1 if first_only else self.size))
        _decode(data, origins, starts, sizes, places, layout.widths, layout.references, steps, values)
        return values

    @functools.cached_property
    def _constants(self) -> np.ndarray:
        """By place, the value of each element that is the same in every subset."""
        constants = np.full(len(self._common), np.nan)
        places = np.flatnonzero(self._common >= 0)
        constants[places] = self.decode(places, first_only=True)[:, 0]
        return constants

    @functools.cached_property
    def _joined(self) -> tuple[np.ndarray, ...]:
        data = np.frombuffer(b"".join([*self.contents, _SPARE]), np.uint8)
        origins = 8 * np.cumsum([0, *map(len, self.contents)])
        scales, which = np.unique(self._layout.scales, return_inverse=True)
        steps = np.array(list(map(_step, scales.tolist())))[which]
        return data, origins, np.stack(self._starts, axis=1), np.array(self._sizes), steps


def _signature(message: Message) -> list[int]:
    return [*map(message.number, _TABLE_KEYS), *message.numbers("unexpandedDescriptors")]


def _step(scale: int) -> float:
    """Ten to the power of minus `scale`, one factor at a time as in ecCodes, so that values agree to the last bit."""
    return functools.reduce(operator.truediv if scale > 0 else operator.mul, [10] * abs(scale), 1.0)


@compiled
def _bits(data: np.ndarray, start: int, width: int) -> int:
    """The number in `width` bits, of which there are at most 32."""
    first = start >> 3
    word = 0
    for byte in range(first, first + 5):
        word = word << 8 | any_int(data[byte])
    return word >> (40 - (start & 7) - width) & (1 << width) - 1


@compiled
def _walk(
    data: np.ndarray,
    begin: int,
    end: int,
    subsets: int,
    widths: np.ndarray,
    is_text: np.ndarray,
    starts: np.ndarray,
    common: np.ndarray,
) -> int:
    """Fill in `starts` and `common`, as `Layout.locate` describes them. Gives the bit after the last element, or -1."""
    bit = begin
    for place, width in enumerate(widths):
        if width < 0 or bit + width + _INCREMENT_WIDTH > end:
            return -1
        step = _bits(data, bit + width, any_int(_INCREMENT_WIDTH))
        if not is_text[place] and max(width, step) > _WIDEST:
            return -1
        starts[place] = bit
        common[place] = -1 if step or is_text[place] else _bits(data, bit, width)
        bit += width + _INCREMENT_WIDTH + subsets * step * (8 if is_text[place] else 1)
    return bit


@compiled
def _decode(
    data: np.ndarray,
    origins: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    places: np.ndarray,
    widths: np.ndarray,
    references: np.ndarray,
    steps: np.ndarray,
    values: np.ndarray,
) -> None:
    for row, place in enumerate(places):
        width, column = widths[place], 0
        for message, size in enumerate(sizes):
            bit = origins[message] + starts[place, message]
            lowest = _bits(data, bit, width)
            increment_width = _bits(data, bit + width, any_int(_INCREMENT_WIDTH))
            bit += width + _INCREMENT_WIDTH
            for subset in range(size):
                increment = _bits(data, bit + subset * increment_width, increment_width)
                is_ones = increment == (1 << increment_width) - 1 if increment_width else lowest == (1 << width) - 1
                number = (lowest + increment + references[place]) * steps[place]
                values[row, column + subset] = np.nan if is_ones and width > 1 else number
            column += size
