"""When each row was observed.

A time is a start, from one or more variables, plus any offsets: a year and a day, say, and then milliseconds.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats import times
from stream.formats.text.time_spellings import is_digits_format
from stream.readers.columns.calendar_parts import MILLISECONDS, SECONDS, part_roles
from stream.readers.columns.columns import Columns
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import IS_DATETIME
from stream.readers.containers.tai93 import IS_TAI93, is_tai93, without_leap_seconds
from stream.readers.recipe.time_columns import is_fixed_time
from stream.settings.profile import Profile

_OTHER_ZONE = re.compile(r"(?!(UTC?|GMT)$)[A-Z]{1,4}T|(UTC|GMT)? ?[-+]0?[1-9][\d:]*|(?i:local.*)")
_UNITS_OF_ROLE = {"%H": "hours", "%M": "minutes", "%S": "seconds", SECONDS: "seconds", MILLISECONDS: "milliseconds"}
_MIDNIGHT = re.compile(r"[T ]0?0:00(:00)?$")
_MANY_PARTS = 3
_LONGEST_DAY = 86_401e6  # microseconds, with a leap second


class _Words(NamedTuple):
    """Text with few distinct values: row `n` says `distinct[codes[n]]`."""

    codes: np.ndarray
    distinct: np.ndarray


def read_time(columns: Columns, recipe: Profile, rows: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The time of each of `rows`, or NaT. Text that is no time is an error only where a row is `usable`."""
    if not columns.rows:
        return np.empty(0, "M8[ns]")
    if is_fixed_time(recipe.time):
        fixed = times.from_text(np.array(recipe.time, object), None, lambda _: "--time")
        return times.as_datetimes(fixed).repeat(len(rows))
    if len(recipe.time) < _MANY_PARTS or not len(rows):
        return times.as_datetimes(_TimeReader(columns, recipe, rows, usable).microseconds())
    # The pixels of a scan share its parts, which are put together only for the first.
    parts = [columns[source].stored.take(rows) for source in recipe.time]
    firsts = np.flatnonzero(np.append(True, np.logical_or.reduce([part[1:] != part[:-1] for part in parts])))
    reader = _TimeReader(columns, recipe, rows[firsts], np.logical_or.reduceat(usable, firsts))
    return times.as_datetimes(reader.microseconds()).repeat(np.diff(firsts, append=len(rows)))


class _TimeReader:
    """Adds up the variables of a recipe's time, in microseconds since 1970."""

    def __init__(self, columns: Columns, recipe: Profile, rows: np.ndarray, usable: np.ndarray) -> None:
        self._columns = columns
        self._recipe = recipe
        self._rows = rows
        self._usable = usable

    def microseconds(self) -> np.ndarray:
        sources = self._recipe.time
        for column in map(self._columns.__getitem__, sources):
            if _OTHER_ZONE.fullmatch(column.units):
                raise DataError(f"{column.name} is in {column.units}; give times in UTC, or each with its offset")
        count, time_format = self._find_start()
        total = self._start(sources[:count], time_format)
        for source in sources[count:]:
            total = self._start((source,), None) if self._is_whole(source) else total + self._offset(source)
        return total

    def _is_whole(self, source: str) -> bool:
        """Whether a later variable holds the date too, as TROPOMI's offsets do once xarray has decoded them."""
        column = self._columns[source]
        words = () if column.words is None else column.words[:10]
        return IS_DATETIME in column.attributes or any(re.match(r"\d+[-/.]\w+[-/.]\d+[T ]", word) for word in words)

    def _counts_from_epoch(self) -> bool:
        first = self._columns[self._recipe.time[0]]
        is_count = not first.is_text and IS_DATETIME not in first.attributes
        return is_count and "since" in f"{self._recipe.time_units} {first.units}".lower()

    def _find_start(self) -> tuple[int, str | None]:
        """How many of the variables make up the start, and their format if it is known."""
        sources = self._recipe.time
        parts = [self._columns[source] for source in sources]
        if IS_DATETIME in parts[0].attributes:
            return 1, None
        count = len(parts)
        while count > 1 and not parts[count - 1].is_text and self._offset_units(sources[count - 1]):
            count -= 1
        if time_format := self._recipe.time_format:
            codes = re.findall(r"%.", time_format)
            if len(codes) == len(parts) > 1 and not any(part.is_text for part in parts):
                time_format = " ".join(code for code in codes if code != "%f")
            if parts[0].is_text and not {"%H", "%I"} & set(codes):
                return count, time_format
            # What the format has no word for is an offset.
            return max(count, min(len(parts), len(time_format.split()))), time_format
        if self._counts_from_epoch():
            return 1, None
        roles = [role for role in part_roles(sources) if role.startswith("%")]
        if "%Y" in roles and len(roles) > 1:
            month_names = "%m" in roles and parts[roles.index("%m")].is_text
            return len(roles), " ".join(roles).replace("%m", "%b" if month_names else "%m")
        return count, None

    def _start(self, sources: tuple[str, ...], time_format: str | None) -> np.ndarray:
        parts = [self._columns[source] for source in sources]
        if not any(part.is_text for part in parts):
            if not time_format:
                return self._since_epoch(parts[0])
            if is_digits_format(time_format):
                return times.from_digits([part.numbers(self._rows) for part in parts], time_format)
        words = self._words(sources[0])
        if len(sources) > 1 and not time_format:  # a spreadsheet gives a date the clock of midnight
            words = words._replace(distinct=np.array([_MIDNIGHT.sub("", word) for word in words.distinct], object))
        for source in sources[1:]:
            words = _joined(words, self._words(source) if time_format else self._clock_words(source))
        return self._parse(words, time_format, parts[0])

    def _since_epoch(self, column: Column) -> np.ndarray:
        given = self._recipe.time_units if "since" in str(self._recipe.time_units).lower() else None
        counted = self._counted(column, given)
        has_leap_seconds = IS_TAI93 in column.attributes or is_tai93(column.name, column.attributes, column.units)
        return without_leap_seconds(counted) if has_leap_seconds and not given else counted

    def _counted(self, column: Column, given: str | None) -> np.ndarray:
        """A count from an epoch, in the `given` units or its own, with no regard to leap seconds."""
        if IS_DATETIME in column.attributes:
            return times.microseconds(column.numbers(self._rows), column.units)
        units = given or column.units
        if "since" not in units.lower():
            if column.absent().all():
                return np.full(len(self._rows), np.nan)
            raise DataError(
                f"does not say what {column.name} counts from; give --time-units 'seconds since 1970-01-01' or such "
                "('days since 1899-12-30' for a spreadsheet's dates), or --time-format %Y%m%d or such, or --time none"
            )
        calendar = str(column.attributes.get("calendar", "standard"))
        if given and calendar.strip().lower() in times.LEAP_SECOND_CALENDARS:
            calendar = "standard"
        return times.microseconds(column.numbers(self._rows), units, calendar)

    def _offset_units(self, source: str) -> str | None:
        """The unit of time that a variable is in: by `time_units` without an epoch, by its own, or by its name."""
        given = self._recipe.time_units if source == self._recipe.time[-1] else None
        # TROPOMI's offset restates the start as its own epoch.
        stated = self._columns[source].units.partition(" since")[0]
        return next(
            (units for units in (given, stated) if units and times.microseconds_in(units)), _unit_by_name(source)
        )

    def _offset(self, source: str) -> np.ndarray:
        column = self._columns[source]
        units = self._offset_units(source)
        if not units and not column.is_text and self._counts_from_epoch():
            raise DataError(f"does not say in what units {column.name} adds to the time; leave it out of --time")
        if column.is_text or not units:
            codes, clocks = self._clock_words(source)
            return self._parse(_Words(codes, np.where(clocks == "", "", "1970-01-01 " + clocks)), None, column)
        offset = times.microseconds(column.numbers(self._rows), units)
        if _unit_by_name(source) and not self._counts_from_epoch():  # a time of day, which -999 is not
            return np.where((offset >= 0) & (offset < _LONGEST_DAY), offset, np.nan)
        return offset

    def _words(self, source: str) -> _Words:
        column = self._columns[source]
        if column.words is None and np.fmax.reduce(column.numbers(self._rows), initial=0) >= 2**53:
            column = self._columns.label(source)  # as it is written, since a float has lost its last digits
        return _spelt(column, self._rows)

    def _clock_words(self, source: str) -> _Words:
        """A time of day as text. Bare digits are one only if their name or their length says which are the hours."""
        codes, words = _spelt(self._columns.label(source), self._rows)
        filled = [word for word in words[self._needed(codes, len(words))] if word]
        if not all(map(str.isdigit, filled)) and self._columns[source].is_text:
            return _Words(codes, words)
        widths = {"%H%M": {4}, "%H%M%S": {6}}.get("".join(part_roles([source]))) or set(map(len, filled)) or {4}
        if widths not in ({4}, {6}):
            raise DataError(
                f"does not say how {self._columns[source].name} gives the time of day; give --time-format, such as "
                "'%Y-%m-%d %H%M', or --time-units, such as seconds"
            )
        digits = (word.zfill(min(widths)) if word else "" for word in words)
        return _Words(codes, np.array([re.sub(r"(\d\d)(?=\d\d)", r"\1:", word) for word in digits], object))

    def _needed(self, codes: np.ndarray, count: int) -> np.ndarray:
        """Which of `count` distinct words are said by a usable row."""
        if self._usable.all():
            return np.ones(count, bool)
        return np.bincount(codes[self._usable], minlength=count) > 0

    def _parse(self, words: _Words, time_format: str | None, column: Column) -> np.ndarray:
        def locate(word: int) -> str:
            says_it = (words.codes == word) & self._usable
            return self._columns.container.locate(self._rows[says_it.argmax()], column.name)

        needed = self._needed(words.codes, len(words.distinct))
        return times.from_text(words.distinct, time_format, locate, needed)[words.codes]


def _unit_by_name(source: str) -> str | None:
    return _UNITS_OF_ROLE.get("".join(part_roles([source])))


def _spelt(column: Column, rows: np.ndarray) -> _Words:
    """A column as text, which is empty where the value is missing."""
    if column.words is not None:
        codes, used = pd.factorize(column.stored[rows])
        return _Words(codes, column.words[used])
    whole = column.stored.dtype.kind in "iu" and column.is_whole and not column.absent().any()
    codes, numbers = pd.factorize(column.stored[rows] if whole else column.numbers(rows), use_na_sentinel=False)
    spellings = (str(number) if whole else f"{number:f}".rstrip("0").rstrip(".") for number in numbers)
    return _Words(codes, np.array(["" if word == "nan" else word for word in spellings], object))


def _joined(first: _Words, second: _Words) -> _Words:
    """Two columns with a space between them. One that is missing empties the whole."""
    codes, pairs = pd.factorize(first.codes * len(second.distinct) + second.codes)
    left = first.distinct[pairs // len(second.distinct)]
    right = second.distinct[pairs % len(second.distinct)]
    return _Words(codes, np.where((left == "") | (right == ""), "", left + " " + right))
