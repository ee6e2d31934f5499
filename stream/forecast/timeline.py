"""Putting together, for each valid time around the observations, all the fields that a variable's background needs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.forecast import meaning
from stream.forecast.choice import component_of, fields_of, find_other_component, is_layered
from stream.forecast.fields import Axes, Entry, Field
from stream.forecast.members import Slot, Stock
from stream.forecast.wanted import Wanted


class Layer(NamedTuple):
    """A field, with the others that are needed to make sense of it."""

    field: Field
    axes: Axes | None  # of a vector; None where neither the file nor the user says
    other: Field | None  # a vector's other component
    pressure: Field | None  # on a model's own level: the pressure there, or for a hybrid level that at the surface
    masks: tuple[Field, ...]  # of land, under a variable of the sea

    @property
    def fields(self) -> list[Field]:
        return [field for field in (self.field, self.other, self.pressure, *self.masks) if field]


Stack = list[Layer]  # of one member at one time, by ascending level


class Timeline(NamedTuple):
    """The fields of one variable."""

    times: np.ndarray  # ascending, in milliseconds since 1970; a single NaN if the forecast states no time
    members: list[dict[Hashable, Stack]]  # for each time; a single forecast is an ensemble of one
    vertical: str | None  # the coordinate by which the rows choose between layers; without one, a stack has one layer
    rivals: dict[Field, list[Field]]  # what other files hold in the place of a field

    def lacks_levels(self, time: int, coordinate: np.ndarray) -> bool:
        """Whether a valid time lacks a level that the forecast has at another, and that one of these rows may need."""
        stacks = [stack for members in self.members for stack in members.values()]
        levels = sorted({layer.field.level for stack in stacks for layer in stack})
        held = ([layer.field.level for layer in stack] for stack in self.members[time].values())
        is_absent = ~np.logical_and.reduce([np.isin(levels, each) for each in held])
        if stacks[0][0].pressure:  # where a model's level lies is not known without it
            return bool(is_absent.any())
        return bool((np.interp(coordinate, levels, is_absent, left=0, right=0) > 0).any())


def make_timeline(
    wanted: Wanted, found: list[Field], entries: Sequence[Entry], span: tuple[float, float], axes: Axes | None
) -> Timeline:
    """The valid times within a span, and the nearest on either side. `axes` is the user's answer, if files do not say.

    One more on each side is taken too, against which a time that is still arriving shows as incomplete.
    """
    assembly = _Assembly(wanted, found, entries, axes)
    every = [time for time in assembly.own.times if time < np.inf] or [np.inf]  # no time serves only if none has one
    members_at = functools.cache(assembly.members_at)
    times = sorted(
        [
            *itertools.islice(filter(members_at, (time for time in every[::-1] if time < span[0])), 2),
            *filter(members_at, (time for time in every if span[0] <= time <= span[1])),
            *itertools.islice(filter(members_at, (time for time in every if time > span[1])), 2),
        ]
    )
    if not times and not any(map(members_at, every)):
        raise LackingFieldError(
            f"the forecast's {found[0].entry.name} needs its other component or its pressure, and has them at none of "
            "its times"
        )
    members = list(map(members_at, times))
    stated = np.array([np.nan if time == np.inf else time for time in times])
    return Timeline(stated, members, assembly.vertical, assembly.rivals)


class LackingFieldError(DataError):
    """The forecast lacks a field without which another cannot be used. It may be yet to come."""


class _Assembly:
    """Finds what goes with each field of a variable, in the same run, member and level."""

    def __init__(self, wanted: Wanted, found: list[Field], entries: Sequence[Entry], axes: Axes | None) -> None:
        first = found[0].entry
        self._axes = axes
        self._is_vector = bool(component_of(first, wanted))
        self.vertical = wanted.vertical if is_layered(wanted, found, entries) else None
        self._is_on_model_levels = self.vertical not in (None, first.level_kind)
        self._is_hybrid = self._is_on_model_levels and first.hybrid is not None
        self.own = Stock(found, wanted.name)
        self._others = Stock(find_other_component(wanted, found, entries), f"the other component of {wanted.name}")
        self._pressures = Stock(self._find_pressures(first, entries), "the pressure")
        if self._is_vector and (first.axes or axes) == "grid" and not self._others.times:
            raise LackingFieldError(
                f"the forecast's {first.name} lies along its grid, and has no second component to turn it"
            )
        is_of_the_sea = first.is_of_the_sea or any(
            map(meaning.is_of_the_sea, (first.standard_name, wanted.standard_name))
        )
        names = (*meaning.LAND_MASKS, *meaning.SEA_MASKS) if is_of_the_sea else ()
        self._masks = defaultdict(list)
        for entry in entries:
            if entry.standard_name in names and len(entry.levels) == 1 and entry.statistic in ("", meaning.MEAN):
                self._masks[entry.grid_name].append(entry)

    @property
    def rivals(self) -> dict[Field, list[Field]]:
        return self.own.rivals | self._others.rivals | self._pressures.rivals

    def members_at(self, time: float) -> dict[Hashable, Stack]:
        """From the latest run. One with only a part of what another has for this time is still arriving."""
        stocks = (self.own, self._others, self._pressures)
        own, others, pressures = held = [stock.at(time) for stock in stocks]
        unchanging = next(iter(self._pressures.at(np.inf).values()), {})
        arrived = {run: {(part, slot) for part, runs in enumerate(held) for slot in runs.get(run, ())} for run in own}
        for run in sorted(own, reverse=True):
            if not any(arrived[run] < other for other in arrived.values()):
                members: dict[Hashable, Stack] = defaultdict(list)
                for member, layer in self._layers(own[run], others.get(run, {}), pressures.get(run, unchanging)):
                    members[member].append(layer)
                if len(members) == 1:  # a single forecast, whatever label each of its files gives it
                    members = {None: members.popitem()[1]}
                if members:
                    return {key: sorted(stack, key=lambda layer: layer.field.level) for key, stack in members.items()}
        return {}

    def _layers(
        self, own: dict[Slot, Field], others: dict[Slot, Field], pressures: dict[Slot, Field]
    ) -> Iterator[tuple[Hashable, Layer]]:
        """Those for which all is there."""
        at_surface = {slot.member: field for slot, field in pressures.items()}
        for slot, field in own.items():
            axes = (field.entry.axes or self._axes) if self._is_vector else "earth"
            pressure = at_surface.get(slot.member) if self._is_hybrid else pressures.get(slot)
            if (slot in others or axes != "grid") and (pressure or not self._is_on_model_levels):
                yield slot.member, Layer(field, axes, others.get(slot), pressure, self._masks_under(field))

    def _find_pressures(self, entry: Entry, entries: Sequence[Entry]) -> list[Field]:
        if not self._is_on_model_levels:
            return []
        if not self._is_hybrid:
            return [
                each for each in fields_of(meaning.AIR_PRESSURE, entries) if each.entry.level_kind == entry.level_kind
            ]
        # The logarithm comes first, since it is what a model that writes both has computed its levels from.
        if at_surface := fields_of(meaning.LOG_SURFACE_PRESSURE, entries) or fields_of(
            meaning.SURFACE_PRESSURE, entries
        ):
            return at_surface
        raise LackingFieldError(f"the forecast's {entry.name} is on hybrid levels, and it lacks the surface pressure")

    def _masks_under(self, field: Field) -> tuple[Field, ...]:
        """Those on its grid: in its own file, or else the first. A mask that has no such time does not change."""
        entry = field.entry
        masks = self._masks.get(entry.grid_name, [])
        beside = {mask.name: mask for mask in masks[::-1] if mask.source == entry.source}
        time = entry.times[field.time_index]
        return tuple(Field(mask, int((mask.times == time).argmax()), 0) for mask in beside.values() or masks[:1])
