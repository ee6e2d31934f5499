"""Variables of any shape, laid flat on the rows of a granule."""

import functools
import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from kernelcore.errors import DataError
from stream.readers.columns.flags import missing_codes
from stream.readers.columns.unpacking import Column, stated_fills
from stream.readers.containers.container import Container, Variable, refuse_too_many
from stream.settings.profile import Profile

_LEVEL = re.compile(r"(.+)\[(\d+(?:, *\d+)*)\]")
_MANY_LEVELS = 3  # for so many, a variable is read whole, because a level alone takes about as long
_MOST_READ_WHOLE = 1 << 28  # elements
_BLOCK = 256  # rows that are turned at once, so that they stay in the processor's cache


@functools.lru_cache(1 << 16)  # a sounder asks about each of its channels many times
def split_level(source: str) -> tuple[str, tuple[int, ...]]:
    """Split a source such as `name[3]` into its variable and its indices along the extra dimensions."""
    parts = _LEVEL.fullmatch(source)
    return (parts[1], tuple(map(int, parts[2].split(",")))) if parts else (source, ())


class Columns:
    """The rows of a granule are the elements of its first variable, along the dimensions of position and time."""

    def __init__(
        self,
        container: Container,
        profile: Profile,
        sources: Sequence[str],
        derived: Mapping[str, Variable],
        limit: int,
    ) -> None:
        """`sources` are all that will be read, `derived` those that the file does not store, `limit` the most rows."""
        self.container = container
        self._profile = profile
        self._derived = derived
        self._loaded: dict[str, Column] = {}
        self._first_levels: dict[tuple, Column] = {}
        self._wanted_levels: dict[str, set[tuple[int, ...]]] = {}
        self._read_levels: dict[str, dict[tuple[int, ...], np.ndarray]] = {}
        for name, levels in map(split_level, sources):
            self._wanted_levels.setdefault(name, set()).add(levels)
        container.expect([name for name in self._wanted_levels if name not in derived])
        measured = [str(each.speed or each.source) for each in profile.variables.values()]
        self._measured = set(measured)
        self._directions = {each.direction for each in profile.variables.values()}
        self._file_fills = stated_fills(container.attributes)
        self.sizes = self._row_sizes(next(iter(measured), None))
        self.rows = math.prod(self.sizes.values())
        self._limit = limit

    def refuse_too_many(self) -> None:
        """Before anything is held for every row. An image that is read in strips never comes to this."""
        refuse_too_many(self.rows, self._limit)

    def has(self, source: str) -> bool:
        return source in self._derived or self.container.has(split_level(source)[0])

    def is_scalar(self, source: str) -> bool:
        """Whether the file stores one value for all rows."""
        return self.has(source) and math.prod(self._variable(source).sizes.values()) == 1

    def dimensions(self, source: str) -> set[str]:
        """Those of the rows' dimensions along which a source varies."""
        return self._variable(source).sizes.keys() & self.sizes.keys()

    def _row_sizes(self, first: str | None) -> dict[str, int]:
        """The dimensions of the rows. A time or a vertical coordinate adds its own, unless a level of it was chosen."""

        def dimensions(sources: Iterable[str | None]) -> dict[str, int]:
            variables = [self._variable(source) for source in sources if source and self.has(source)]
            return {name: size for variable in variables for name, size in variable.sizes.items()}

        profile = self._profile
        place = dimensions([profile.lat, profile.lon])
        measured = dimensions([first]) if first else place
        if math.prod(place.values()) > 1 and not place.keys() & measured.keys():
            raise DataError(f"{first} does not lie on the dimensions of {profile.lat} and {profile.lon}")
        levels = len(split_level(first)[1]) if first else 0
        beyond = [name for name, size in measured.items() if name not in place and size != 1]
        spanned = dimensions(profile.time) if levels != len(beyond) else {}
        if levels < sum(name not in spanned for name in beyond):
            spanned |= dimensions([profile.pressure, *profile.vertical])
        sizes = {name: size for name, size in measured.items() if name in place or name in spanned} | place
        return {name: size for name, size in sizes.items() if size != 1}

    def __getitem__(self, source: str) -> Column:
        if source not in self._loaded:
            self._loaded[source] = self._load(self._variable(source), source)
        return self._loaded[source]

    def label(self, source: str) -> Column:
        """A column to pass through, in which a code such as 00123 stays as it is written."""
        variable = None if source in self._derived else self.container.get_label(split_level(source)[0])
        return self._load(variable, source) if variable and variable.words is not None else self[source]

    def _load(self, variable: Variable, source: str) -> Column:
        self.refuse_too_many()
        stored = self._flatten(variable, source) if self.rows else np.empty(0, int if variable.is_text else float)
        fills = self._fills(variable, source)
        if "flag_values" in variable.attributes and not variable.is_text:
            fills += missing_codes(variable.name, variable.attributes, stored if source in self._measured else None)
        if variable.is_text or not split_level(source)[1]:
            return Column(variable, stored, self._profile.packing, fills)
        # Hundreds of channels may share one variable, whose attributes are made sense of only once.
        key = (variable.name, stored.dtype, *fills)
        if key not in self._first_levels:
            self._first_levels[key] = Column(variable, stored, self._profile.packing, fills)
        return self._first_levels[key].holding(stored)

    def _fills(self, variable: Variable, source: str) -> list[float]:
        """The fill values of the settings and of the whole file, but for any that is an ordinary position or flag."""
        if source in self._derived:
            return []
        profile = self._profile
        ordinary = {profile.lat: (-90, 90), profile.lon: (-180, 360)}
        low, high = ordinary.get(source, (0, 360) if source in self._directions else (0, 0))
        numbers = [fill for fill in profile.fill if not isinstance(fill, str)]
        if self._file_fills and not stated_fills(variable.attributes):
            numbers += self._file_fills
        return [fill for fill in numbers if source in self._measured or not low <= fill <= high]

    def _variable(self, source: str) -> Variable:
        variable = self._derived.get(source) or self.container.get(split_level(source)[0])
        assert variable is not None  # the recipe names only what the file has
        return variable

    def _extra_sizes(self, variable: Variable) -> dict[str, int]:
        return {name: size for name, size in variable.sizes.items() if name not in self.sizes and size != 1}

    @functools.cached_property
    def _chosen_levels(self) -> dict[str, set[int]]:
        """The levels that were chosen for the measurements, by dimension."""
        chosen: dict[str, set[int]] = {}
        for source in self._measured:
            for name, level in zip(self._extra_sizes(self._variable(source)), split_level(source)[1], strict=False):
                chosen.setdefault(name, set()).add(level)
        return chosen

    def _shared_levels(self, dimensions: Iterable[str]) -> tuple[int, ...]:
        """A time, pressure or flag follows the level that was chosen for the measurements, if they agree on one."""
        levels = [self._chosen_levels.get(name, set()) for name in dimensions]
        return tuple(min(level) for level in levels) if all(len(level) == 1 for level in levels) else ()

    def _read(self, variable: Variable, source: str, chosen: dict[str, int]) -> np.ndarray:
        """Read a variable at one level of each of its extra dimensions."""
        name, levels = split_level(source)
        wanted = self._wanted_levels.get(name, set())
        if len(levels) == len(chosen) == 1 and len(wanted) >= _MANY_LEVELS and levels in wanted:
            if name not in self._read_levels and math.prod(variable.sizes.values()) <= _MOST_READ_WHOLE:
                self._read_levels[name] = self._read_together(variable, next(iter(chosen)), wanted)
            if name in self._read_levels:
                return self._read_levels[name][levels]
        return variable.load(tuple(slice(None) if n in self.sizes else chosen.get(n, 0) for n in variable.sizes))

    def _read_together(
        self, variable: Variable, dimension: str, wanted: set[tuple[int, ...]]
    ) -> dict[tuple[int, ...], np.ndarray]:
        """Read a variable once, and lay each wanted level of one dimension out by itself."""
        kept = [name for name in variable.sizes if name in self.sizes or name == dimension]
        whole = variable.load(tuple(slice(None) if name in kept else 0 for name in variable.sizes))
        whole = np.moveaxis(whole, kept.index(dimension), -1)
        levels = [level for level in sorted(wanted) if len(level) == 1 and level[0] < whole.shape[-1]]
        places = np.ravel(levels)
        by_row = whole.reshape(-1, whole.shape[-1])
        by_level = np.empty((len(places), len(by_row)), whole.dtype)
        for first in range(0, len(by_row), _BLOCK):
            by_level[:, first : first + _BLOCK] = by_row[first : first + _BLOCK].T[places]
        return {level: values.reshape(whole.shape[:-1]) for level, values in zip(levels, by_level, strict=True)}

    def _flatten(self, variable: Variable, source: str) -> np.ndarray:
        levels = split_level(source)[1]
        extra = self._extra_sizes(variable)
        if not extra and not any(levels):
            levels = ()
        elif not levels and source not in self._measured:
            levels = self._shared_levels(extra)
        if len(levels) != len(extra) or any(map(operator.ge, levels, extra.values())):
            if not extra:
                raise DataError(f"{variable.name} has no extra dimension to take a level from")
            dimensions = " and ".join(f"{name} (0 to {size - 1})" for name, size in extra.items())
            example = f"'{variable.name}[{','.join('0' * len(extra))}]'"
            options = dict.fromkeys(self._profile.time, "--time") | dict.fromkeys(self._profile.vertical, "--vertical")
            options[str(self._profile.pressure)] = "--pressure"
            option = options.get(source, "--var")
            raise DataError(f"{variable.name} has the extra dimension {dimensions}; choose, as in {option} {example}")
        stored = self._read(variable, source, dict(zip(extra, levels, strict=True)))
        own = [name for name in variable.sizes if name in self.sizes]
        if stored.dtype.kind not in "fiu" and not variable.is_text:
            raise DataError(f"{variable.name} holds neither numbers nor text")
        if stored.size != math.prod(self.sizes[name] for name in own):
            raise DataError(f"{variable.name} has the shape {stored.shape}, which does not fit the positions")
        if own != list(self.sizes):
            stored = stored.transpose([own.index(name) for name in self.sizes if name in own])
            stored = stored.reshape([size if name in own else 1 for name, size in self.sizes.items()])
            stored = np.broadcast_to(stored, tuple(self.sizes.values()))
        return stored.reshape(-1)
