"""Sorting the fields of one variable by valid time, run, ensemble member and level."""

import re
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.feeds.sources import Source
from stream.forecast.fields import Field


class Slot(NamedTuple):
    """Where a field belongs within one run and valid time."""

    member: tuple[Hashable, int]  # the label that its file gives it, and that file's rank among numbered files
    level: float


class _Family(NamedTuple):
    """What the files of an ensemble's unlabelled members have in common."""

    name: str  # the path, without its numbers
    grid: Hashable
    first_time: float
    label: Hashable


class Stock:
    """The fields of one variable. They are given at the first time of their entries."""

    def __init__(self, fields: list[Field], what: str) -> None:
        self._what = what
        self.rivals: dict[Field, list[Field]] = {}  # of each field that `at` gave, others with as good a claim
        self._by_entry = defaultdict(list)
        self._first_time: dict[Source, float] = {}
        for field in fields:
            self._by_entry[field.entry].append(field.level_index)
        self._by_time = defaultdict(list)
        for entry in self._by_entry:
            for place, time in enumerate(entry.times.tolist()):
                self._by_time[time].append((entry, place))
            self._first_time[entry.source] = min(entry.times.min(), self._first_time.get(entry.source, np.inf))
        self.times = sorted(self._by_time)  # in milliseconds since 1970, with infinity for no time

    def at(self, time: float) -> dict[int, dict[Slot, Field]]:
        """For each run, the fields that are valid at a time."""
        runs: defaultdict[int, defaultdict[float, list[Field]]] = defaultdict(lambda: defaultdict(list))
        for entry, place in self._by_time.get(time, ()):
            levels = runs[int(entry.run_times[place].view(np.int64))]
            for field in (Field(entry, place, level) for level in self._by_entry[entry]):
                levels[field.level].append(field)
        return {
            run: {Slot(member, level): field for level in levels for member, field in self._members(levels[level])}
            for run, levels in runs.items()
        }

    def _members(self, fields: list[Field]) -> list[tuple[tuple[Hashable, int], Field]]:
        """The members among the fields of one run, time and level, which come in the order of their paths."""
        if len(fields) == 1:
            return [((fields[0].entry.member, 0), fields[0])]
        by_label: defaultdict[Any, list[Field]] = defaultdict(list)
        for field in fields:
            by_label[field.entry.member].append(field)
        # An ensemble's own mean, or a single forecast beside it, has no label.
        labels = [label for label in by_label if label is not None]
        labels.sort(key=lambda label: (isinstance(label, str), label))
        groups = [by_label[label] for label in labels] if len(labels) > 1 else [fields]
        return [((one.entry.member, rank), one) for group in groups for rank, one in enumerate(self._numbered(group))]

    def _numbered(self, fields: list[Field]) -> list[Field]:
        """The largest family of files that begin at one time, on one grid, and whose paths differ only in numbers.

        A single file gives way to an ensemble. Any other family on that grid, under another name, is a rival.
        """
        families: defaultdict[_Family, dict[Source, Field]] = defaultdict(dict)
        for field in fields:
            entry, source = field.entry, field.entry.source
            key = _Family(re.sub(r"\d+", "0", source.path), entry.grid_name, self._first_time[source], entry.member)
            if (first := families[key].setdefault(source, field).entry).name != entry.name:
                raise DataError(
                    f"the forecast's {first.name} and {entry.name} could each be {self._what}; "
                    "choose with --forecast-var"
                )
        ranked = {key: [files[each] for each in sorted(files, key=_numbers_in)] for key, files in families.items()}
        chosen, members = max(ranked.items(), key=lambda family: len(family[1]))
        others = [
            family
            for key, family in ranked.items()
            if key.name != chosen.name and key.grid == chosen.grid and (len(family) > 1 or len(members) == 1)
        ]
        for rank, member in enumerate(members):
            self.rivals[member] = [family[rank] for family in others if rank < len(family)]
        return members


def _numbers_in(source: Source) -> list[int]:
    return list(map(int, re.findall(r"\d+", source.path)))
