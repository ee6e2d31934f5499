"""Which variable and levels of a forecast are the background of an observed variable."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from kernelcore.errors import DataError
from stream.forecast.fields import COLUMN, DEPTH, HEIGHT, PRESSURE, SURFACE, Entry, Field
from stream.forecast.meaning import AIR_PRESSURE, MEAN, OVER_TIME, alike, is_of_the_sea, other_component
from stream.forecast.wanted import NEAR_SURFACE, Wanted
from stream.formats.units import can_convert

_TOP = {DEPTH: NEAR_SURFACE, COLUMN: 0.25}  # an ocean's shallowest level is its surface only if it is no deeper
_OF_THE_AIR = re.compile(
    "^air_.*temperature|humidity|dew_point"
)  # a surface field is no background for these at a pressure
_MOST_LISTED = 25


def find_fields(wanted: Wanted, entries: Sequence[Entry]) -> list[Field]:
    """The fields that can be a variable's background, each at the first time of its entry. There may be none."""
    if wanted.field:
        fields = _named(wanted, wanted.field, entries)
    else:
        names = (wanted.standard_name, *(() if wanted.vertical == DEPTH else alike(wanted.standard_name)))
        candidates = (_at_the_rows(wanted, fields_of(name, entries), entries) for name in names)
        fields = next(filter(None, candidates), [])
    if not is_layered(wanted, fields, entries) and len(levels := {_level_of(field): field for field in fields}) > 1:
        choices = _listing(f"{field.entry.name}@{_spelt(field)}" for field in levels.values())
        raise DataError(f"the forecast has several levels for {wanted.name}; give --forecast-var one of {choices}")
    for entry in {field.entry.units: field.entry for field in fields}.values():
        if entry.units and wanted.units and not can_convert(entry.units, wanted.units):
            raise DataError(
                f"the forecast's {entry.name} is in {entry.units}, which cannot be converted to the {wanted.units} of "
                f"{wanted.name}; name another field with --forecast-var"
            )
    return fields


def find_other_component(wanted: Wanted, found: list[Field], entries: Sequence[Entry]) -> list[Field]:
    """The fields that make a vector with those found, at the same kind of level."""
    if wanted.other_field:
        others = _named(wanted, wanted.other_field, entries)
    else:
        other = other_component(component_of(found[0].entry, wanted))
        others = fields_of(other, entries) if other else []
    levels = {_level_of(field) for field in found}
    is_layer = is_layered(wanted, found, entries)
    kind = found[0].entry.level_kind
    return [field for field in others if (field.entry.level_kind == kind if is_layer else _level_of(field) in levels)]


def component_of(entry: Entry, wanted: Wanted) -> str:
    """The standard name of the vector's component that an entry is, by its own word or the observations'; or empty."""
    return next(filter(other_component, (entry.standard_name, wanted.standard_name)), "")


def fields_of(standard_name: str, entries: Sequence[Entry]) -> list[Field]:
    """Every level of a quantity."""
    return _levels_of([entry for entry in entries if entry.standard_name == standard_name])


def is_layered(wanted: Wanted, fields: list[Field], entries: Sequence[Entry]) -> bool:
    """Whether the rows' own pressures or depths place them among the levels of these fields."""
    return bool(fields) and len(_on_levels(wanted, fields, entries)) == len(fields)


def describe_entries(entries: Sequence[Entry]) -> str:
    """What a forecast holds, as `--forecast-var` would name it."""
    held = _listing(f"{each.name}@{each.level_kind}{f' ({each.statistic})' * bool(each.statistic)}" for each in entries)
    return held or "no field with positions (if those are in another file, give it as --forecast-grid)"


def _named(wanted: Wanted, spelling: str, entries: Sequence[Entry]) -> list[Field]:
    name, _, level = (part.strip() for part in spelling.partition("@"))
    fields = _levels_of([entry for entry in entries if entry.name == name], OVER_TIME)
    fields = fields or _levels_of([entry for entry in entries if name.lower() in entry.aliases])
    if level:
        fields = [field for field in fields if _is_at(field, level)]
    return _at_the_rows(wanted, fields, entries) or fields


def _levels_of(entries: list[Entry], also: Sequence[str] = ()) -> list[Field]:
    """Those of the instants among some entries, or failing that of the means. `also` are other statistics that do."""
    for statistic in ("", MEAN, *also):
        if chosen := [entry for entry in entries if entry.statistic == statistic]:
            return [Field(entry, 0, place) for entry in chosen for place in range(len(entry.levels))]
    return []


def _at_the_rows(wanted: Wanted, fields: list[Field], entries: Sequence[Entry]) -> list[Field]:
    return _on_levels(wanted, fields, entries) or _at_the_surface(wanted, fields)


def _on_levels(wanted: Wanted, fields: list[Field], entries: Sequence[Entry]) -> list[Field]:
    """The fields for rows that have a depth or a pressure: on levels of that, or else on a model's own levels."""
    if not wanted.vertical:
        return []
    on_own_kind = [field for field in fields if field.entry.level_kind == wanted.vertical]
    if wanted.vertical == DEPTH:
        return on_own_kind
    if on_own_kind:
        return [field for field in on_own_kind if field.level > 0]
    with_pressure = {_level_of(field) for field in fields_of(AIR_PRESSURE, entries)}
    by_kind = defaultdict(list)
    for field in fields:
        if field.entry.hybrid is not None or _level_of(field) in with_pressure:
            by_kind[field.entry.level_kind].append(field)
    stacks = [stack for stack in by_kind.values() if len({field.level for field in stack}) > 1]
    return max(stacks, key=len, default=[])


def _at_the_surface(wanted: Wanted, fields: list[Field]) -> list[Field]:
    """The fields for rows that no level brackets: at their own height, or else at the surface."""
    is_wind = wanted.is_wind or wanted.standard_name == "wind_speed"
    height = NEAR_SURFACE if wanted.height is None and is_wind else wanted.height
    is_aloft = wanted.vertical == PRESSURE and (
        is_wind or (height is None and _OF_THE_AIR.search(wanted.standard_name))
    )
    if wanted.vertical == DEPTH or is_aloft:
        return []
    if at_height := [field for field in fields if _level_of(field) == (HEIGHT, height)]:
        return at_height
    if height is not None and not height <= NEAR_SURFACE:
        return []
    # The air's temperature is that at 2 m. GRIB gives the ground's the same standard name.
    near = [field for field in fields if field.entry.level_kind == HEIGHT and 0 < field.level <= NEAR_SURFACE]
    if near and not is_wind and not wanted.is_sea_temperature:
        return near
    if at_surface := [field for field in fields if field.entry.level_kind in (SURFACE, "meanSea")]:
        return at_surface
    in_the_sea = [field for field in fields if field.level <= _TOP.get(field.entry.level_kind, -math.inf)]
    if in_the_sea and (is_of_the_sea(wanted.standard_name) or in_the_sea[0].entry.is_of_the_sea):
        shallowest = min(map(_level_of, in_the_sea))
        return [field for field in in_the_sea if _level_of(field) == shallowest]
    return []


def _level_of(field: Field) -> tuple[str, float]:
    return field.entry.level_kind, field.level


def _spelt(field: Field) -> str:
    """A level as it is typed after the @: its kind, and a number that for a pressure is in hPa."""
    kind, level = _level_of(field)
    return kind if kind == SURFACE else f"{kind}:{level / 100 if kind == PRESSURE else level:g}"


def _is_at(field: Field, level: str) -> bool:
    """Whether a field is at a level that is given by its kind, its number or both."""
    spelt = _spelt(field).lower()
    return level.lower() in (spelt, *spelt.split(":"))


def _listing(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_LISTED} more" if len(distinct) > _MOST_LISTED else ""
    return ", ".join(distinct[:_MOST_LISTED]) + more
