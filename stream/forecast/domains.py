"""Telling apart the domains of a forecast: nests, tiles or other grids that hold one variable over the same times."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from stream.forecast.choice import find_fields
from stream.forecast.fields import Entry, Field
from stream.forecast.wanted import Wanted


class Domain(NamedTuple):
    """A part of a forecast that is interpolated by itself."""

    found: dict[Wanted, list[Field]]
    entries: list[Entry]


def split_domains(found: dict[Wanted, list[Field]], entries: list[Entry]) -> Iterator[list[Domain]]:
    """For each group of variables that lie on the same grids, its domains. Most forecasts have one group, with one."""
    groups: defaultdict[frozenset, list[Wanted]] = defaultdict(list)
    for wanted, fields in found.items():
        groups[_simultaneous_grids(fields)].append(wanted)
    for grids, variables in groups.items():
        if not grids:
            yield [Domain({wanted: found[wanted] for wanted in variables}, entries)]
            continue
        domains = []
        for grid in dict.fromkeys(entry.grid_name for entry in entries if entry.grid_name in grids):
            own = [entry for entry in entries if entry.grid_name == grid or entry.grid_name not in grids]
            domains.append(Domain({wanted: find_fields(wanted, own) for wanted in variables}, own))
        yield domains


def _simultaneous_grids(fields: list[Field]) -> frozenset[Hashable]:
    """The grids whose span of time meets another's. Grids that follow each other, or each have a member, are one."""
    entries = {field.entry for field in fields}
    if len({entry.grid_name for entry in entries}) == 1:
        return frozenset()
    times: defaultdict[tuple[Hashable, Hashable], list[float]] = defaultdict(list)
    for entry in entries:
        times[entry.grid_name, entry.member] += entry.times.tolist()
    spans = [(*key, min(each), max(each)) for key, each in times.items()]
    pairs = itertools.permutations(spans, 2)
    return frozenset(
        grid
        for (grid, member, first, last), (_, other_member, begin, end) in pairs
        if member == other_member and first <= end and begin <= last
    )
