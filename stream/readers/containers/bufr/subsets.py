"""Rows of BUFR, however they are decoded, and which occurrence of an element belongs to which channel.

An *element* is one of ecCodes' keys, such as `brightnessTemperature`. It may occur many times in a subset, and its
*rank* counts these occurrences from 1.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

# The occurrences that answer to one number: each rank, with the subsets in which it does. True stands for them all.
Ranks = list[tuple[int, np.ndarray | bool]]
_CHANNEL_NUMBERS = ("channelNumber", "tovsOrAtovsOrAvhrrInstrumentationChannelNumber")
_FREQUENCY = "satelliteChannelCentreFrequency"


class Subsets(ABC):
    """The subsets of one message, or of several messages that are laid out alike."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.garbled: dict[str, tuple[int, int]] = {}  # by element: how many channels could be trusted, and of how many
        self._numbered: dict[tuple[str, str], dict[float, Ranks]] = {}
        self._channels: dict[str, dict[float, Ranks] | None] = {}

    @abstractmethod
    def elements(self) -> Iterable[str]:
        """The name of each occurrence of any element, in the order of the data."""

    @abstractmethod
    def count(self, element: str) -> int:
        """How often an element occurs in the subset that has it most."""

    @abstractmethod
    def has_attribute(self, rank: int, element: str, attribute: str) -> bool:
        """Whether something such as `->percentConfidence` is attached to an occurrence."""

    @abstractmethod
    def occurrence(self, rank: int, element: str, attribute: str = "") -> np.ndarray:
        """A value for each subset, or one that holds for all. A missing number is NaN."""

    def occurrences(self, element: str) -> list[np.ndarray]:
        return [self.occurrence(rank, element) for rank in range(1, self.count(element) + 1)]

    def listed(self, element: str) -> set[float]:
        """The values that a numeric element takes."""
        return set(self.numbered(element, element))

    def numbered(self, label: str, element: str) -> dict[float, Ranks]:
        """For each value of `label`, the occurrences of `element` that go with it."""
        if (label, element) not in self._numbered:
            labels = self._labels(label, element) or self.occurrences(label)[: self.count(element)]
            self._numbered[label, element] = _by_number(labels)
        return self._numbered[label, element]

    def channels(self, element: str) -> dict[float, Ranks] | None:
        """The occurrences of an element for each channel, or None if it occurs once and belongs to no channel.

        A channel is known by the number that precedes the element, or by the band of channels that does. Where there
        is neither, each occurrence is a channel, but for those whose frequency was left empty.
        """
        if element not in self._channels:
            self._channels[element] = self._find_channels(element)
        return self._channels[element]

    def _find_channels(self, element: str) -> dict[float, Ranks] | None:
        for label in _CHANNEL_NUMBERS:
            if numbers := self._labels(label, element):
                if (sound := _count_sound(numbers)) < len(numbers):
                    self.garbled[element] = sound, len(numbers)
                return _by_number(numbers[:sound])
        if (starts := self._labels("startChannel", element)) and (ends := self._labels("endChannel", element)):
            return _by_band(starts, ends)
        if self.count(element) <= 1:
            return None
        slots = self._labels(_FREQUENCY, element)
        filled = [rank for rank, frequency in enumerate(slots, 1) if not np.isnan(frequency).all()]
        return {rank: [(rank, True)] for rank in filled or range(1, self.count(element) + 1)}

    def _labels(self, label: str, element: str) -> list[np.ndarray]:
        """The occurrence of `label` before each occurrence of `element`. Nothing unless the two take turns."""
        if not self.count(label) or not self.count(element):
            return []
        seen, before = 0, []  # how many labels precede the first occurrence, and the second
        for name in self.elements():
            seen += name == label
            before += [seen] * (name == element)
            if len(before) == min(self.count(element), 2):
                break
        if not before or not before[0] or before[-1] - before[0] != len(before) - 1:
            return []
        return self.occurrences(label)[before[0] - 1 :][: self.count(element)]


def _by_number(labels: list[np.ndarray]) -> dict[float, Ranks]:
    numbered: dict[float, Ranks] = defaultdict(list)
    for rank, label in enumerate(labels, 1):
        for number, where in _distinct(label):
            numbered[number].append((rank, where))
    return dict(numbered)


def _by_band(starts: list[np.ndarray], ends: list[np.ndarray]) -> dict[float, Ranks]:
    """For each channel, the rank of the band that holds it, given the first and last channel of each band."""
    channels: dict[float, Ranks] = defaultdict(list)
    for rank, (start, end) in enumerate(zip(starts, ends, strict=False), 1):
        for (first, has_first), (last, has_last) in itertools.product(_distinct(start), _distinct(end)):
            if np.any(where := has_first & has_last):
                for channel in range(int(first), int(last) + 1):
                    channels[channel].append((rank, where))
    return dict(channels)


def _count_sound(numbers: list[np.ndarray]) -> int:
    """How far a list of channel numbers can be trusted.

    One that names a channel twice is out of step with its values, as when an encoder has dropped an element. It is
    sound as far as it rises and all the subsets agree on it.
    """
    firsts = np.array([number[0] for number in numbers])
    named = firsts[firsts > 0]
    if len(np.unique(named)) == len(named):
        return len(numbers)
    are_sound = np.append(True, firsts[1:] > firsts[:-1]) & [np.ptp(number) == 0 for number in numbers]
    return int(are_sound.argmin())


def _distinct(values: np.ndarray) -> Iterator[tuple[float, np.ndarray | bool]]:
    """Each number among the values of one occurrence, with the subsets that have it."""
    numbers = set(values.tolist())
    for number in numbers:
        if not math.isnan(number):
            yield number, len(numbers) == 1 or values == number
