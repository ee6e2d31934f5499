"""A variable as it is stored, unpacked and checked only at the rows that are wanted."""

import copy
import functools
import math
import operator
import re
import sys
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any

import netCDF4
import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats.marks import find_marks
from stream.formats.tables import listing
from stream.formats.text.layout import TRUTHS
from stream.readers.columns.flags import listed_numbers
from stream.readers.containers.container import MAY_DIVIDE, Variable
from stream.settings.profile import Packing, Rule

Rows = np.ndarray | slice
_MISSING_VALUE = re.compile(r"(?i)_?(fill|(code)?missing)[_ ]?value")  # as CF and the HDF5 products spell it
_WIDEST_SINGLE = float(np.finfo(np.float32).max)
_LONGEST_LABEL = 200
COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}


def stated_fills(attributes: Mapping[str, Any]) -> list[float]:
    """The fill values among the attributes of a variable or a file, other than NaN, which says nothing."""
    stated = (attributes[name] for name in attributes if _MISSING_VALUE.fullmatch(name))
    return [number for value in stated for number in listed_numbers(value) if math.isfinite(number)]


class Column:
    """One stored value for each row."""

    def __init__(self, variable: Variable, stored: np.ndarray, packing: Packing, fills: Sequence[float] = ()) -> None:
        self.name = variable.name
        self.attributes = variable.attributes
        self.is_text = variable.is_text
        self._names = packing
        self._fills = list(fills)
        self._declared = stored.dtype
        if stored.dtype.kind == "i" and _is_meant_unsigned(stored.dtype, self.attributes):
            stored = stored.view(stored.dtype.str.replace("i", "u"))
        self.words = variable.words
        self.may_be_whole = variable.may_be_whole
        if self.is_text and self.words is None:
            stored, self.words = pd.factorize(stored, use_na_sentinel=False)
        self.stored = stored
        self._absent: np.ndarray | None = None
        self.units = str(self.attributes.get(packing.units, "")).strip()
        self._scale = self._packing(packing.scale, 1.0)
        self._offset = self._packing(packing.offset, 0.0)
        if packing.divide is None and MAY_DIVIDE in self.attributes:
            raise DataError(
                f"{self.name} has the scale_factor {self._scale:g}, which may multiply or divide; say which by "
                "divide = true or false in a profile's [packing]"
            )
        if packing.divide:
            if self._offset:
                raise DataError(
                    f"{self.name} is divided by its scale, and does not say how its {packing.offset} applies"
                )
            self._scale = 1 / self._scale

    def holding(self, stored: np.ndarray) -> "Column":
        """A column of other numbers of the same variable."""
        other = copy.copy(self)
        if not self.is_packed:  # in which case the numbers have no say in what the valid range means
            other._limits = self._limits
        other.stored = stored.view(self.stored.dtype)
        other._absent = None
        return other

    @property
    def is_packed(self) -> bool:
        return (self._scale, self._offset) != (1, 0)

    @property
    def is_whole(self) -> bool:
        """Whether it holds integers that are not packed."""
        return self.stored.dtype.kind in "iu" and not self.is_packed

    @property
    def declares_fill(self) -> bool:
        """Whether it says what is missing, by a fill value or a valid range."""
        names = (self._names.fill, *self._missing_value_names, self._names.valid_range, "valid_min", "valid_max")
        return any(math.isfinite(number) for name in names for number in self._stored_numbers(name))

    @functools.cached_property
    def _missing_value_names(self) -> list[str]:
        return list(filter(_MISSING_VALUE.fullmatch, self.attributes))

    def find_marks(self, stored: np.ndarray, *, only_codes: bool = False) -> list[float]:
        """The undeclared fill values among some of its stored numbers."""
        if self.is_text:
            return []
        top = self._limits[1]
        is_top_of_type = stored.dtype.kind in "iu" and top == np.iinfo(stored.dtype).max  # says nothing of a sensor
        return find_marks(
            stored[~absent] if (absent := self.is_absent(stored)).any() else stored,
            name=f"{self.name} {self.attributes.get('standard_name', '')}",
            units=self.units,
            unpack=self.unpack,
            declares_fill=self.declares_fill,
            saturation=math.inf if is_top_of_type else top,
            only_codes=only_codes,
        )

    def absent(self) -> np.ndarray:
        """The rows that have no valid value."""
        if self._absent is None:
            self._absent = self.is_absent(self.stored)
            self._absent.flags.writeable = False
        return self._absent

    def add_fills(self, fills: Sequence[float]) -> None:
        """From now on, take these stored numbers for missing too."""
        self._fills = [*self._fills, *fills]
        self._absent = None
        vars(self).pop("_limits", None)

    def numbers(self, rows: Rows = slice(None), *, checked: bool = False) -> np.ndarray:
        """Unpacked, with NaN where absent. `checked` promises that none is. This may be the stored array itself."""
        return self._unpack(self.stored_at(rows), checked)

    def text(self, rows: Rows) -> np.ndarray:
        """The words of a column of text."""
        assert self.words is not None
        if max(map(len, self.words), default=0) > _LONGEST_LABEL:
            raise DataError(f"{self.name} holds text of more than {_LONGEST_LABEL} characters, too long for a label")
        return self.words.astype(str)[self.stored[rows]]

    def stored_at(self, rows: Rows) -> np.ndarray:
        """The stored numbers of some rows. These are in order and distinct, so as many as there are must be all."""
        if isinstance(rows, slice) or len(rows) == len(self.stored):
            return self.stored
        return self.stored.take(rows) if self.stored.flags.c_contiguous else self.stored[rows]

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """What some stored numbers stand for, whether or not they are valid."""
        return self._unpack(stored, checked=True)

    def _unpack(self, stored: np.ndarray, checked: bool) -> np.ndarray:
        if self.words is not None:
            raise DataError(
                f"{self.name} holds text, not numbers: {listing([repr(word) for word in self.words[:4]], 3)}"
            )
        numbers = stored.astype(np.float64, copy=self.is_packed)
        if 1e-15 < self._scale < 1 and 1 / (steps := round(1 / self._scale)) == self._scale:
            numbers /= steps  # which gives 1.9259 where multiplying gives 1.9259000000000002
        elif self._scale != 1:
            numbers *= self._scale
        if self._offset:
            numbers += self._offset
        if not checked and (absent := self.is_absent(stored)).any():
            return np.where(absent, np.nan, numbers)
        return numbers

    def fails(self, rule: Rule) -> np.ndarray:
        """Where a rule holds. A row whose flag is missing has not passed."""
        if rule.is_absolute:
            mirrored = Rule(rule.source, rule.operator.translate(str.maketrans("<>", "><")), -float(rule.operand))
            signs = self.fails(rule._replace(is_absolute=False)), self.fails(mirrored)
            return np.logical_or(*signs) if ">" in rule.operator else np.logical_and(*signs)
        if self.words is not None:
            return self._words_fail(rule)[self.stored]
        if isinstance(rule.operand, str):
            if len(numbers := listed_numbers(rule.operand)) != 1:
                raise DataError(f"{self.name} holds numbers, and the rule compares it with {rule.operand!r}")
            return self.fails(rule._replace(operand=numbers[0]))
        absent = self.absent()
        if rule.operator == "&":
            whole = self.stored if self.stored.dtype.kind in "iu" else np.where(absent, 0, self.stored).astype(np.int64)
            # Some products make 0, in which no bit is set, the fill value of their flags.
            absent = absent & (self.stored != 0)
            return absent | (whole & np.array(int(rule.operand) % 2**64, np.uint64).astype(whole.dtype) != 0)
        # Compared as stored, so that 70 hundredths are not more than 0.7.
        threshold = (rule.operand - self._offset) / self._scale
        threshold = round(threshold, 6) if self.stored.dtype.kind in "iu" else threshold
        sides = (self.stored, threshold) if self._scale > 0 else (threshold, self.stored)
        return absent | COMPARISONS[rule.operator](*sides)

    def _words_fail(self, rule: Rule) -> np.ndarray:
        """Whether a rule holds for each word. Flags of one character are often digits, and are compared as numbers."""
        assert self.words is not None
        truths = TRUTHS if all(word.lower() in TRUTHS for word in self.words if word) else {}
        meanings = [_meaning(word, truths) for word in self.words]
        operand = _meaning(str(rule.operand), truths)
        has_words = any(meaning and isinstance(meaning, str) for meaning in meanings)
        if rule.operator in ("==", "!="):
            holds = np.array([COMPARISONS[rule.operator](meaning, operand) for meaning in meanings], bool)
            return holds if has_words or isinstance(operand, str) else holds | (self.words == "")
        if has_words:
            raise DataError(f"{self.name} holds text, which a rule can compare only by == or !=")
        numbers = np.array([np.nan if meaning == "" else meaning for meaning in meanings], float)
        return Column(Variable(self.name, {}, {}, numbers.__getitem__), numbers, Packing()).fails(rule)

    def is_absent(self, stored: np.ndarray) -> np.ndarray:
        """Which of some stored numbers are fill values, not finite or outside the valid range."""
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
        both = self._limit(self._names.valid_range)
        low, high = both if len(both) == 2 else (-math.inf, math.inf)
        low = next(iter(self._limit("valid_min")), low)
        high = next(iter(self._limit("valid_max")), high)
        return *self._range_as_stored(low, high, fills), set(fills)

    def _limit(self, attribute: str) -> list[float]:
        return [limit for limit in self._stored_numbers(attribute) if not math.isnan(limit)]

    def _range_as_stored(self, low: float, high: float, fills: list[float]) -> tuple[float, float]:
        """CF gives the valid range of packed integers as packed integers. Floats may be packed or unpacked."""
        floats = [limit for limit in (low, high) if isinstance(limit, float) and math.isfinite(limit)]
        if self.stored.dtype.kind not in "iu" or not floats or self._scale <= 0:
            return low, high
        unpacked_low, unpacked_high = (
            round((limit - self._offset) / self._scale, 2) if isinstance(limit, float) else limit
            for limit in (low, high)
        )
        if_unpacked = (unpacked_low, unpacked_high)
        held = np.iinfo(self.stored.dtype)
        if if_unpacked == (low, high) or not all(
            limit.is_integer() and held.min <= limit <= held.max for limit in floats
        ):
            return if_unpacked
        values = self.stored[~np.isin(self.stored, fills)]
        as_packed, as_unpacked = (
            np.count_nonzero((values >= first) & (values <= last)) for first, last in ((low, high), if_unpacked)
        )
        is_beyond_the_type = any(10 * held.max < abs(limit) < math.inf for limit in if_unpacked)
        is_packed = as_packed > as_unpacked or (is_beyond_the_type and as_packed > len(values) / 2)
        return (low, high) if is_packed else if_unpacked

    def _stored_numbers(self, attribute: str) -> list[Any]:
        numbers = listed_numbers(self.attributes[attribute]) if attribute in self.attributes else []
        return numbers if self.stored.dtype == self._declared else list(map(self._as_stored, numbers))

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
