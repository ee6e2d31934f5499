"""Variables laid flat on the rows of a granule, and unpacked only at the rows that are wanted."""

import functools
import math
import operator
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.readers.container import Container, Variable, refuse_too_many
from stream.settings.profile import Packing, Profile, Rule
from stream.tables import listing

Rows = np.ndarray | slice
_LEVEL = re.compile(r"(.+)\[(\d+(?:, *\d+)*)\]")
_MISSING_VALUE = re.compile(r"(?i)_?(fill|(code)?missing)[_ ]?value")  # as CF and the HDF5 products spell it
_LONGEST_LABEL = 200
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def split_level(source: str) -> tuple[str, tuple[int, ...]]:
    """`name[3]` is the variable `name` at index 3 of its extra dimension."""
    parts = _LEVEL.fullmatch(source)
    return (parts[1], tuple(map(int, parts[2].split(",")))) if parts else (source, ())


class Column:
    """One stored value for each row."""

    def __init__(self, variable: Variable, stored: np.ndarray, packing: Packing, fills: Sequence[float] = ()) -> None:
        self.name, self.attributes, self.is_text = variable.name, variable.attributes, variable.is_text
        self._names, self._fills = packing, fills
        self._signed = stored.dtype
        if stored.dtype.kind == "i" and str(self.attributes.get("_Unsigned")).lower() == "true":
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        self.words, self.may_be_whole = variable.words, variable.may_be_whole
        if self.is_text and self.words is None:
            stored, self.words = pd.factorize(stored, use_na_sentinel=False)
        self.stored = stored
        self.units = str(self.attributes.get(packing.units, "")).strip()
        self._scale = self._packing(packing.scale, 1.0)
        self._offset = self._packing(packing.offset, 0.0)

    @property
    def is_whole(self) -> bool:
        return self.stored.dtype.kind in "iu" and (self._scale, self._offset) == (1, 0)

    @property
    def declares_fill(self) -> bool:
        """Whether it says what is missing. xarray gives every float a fill value of NaN, which says nothing."""
        names = (self._names.fill, *self._missing_value_names, self._names.valid_range, "valid_min", "valid_max")
        return any(math.isfinite(number) for name in names for number in self._stored_numbers(name))

    @property
    def _missing_value_names(self) -> list[str]:
        return list(filter(_MISSING_VALUE.fullmatch, self.attributes))

    def absent(self) -> np.ndarray:
        """Where the value is a fill value, not finite or outside the valid range."""
        return self._absent(self.stored)

    def numbers(self, rows: Rows = slice(None), *, checked: bool = False) -> np.ndarray:
        """Unpacked, with NaN where absent. `checked` promises that none is. This may be the stored array itself."""
        return self._unpack(self._at(rows), checked)

    def text(self, rows: Rows) -> np.ndarray:
        assert self.words is not None
        if max(map(len, self.words), default=0) > _LONGEST_LABEL:
            raise DataError(f"{self.name} holds text of more than {_LONGEST_LABEL} characters, too long for a label")
        return self.words.astype(str)[self.stored[rows]]

    def apply(self, function: Callable[[np.ndarray], tuple[np.ndarray, ...]], rows: Rows) -> tuple[np.ndarray, ...]:
        """`function(self.numbers(rows))`, worked out only once for each value of a tightly packed variable."""
        stored = self._at(rows)
        if self.words is None and stored.dtype.kind in "iu" and len(stored):
            low, high = max(int(stored.min()), self._limits[0]), min(int(stored.max()), self._limits[1])
            if 0 <= high - low < len(stored) // 2:
                # One value beyond each end of the valid range stands for all that are.
                levels = np.arange(int(low) - 1, int(high) + 2)
                places = stored.astype(np.intp) - levels[0]
                return tuple(table.take(places, mode="clip") for table in function(self._unpack(levels, False)))
        return function(self._unpack(stored, False))

    def _at(self, rows: Rows) -> np.ndarray:
        """Rows are in order and distinct, so as many as there are must be all."""
        return self.stored if isinstance(rows, slice) or len(rows) == len(self.stored) else self.stored.take(rows)

    def _unpack(self, stored: np.ndarray, checked: bool) -> np.ndarray:
        if self.words is not None:
            raise DataError(
                f"{self.name} holds text, not numbers: {listing([repr(word) for word in self.words[:4]], 3)}"
            )
        numbers = stored.astype(np.float64, copy=(self._scale, self._offset) != (1, 0))
        if 1e-15 < self._scale < 1 and 1 / (steps := round(1 / self._scale)) == self._scale:
            numbers /= steps  # which gives 1.9259 where multiplying gives 1.9259000000000002
        elif self._scale != 1:
            numbers *= self._scale
        if self._offset:
            numbers += self._offset
        if not checked and (absent := self._absent(stored)).any():
            return np.where(absent, np.nan, numbers)
        return numbers

    def fails(self, rule: Rule) -> np.ndarray:
        """Where a rule holds. A row whose flag is missing has not passed."""
        if self.words is not None:
            if rule.operator not in ("==", "!="):
                raise DataError(f"{self.name} holds text, which a rule can compare only by == or !=")
            return _COMPARISONS[rule.operator](self.words, str(rule.operand))[self.stored]
        if isinstance(rule.operand, str):
            raise DataError(f"{self.name} holds numbers, and the rule compares it with {rule.operand!r}")
        absent = self.absent()
        if rule.operator == "&":
            whole = self.stored if self.stored.dtype.kind in "iu" else np.where(absent, 0, self.stored).astype(np.int64)
            return absent | (whole & np.array(int(rule.operand) % 2**64, np.uint64).astype(whole.dtype) != 0)
        # Compared as stored, so that 70 hundredths are not more than 0.7.
        threshold = (rule.operand - self._offset) / self._scale
        threshold = round(threshold, 6) if self.stored.dtype.kind in "iu" else threshold
        sides = (self.stored, threshold) if self._scale > 0 else (threshold, self.stored)
        return absent | _COMPARISONS[rule.operator](*sides)

    def _absent(self, stored: np.ndarray) -> np.ndarray:
        if self.words is not None:
            return (self.words == "")[stored]
        low, high, fills = self._limits
        tests = [] if stored.dtype.kind in "iu" else [~np.isfinite(stored)]
        tests += [stored == fill for fill in fills if low <= fill <= high]
        tests += [stored < low] if low > -math.inf else []
        tests += [stored > high] if high < math.inf else []
        return functools.reduce(operator.ior, tests) if tests else np.zeros(len(stored), bool)

    @functools.cached_property
    def _limits(self) -> tuple[float, float, set[float]]:
        """The valid range and the fill values, as stored."""
        fills = self._stored_numbers(self._names.fill)
        if not fills and "_default_fill" in self.attributes and self.stored.itemsize > 1:
            fills = [netCDF4.default_fillvals.get(self.stored.dtype.str[1:], math.nan)]
        fills += [fill for name in self._missing_value_names for fill in self._stored_numbers(name)]
        fills += self._fills
        low, high = -math.inf, math.inf
        if len(both := self._range(self._names.valid_range)) == 2:
            low, high = both
        return [*self._range("valid_min"), low][0], [*self._range("valid_max"), high][0], set(fills)

    def _range(self, attribute: str) -> list[float]:
        """CF gives the range in packed units; one that is a float on packed integers was left unpacked."""
        limits = self._stored_numbers(attribute)
        if self.stored.dtype.kind in "iu" and any(isinstance(limit, float) for limit in limits) and self._scale > 0:
            return [round((limit - self._offset) / self._scale, 2) for limit in limits]
        return limits

    def _stored_numbers(self, attribute: str) -> list[Any]:
        if attribute not in self.attributes:
            return []
        values = np.ravel(self.attributes[attribute])
        if values.dtype.kind not in "fiu":
            try:
                return values.astype(float).tolist()
            except ValueError:
                return []
        return (values.view(self.stored.dtype) if values.dtype == self._signed else values).tolist()

    def _packing(self, attribute: str, default: float) -> float:
        if attribute not in self.attributes:
            return default
        try:
            # Through its shortest decimal, since 0.01 in single precision stands for 0.01.
            number = float(str(np.ravel(self.attributes[attribute])[0]))
        except (ValueError, IndexError):
            number = math.nan
        if not math.isfinite(number) or (default and not number):
            raise DataError(f"{self.name} cannot be unpacked: its {attribute} is {self.attributes[attribute]!r}")
        return number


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
            variable = self._variable(source)
            stored = self._flatten(variable, source) if self.rows else np.empty(0, int if variable.is_text else float)
            self._loaded[source] = Column(variable, stored, self._profile.packing, self._fills(source))
        return self._loaded[source]

    def _fills(self, source: str) -> list[float]:
        """Those that were given, but for any that is an ordinary value of a position, a direction or a flag."""
        profile, low, high = self._profile, 0, 0
        if source in (profile.lat, profile.lon):
            low, high = (-90, 90) if source == profile.lat else (-180, 360)
        elif any(source == each.direction for each in profile.variables.values()):
            high = 360
        return [
            fill for fill in profile.fill if fill != "none" and (source in self._measured or not low <= fill <= high)
        ]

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
