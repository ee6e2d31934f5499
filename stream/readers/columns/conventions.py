"""What a file says about itself, by the CF conventions or by the usual names of columns."""

import itertools
import re
from collections.abc import Callable
from functools import cached_property

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.calendar_parts import CALENDAR_PARTS, find_calendar_parts
from stream.readers.columns.columns import split_level
from stream.readers.containers.container import Container, Variable
from stream.settings.profile import Convention
from thinning.observations import COMPANIONS, PLACE_COLUMNS

# role: (standard name, units, names in order of preference)
_SIGNS = {
    "lat": ("latitude", r"degrees?_?n(orth)?", ("lat", "latitude")),
    "lon": ("longitude", r"degrees?_?(e(ast)?|w(est)?)", ("lon", "longitude", "long", "lng")),
    "time": ("time", r"\w+ since .*", ("time", "datetime", "date_time", "timestamp", "time_utc", "date")),
    "pressure": ("air_pressure", r"(?!)", ("pressure", "air_pressure", "pressure_hpa", "pressure_pa", "pressure_mb")),
}
_TIME_NAME = re.compile(r"(?i:(^|[_ ])(time|date|utc))|[a-z](Time|Date)")
_DIRECTION_NAME = re.compile(
    r"(?i:(^|[^a-z])((w|wind)?dir(ection)?|m?wd|heading|bearing)($|[^a-z]))|[a-z]Dir(ection)?($|[^a-z])"
)
_CONVENTIONS: dict[str, Convention] = {"wind_from_direction": "from", "wind_to_direction": "towards"}


class Conventions:
    """A view of one group of a container."""

    def __init__(self, container: Container, group: str) -> None:
        self.container, self._prefix = container, f"{group.strip('/')}/" if group else ""
        self._variables: dict[str, Variable] = {}

    def resolve(self, source: str) -> str | None:
        """The full name of a variable of this group, or of the root, if there is one."""
        if self._prefix and self.container.has(self._prefix + split_level(source)[0]):
            return self._prefix + source
        return source if self.container.has(split_level(source)[0]) else None

    def require(self, source: str, option: str) -> str:
        if (found := self.resolve(source)) is None:
            raise DataError(f"has no variable {source!r} ({option}); it has {listing(self.container.names())}")
        return found

    def variable(self, source: str) -> Variable:
        if source not in self._variables:
            found = self.container.get(split_level(source)[0])
            assert found is not None
            self._variables[source] = found
        return self._variables[source]

    def attribute(self, source: str, name: str) -> str:
        return str(self.variable(source).attributes.get(name, ""))

    def find(self, role: str, beside: str | None) -> str | None:
        """The latitude, longitude, time or pressure that belongs to the variable `beside`."""
        if "tsvr_variables" in self.container.attributes:  # we wrote it
            return self.resolve(role)
        standard_name, units, names = _SIGNS[role]
        tests: list[Callable[..., object]] = [
            lambda name: self.attribute(name, "standard_name") == standard_name,
            lambda name: re.fullmatch(units, self.attribute(name, "units"), re.IGNORECASE),
            *(lambda name, usual=usual: leaf(name).lower().replace(" ", "_") == usual for usual in names),
        ]
        if role == "time":  # better asked about than passed over, which would let separate passes share a fit
            tests.append(lambda name: _TIME_NAME.search(leaf(name)))
        named = set(map(leaf, self.attribute(beside, "coordinates").split() if beside else []))
        home = beside.rpartition("/")[0] if beside else ""
        own = [name for name in self.names if leaf(name) in named]
        for pool, test in itertools.product((own, self.names), tests):
            found = [name for name in pool if test(name) and (not beside or self._fits(name, beside))]
            found = [name for name in found if f"{home}/".startswith(name.removesuffix(leaf(name)))] or found
            found = [name for name in found if leaf(name).lower() in names] or found
            if len(found) > 1:
                raise DataError(f"the {standard_name} could be any of {listing(found)}; choose with --{role}")
            if found:
                return found[0]
        return None

    def candidates(self, taken: set[str]) -> list[str]:
        """The variables that may be measurements."""
        place = {size for role in ("lat", "lon") for name in self._coordinates(role) for size in self._spread(name)}
        taken = {name.lower() for name in taken} | {name.lower() for name in self._coordinates("lat", "lon", "time")}
        taken |= {(name + suffix).lower() for name in self.names for suffix in COMPANIONS}
        taken |= {*PLACE_COLUMNS, *map(str.lower, self.calendar_parts), "count", "kept", "reason"}
        taken |= {name for name in CALENDAR_PARTS if len(name) > 3} | {"day"}  # the short ones may be measurements

        def is_measured(name: str) -> bool:
            variable = self.variable(name)
            flag = any(key.startswith("flag_") for key in variable.attributes)
            return not (variable.is_text or flag) and (not place or bool(place & self._spread(name)))

        return [name for name in self.names if name.lower() not in taken and is_measured(name)]

    def is_direction(self, source: str) -> bool:
        units = self.attribute(source, "units").lower()
        if re.search(r"_direction($|[_ ])", self.attribute(source, "standard_name")) or re.search(r"deg.*true", units):
            return True
        if units.startswith(("deg", "rad", "°")):
            return any(map(_DIRECTION_NAME.search, (leaf(source), self.attribute(source, "long_name"))))
        return units in ("", "1", "none") and bool(_DIRECTION_NAME.search(leaf(source)))

    def wind_convention(self, direction: str) -> Convention | None:
        if self.container.kind == "bufr":
            return "from"  # by WMO rule
        return _CONVENTIONS.get(self.attribute(direction, "standard_name")) or _CONVENTIONS.get(leaf(direction))

    @cached_property
    def calendar_parts(self) -> tuple[str, ...]:
        """The year and the day, and as many finer parts of the time as the file has."""
        return find_calendar_parts(self.resolve)

    @cached_property
    def names(self) -> list[str]:
        names = self.container.names()
        return [name for name in names if name.lower().startswith(self._prefix.lower()) or "/" not in name]

    def _coordinates(self, *roles: str) -> list[str]:
        return [
            name
            for name in self.names
            for standard_name, units, names in map(_SIGNS.__getitem__, roles)
            if leaf(name).lower() in names
            or self.attribute(name, "standard_name") == standard_name
            or re.fullmatch(units, self.attribute(name, "units"), re.IGNORECASE)
        ]

    def _spread(self, name: str) -> set[tuple[str, int]]:
        return {(dimension, size) for dimension, size in self.variable(name).sizes.items() if size > 1}

    def _fits(self, name: str, beside: str) -> bool:
        return name != beside and self._spread(name) <= self._spread(beside)


def leaf(source: str) -> str:
    """A variable's name without its group or BUFR rank."""
    return source.rpartition("/")[2].rpartition("#")[2].rpartition("->")[2]
