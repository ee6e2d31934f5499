"""The variables of BUFR. Each is an ecCodes key, and means one occurrence of it in each subset:

`name`, `#2#name`
    The first, or the second.
`#key#name`
    The one whose rank is the value of `key`.
`#key:6#name`
    The one that goes with the occurrence of `key` that is 6.
`#channel:6#name`
    The one that belongs to channel 6, however the message numbers its channels.
`name?0`
    Any of these, with 0 where it is missing.
"""

import functools
import re
from typing import NamedTuple

import numpy as np

from stream.readers.containers.bufr.subsets import Ranks, Subsets

CHANNEL = "channel"
PRECISE_SECOND = "secondsWithinAMinuteMicrosecond"  # descriptor 0 04 007, which answers to `second` too
_VARIABLE = re.compile(
    r"(#((?P<rank>\d+)|(?P<label>\w+)(:(?P<number>\d+))?)#)?(?P<element>\w+)(?P<attribute>(->\w+)*)"
    r"(\?(?P<default>\d+))?"
)


class Spelling(NamedTuple):
    """The parts of a variable's name. Those that it lacks are None."""

    rank: int | None
    label: str | None
    number: int | None
    element: str
    attribute: str
    default: int | None


@functools.lru_cache(1 << 16)  # a sounder asks about each of its channels several times
def spelling_of(name: str) -> Spelling | None:
    if not (parts := _VARIABLE.fullmatch(name)):
        return None
    rank, number, default = (int(text) if text else None for text in parts.group("rank", "number", "default"))
    return Spelling(rank, parts["label"], number, parts["element"], parts["attribute"], default)


def find_key(subsets: Subsets, name: str) -> tuple[int, str, str] | None:
    """The rank, element and attribute of an occurrence that describes a variable, if the subsets have the variable."""
    if (spelt := _spelling_in(subsets, name)) is None:
        return None
    if spelt.label and spelt.number is None:
        ranks: Ranks = [(1, True)] * bool(subsets.count(spelt.label))
    else:
        ranks = _ranks(subsets, spelt)
    if not ranks or not 0 < (rank := ranks[0][0]) <= subsets.count(spelt.element):
        return None
    is_there = not spelt.attribute or subsets.has_attribute(rank, spelt.element, spelt.attribute)
    return (rank, spelt.element, spelt.attribute) if is_there else None


def read_column(subsets: Subsets, name: str) -> np.ndarray:
    """A variable's value in each subset, or one that holds for all. A missing number is NaN."""
    spelt = _spelling_in(subsets, name)
    assert spelt  # the container asks only for what `find_key` has found
    if spelt.label == CHANNEL and spelt.element == "waveNumber":
        return _wave_number(subsets, int(spelt.number or 0))
    column = np.full(1, np.nan)
    for rank, where in _ranks(subsets, spelt):
        values = subsets.occurrence(rank, spelt.element, spelt.attribute)
        column = values if where is True else np.where(where, values, column)
    if spelt.label == CHANNEL and spelt.element == "scaledIasiRadiance":
        column = column / 10 ** read_column(subsets, f"#{CHANNEL}:{spelt.number}#channelScaleFactor")
    if spelt.default is not None and column.dtype == np.float64:
        column = np.where(np.isnan(column), spelt.default, column)
    return column


def _spelling_in(subsets: Subsets, name: str) -> Spelling | None:
    spelt = spelling_of(name)
    if spelt and spelt.element == "second" and not subsets.count("second"):
        return spelt._replace(element=PRECISE_SECOND)
    return spelt


def _ranks(subsets: Subsets, spelt: Spelling) -> Ranks:
    if not spelt.label:
        return [(1 if spelt.rank is None else spelt.rank, True)]
    if spelt.number is None:
        ranks = subsets.occurrence(1, spelt.label)
        return [(int(rank), ranks == rank) for rank in np.unique(ranks[ranks > 0])]
    if spelt.label != CHANNEL:
        return subsets.numbered(spelt.label, spelt.element).get(spelt.number, [])
    # A wave number is stated for the ends of a band, and goes by the band's rank.
    channels = subsets.channels("endChannel" if spelt.element == "waveNumber" else spelt.element)
    return [(1, True)] if channels is None else channels.get(spelt.number, [])


def _wave_number(subsets: Subsets, channel: int) -> np.ndarray:
    """An interferometer's channels lie evenly between the two wave numbers that are stated for their band."""
    column = np.full(1, np.nan)
    for band, where in (subsets.channels("endChannel") or {}).get(channel, []):
        first, last = (subsets.occurrence(band, end) for end in ("startChannel", "endChannel"))
        low, high = (subsets.occurrence(rank, "waveNumber") for rank in (2 * band - 1, 2 * band))
        column = np.where(where, low + (high - low) * (channel - first) / np.maximum(last - first, 1), column)
    return column
