"""A variable as it is stored, unpacked and checked only at the rows that are wanted."""

import functools
import math
import operator
import re
import sys
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.table_layout import TRUTHS
from stream.formats.tables import listing
from stream.readers.containers.container import Variable
from stream.settings.profile import Packing, Rule

Rows = np.ndarray | slice
_MISSING_VALUE = re.compile(r"(?i)_?(fill|(code)?missing)[_ ]?value")  # as CF and the HDF5 products spell it
_WIDEST_SINGLE = float(np.finfo(np.float32).max)
_LONGEST_LABEL = 200
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


class Column:
    """One stored value for each row."""

    def __init__(self, variable: Variable, stored: np.ndarray, packing: Packing, fills: Sequence[float] = ()) -> None:
        self.name, self.attributes, self.is_text = variable.name, variable.attributes, variable.is_text
        self._names, self._fills = packing, fills
        self._declared = stored.dtype
        if stored.dtype.kind == "i" and _is_meant_unsigned(stored.dtype, self.attributes):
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

    @functools.cached_property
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
            truths = TRUTHS if all(word.lower() in TRUTHS for word in self.words if word) else {}
            meanings = np.array([_meaning(word, truths) for word in self.words], object)
            return _COMPARISONS[rule.operator](meanings, _meaning(str(rule.operand), truths))[self.stored]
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
        widest = _WIDEST_SINGLE if stored.dtype.char == "f" else sys.float_info.max  # beyond it, NumPy warns
        tests += [stored == fill for fill in fills if low <= fill <= high and abs(fill) <= widest]
        tests += [stored < low] if low >= -widest else []
        tests += [stored > high] if high <= widest else []
        return functools.reduce(operator.ior, tests) if tests else np.zeros(len(stored), bool)

    @functools.cached_property
    def _limits(self) -> tuple[float, float, set[float]]:
        """The valid range and the fill values, as stored."""
        fills = self._stored_numbers(self._names.fill)
        if not fills and "_default_fill" in self.attributes and self.stored.itemsize > 1:
            fills = [self._as_stored(netCDF4.default_fillvals.get(self._declared.str[1:], math.nan))]
        fills += [fill for name in self._missing_value_names for fill in self._stored_numbers(name)]
        if self.stored.dtype.char == "d":
            # A mark given in single precision stands for its shortest decimal too.
            marks = (np.ravel(self.attributes[name]) for name in self._missing_value_names)
            fills += [float(str(mark)) for values in marks if values.dtype.char == "f" for mark in values]
        fills += map(self._as_stored, self._fills)
        low, high = -math.inf, math.inf
        if len(both := self._range(self._names.valid_range)) == 2:
            low, high = both
        return [*self._range("valid_min"), low][0], [*self._range("valid_max"), high][0], set(fills)

    def _range(self, attribute: str) -> list[float]:
        """CF gives the range in packed units; one that is a float on packed integers was left unpacked."""
        limits = [limit for limit in self._stored_numbers(attribute) if not math.isnan(limit)]
        if self.stored.dtype.kind in "iu" and any(isinstance(limit, float) for limit in limits) and self._scale > 0:
            return [round((limit - self._offset) / self._scale, 2) for limit in limits]
        return limits

    def _stored_numbers(self, attribute: str) -> list[Any]:
        if attribute not in self.attributes:
            return []
        values = np.ravel(self.attributes[attribute])
        if values.dtype.kind not in "fiu":
            try:
                values = values.astype(float)
            except ValueError:
                return []
        return values.tolist() if self.stored.dtype == self._declared else list(map(self._as_stored, values.tolist()))

    def _as_stored(self, number: Any) -> Any:
        """Where signed integers stand for unsigned ones, so do those in their attributes."""
        if self.stored.dtype != self._declared and np.iinfo(self._declared).min <= number < 0:
            return number + 256**self.stored.itemsize
        return number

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


def _meaning(word: str, truths: dict[str, float]) -> Decimal | float | str:
    """What a rule compares in text: 7 is 007, and in a column of switches 1 is True."""
    return Decimal(word) if re.fullmatch(r"[-+]?\d+(\.\d*)?", word) else truths.get(word.lower(), word)


def _is_meant_unsigned(signed: np.dtype, attributes: dict[str, Any]) -> bool:
    """netCDF-3 has no unsigned types. A file says so by `_Unsigned`, or by a valid range that only they can hold."""
    if "_Unsigned" in attributes:
        return str(attributes["_Unsigned"]).lower() == "true"
    if signed.itemsize > 2:
        return False
    names = ["valid_range"] if "valid_range" in attributes else ["valid_min", "valid_max"]
    limits = np.concatenate([np.ravel(attributes.get(name, np.nan)) for name in names])
    if limits.dtype.kind not in "iu" or len(limits) != 2:
        return False
    low, high = limits.tolist()
    return low >= 0 and np.iinfo(signed).max < high < 256**signed.itemsize
