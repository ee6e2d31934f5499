"""What a file says about itself, by the CF conventions or by the usual names of columns."""

import itertools
import re
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kernelcore.errors import DataError
from stream.formats.cf.roles import SIGNS, leaf, players, usually_named
from stream.formats.cf.vertical import is_plain_level, is_vertical
from stream.formats.tables import listing
from stream.readers.columns.calendar_parts import calendar_names
from stream.readers.columns.columns import split_level
from stream.readers.columns.flags import has_flag_attributes, is_measurement_with_codes
from stream.readers.containers.container import Container, Variable
from stream.settings.profile import Convention
from thinning.companions import companion_names
from thinning.observations import PLACE_COLUMNS, is_direction

Dimensions = frozenset[tuple[str, int]]  # each with its size
_TIME_NAME = re.compile(r"(?i:(^|[_ ])(time|date|utc))|[a-z](Time|Date)")
_CONVENTIONS: dict[str, Convention] = {"wind_from_direction": "from", "wind_to_direction": "towards"}


class Conventions:
    """A view of one group of a container."""

    def __init__(self, container: Container, group: str) -> None:
        self.container = container
        self.is_own = "tsvr_variables" in container.attributes  # whether we wrote it
        self.derived: dict[str, Variable] = {}  # what is read as a variable, though the file stores none of that name
        self._prefix = f"{group.strip('/')}/" if group else ""
        self._variables: dict[str, Variable] = {}
        self._resolved: dict[str, str | None] = {}

    def resolve(self, source: str) -> str | None:
        """The full name of a variable of this group, or of the root, if there is one. `:name` is a global attribute."""
        name = split_level(source)[0]
        if name not in self._resolved:
            self._resolved[name] = self._full_name(name)
        return (found := self._resolved[name]) and found + source.removeprefix(name)

    def _full_name(self, name: str) -> str | None:
        if name.startswith(":") and np.size(stated := self.container.attributes.get(name[1:], ())) == 1:
            value = np.asarray(np.ravel(stated)[0])
            is_text = value.dtype.kind not in "fiu"
            self.derived[name] = Variable(name, {}, {}, lambda _: value.astype(object) if is_text else value, is_text)
        if name in self.derived:
            return name
        return next((each for each in (self._prefix + name, name) if self.container.has(each)), None)

    def require(self, source: str, option: str) -> str:
        """As `resolve`, for a variable that was asked for with an option."""
        if (found := self.resolve(source)) is None:
            raise DataError(f"has no variable {source!r} ({option}); it has {listing(self.container.names())}")
        return found

    def variable(self, source: str) -> Variable:
        """The variable behind a source that has been resolved."""
        name = split_level(source)[0]
        if name not in self._variables:
            found = self.derived.get(name) or self.container.get(name)
            assert found is not None
            self._variables[name] = found
        return self._variables[name]

    def attribute(self, source: str, name: str) -> str:
        """An attribute of a variable as text, which is empty if there is none."""
        return str(self.variable(source).attributes.get(name, ""))

    def spread(self, source: str) -> Dimensions:
        """The dimensions along which a variable has more than one value."""
        return frozenset((dimension, size) for dimension, size in self.variable(source).sizes.items() if size > 1)

    def fits(self, source: str, beside: str) -> bool:
        """Whether a variable has one value for each of the values of another."""
        return source != beside and self.spread(source) <= self.spread(beside)

    def find(self, role: str, beside: str | None, *, varying: bool = False) -> str | None:
        """The lat, lon, time, pressure, x or y that belongs to the variable `beside`. `varying` rules out a scalar."""
        if self.is_own:
            return self.resolve(role)

        def by_sign(pool: list[str]) -> Iterator[list[str]]:
            yield from players(role, pool, self.attribute)
            if role == "time":  # better asked about than passed over, which would let separate passes share a fit
                yield [name for name in pool if _TIME_NAME.search(leaf(name))]

        def may_play(name: str) -> bool:
            return (not beside or self.fits(name, beside)) and (not varying or bool(self.spread(name)))

        named = set(map(leaf, self.attribute(beside, "coordinates").split() if beside else []))
        home = beside.rpartition("/")[0] if beside else ""
        own = [name for name in self.names if leaf(name) in named]
        for signed in itertools.chain(by_sign(own), by_sign(self.names)):
            found = list(filter(may_play, signed))
            found = [name for name in found if f"{home}/".startswith(name.removesuffix(leaf(name)))] or found
            found = usually_named(role, found)
            if len(found) > 1 and role in ("x", "y"):
                raise DataError(f"the {role} axis of its grid could be any of {listing(found)}")
            if len(found) > 1:
                raise DataError(
                    f"the {SIGNS[role].standard_name} could be any of {listing(found)}; choose with --{role}"
                )
            if found:
                return found[0]
        return None

    def candidates(self, taken: set[str]) -> list[str]:
        """The variables that may be measurements."""
        is_projected = any(self.attribute(name, "grid_mapping") for name in self.names)
        axes = self._coordinates("x", "y") if is_projected else []
        place = {size for name in (*self._coordinates("lat", "lon"), *axes) for size in self.spread(name)}
        taken = {name.lower() for name in (*taken, *axes, *self._coordinates("lat", "lon", "time"))}
        taken |= {companion.lower() for name in self.names for companion in companion_names(name)}
        taken |= {*PLACE_COLUMNS, *map(str.lower, calendar_names(self.names)), "count", "kept", "reason"}

        def is_measured(name: str) -> bool:
            variable = self.variable(name)
            flag = has_flag_attributes(variable.attributes) and not is_measurement_with_codes(name, variable.attributes)
            is_placed = not place or bool(place & self.spread(name))
            return is_placed and not (variable.is_text or variable.is_coordinate or flag or is_level_axis(name))

        def is_level_axis(name: str) -> bool:
            return is_level(name) and leaf(name) in self.variable(name).sizes

        def is_level(name: str) -> bool:
            return is_vertical(leaf(name), self.variable(name).attributes)

        names = [name for name in self.names if name.lower() not in taken and is_measured(name)]
        # A height is what was measured only if nothing else was.
        return [name for name in names if not is_level(name) or is_plain_level(leaf(name))] or names

    def is_direction(self, source: str) -> bool:
        """Whether a variable holds compass directions, by any sign."""
        return is_direction(leaf(source), self.variable(source).attributes)

    def wind_convention(self, direction: str) -> Convention | None:
        """Whether the wind blows from or towards a direction, if the file says."""
        if self.container.kind == "bufr":
            return "from"  # by WMO rule
        return _CONVENTIONS.get(self.attribute(direction, "standard_name")) or _CONVENTIONS.get(leaf(direction))

    @cached_property
    def names(self) -> list[str]:
        """The variables of this group and of the root."""
        names = self.container.names()
        return [name for name in names if name.lower().startswith(self._prefix.lower()) or "/" not in name]

    def _coordinates(self, *roles: str) -> list[str]:
        return [name for role in roles for found in players(role, self.names, self.attribute) for name in found]
