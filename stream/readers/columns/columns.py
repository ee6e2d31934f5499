"""Variables of any shape, laid flat on the rows of a granule."""

import math
import operator
import re
from collections.abc import Iterable

import numpy as np

from kernelcore.errors import DataError
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Container, Variable, refuse_too_many
from stream.settings.profile import Profile

_LEVEL = re.compile(r"(.+)\[(\d+(?:, *\d+)*)\]")


def split_level(source: str) -> tuple[str, tuple[int, ...]]:
    """`name[3]` is the variable `name` at index 3 of its extra dimension."""
    parts = _LEVEL.fullmatch(source)
    return (parts[1], tuple(map(int, parts[2].split(",")))) if parts else (source, ())


class Columns:
    """The rows of a granule are the elements of its first variable, along the dimensions of position and time."""

    def __init__(self, container: Container, profile: Profile, first: str | None, max_observations: int) -> None:
        self.container, self._profile = container, profile
        self._loaded: dict[str, Column] = {}
        lat, lon, *times = (
            self._variable(name) for name in (profile.lat, profile.lon, *profile.time) if name and self.has(name)
        )
        place = lat.sizes | lon.sizes
        measured = self._variable(first).sizes if first else place
        if math.prod(place.values()) > 1 and not place.keys() & measured.keys():
            raise DataError(f"{first} does not lie on the dimensions of {lat.name} and {lon.name}")
        timed = {name for time in times for name in time.sizes}
        beyond = [name for name, size in measured.items() if name not in place and size != 1]
        if first and len(split_level(first)[1]) == len(beyond):  # a level was chosen in time too
            timed = set()
        sizes = {name: size for name, size in measured.items() if name in place or name in timed} | place
        self._sizes = {name: size for name, size in sizes.items() if size != 1}
        self.rows = math.prod(self._sizes.values())
        refuse_too_many(self.rows, max_observations)
        self._measured = {source for each in profile.variables.values() if (source := each.speed or each.source)}

    def has(self, source: str) -> bool:
        return self.container.has(split_level(source)[0])

    def __getitem__(self, source: str) -> Column:
        if source not in self._loaded:
            self._loaded[source] = self._load(self._variable(source), source)
        return self._loaded[source]

    def label(self, source: str) -> Column:
        """A column to pass through, in which a code such as 00123 stays as it is written."""
        variable = self.container.get_label(split_level(source)[0])
        return self._load(variable, source) if variable and variable.words is not None else self[source]

    def _load(self, variable: Variable, source: str) -> Column:
        stored = self._flatten(variable, source) if self.rows else np.empty(0, int if variable.is_text else float)
        return Column(variable, stored, self._profile.packing, self._fills(source))

    def _fills(self, source: str) -> list[float]:
        """Those that were given, but for any that is an ordinary value of a position, a direction or a flag."""
        profile, low, high = self._profile, 0, 0
        if source in (profile.lat, profile.lon):
            low, high = (-90, 90) if source == profile.lat else (-180, 360)
        elif any(source == each.direction for each in profile.variables.values()):
            high = 360
        numbers = [fill for fill in profile.fill if not isinstance(fill, str)]
        return [fill for fill in numbers if source in self._measured or not low <= fill <= high]

    def _variable(self, source: str) -> Variable:
        variable = self.container.get(split_level(source)[0])
        assert variable is not None  # the recipe names only what the file has
        return variable

    def _extra_sizes(self, variable: Variable) -> dict[str, int]:
        return {name: size for name, size in variable.sizes.items() if name not in self._sizes and size != 1}

    def _shared_levels(self, dimensions: Iterable[str]) -> tuple[int, ...]:
        """A time, pressure or flag follows the level that was chosen for the measurements, if they agree on one."""
        chosen = [
            dict(zip(self._extra_sizes(self._variable(source)), split_level(source)[1], strict=False))
            for source in self._measured
        ]
        levels = [{each[name] for each in chosen if name in each} for name in dimensions]
        return tuple(min(level) for level in levels) if all(len(level) == 1 for level in levels) else ()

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
            options = dict.fromkeys(self._profile.time, "--time") | {self._profile.pressure: "--pressure"}
            option = options.get(source, "--var")
            raise DataError(f"{variable.name} has the extra dimension {dimensions}; choose, as in {option} {example}")
        chosen = dict(zip(extra, levels, strict=True))
        stored = variable.load(tuple(slice(None) if n in self._sizes else chosen.get(n, 0) for n in variable.sizes))
        own = [name for name in variable.sizes if name in self._sizes]
        if stored.dtype.kind not in "fiu" and not variable.is_text:
            raise DataError(f"{variable.name} holds neither numbers nor text")
        if stored.size != math.prod(self._sizes[name] for name in own):
            raise DataError(f"{variable.name} has the shape {stored.shape}, which does not fit the positions")
        if own != list(self._sizes):
            stored = stored.transpose([own.index(name) for name in self._sizes if name in own])
            stored = stored.reshape([size if name in own else 1 for name, size in self._sizes.items()])
            stored = np.broadcast_to(stored, tuple(self._sizes.values()))
        return stored.reshape(-1)
