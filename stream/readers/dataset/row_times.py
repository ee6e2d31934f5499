"""When each row was observed."""

import re

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats import times
from stream.readers.columns.calendar_parts import CALENDAR_PARTS
from stream.readers.columns.columns import Columns
from stream.readers.columns.conventions import leaf
from stream.readers.columns.unpacking import Column
from stream.readers.recipe.time_columns import is_fixed_time
from stream.settings.profile import Profile

_OTHER_ZONE = re.compile(r"(?!(UTC?|GMT)$)[A-Z]{1,4}T|(UTC|GMT)? ?[-+]0?[1-9][\d:]*|(?i:local.*)")


def read_time(columns: Columns, recipe: Profile, rows: np.ndarray) -> np.ndarray:
    if not columns.rows:
        return np.empty(0, "M8[ns]")
    if is_fixed_time(recipe.time):
        return times.as_datetimes(times.from_text(np.array(recipe.time, object), None, lambda _: "--time")).repeat(
            len(rows)
        )
    parts = [columns[name] for name in recipe.time]
    time_format = recipe.time_format
    if zoned := [part for part in parts if _OTHER_ZONE.fullmatch(part.units)]:
        raise DataError(f"{zoned[0].name} is in {zoned[0].units}; give times in UTC, or each with its offset")
    if (
        all(leaf(name).lower() in CALENDAR_PARTS for name in recipe.time)
        and len(parts) > 1
        and "since" not in parts[0].units
    ):
        time_format = time_format or " ".join(CALENDAR_PARTS[leaf(name).lower()] for name in recipe.time)
    if any(part.is_text for part in parts) or (time_format and not times.is_digits_format(time_format)):
        codes, words = _joined_words(parts, rows)

        def locate(word: int) -> str:
            return columns.container.locate(rows[(codes == word).argmax()], parts[0].name)

        since_1970 = times.from_text(words, time_format, locate)[codes]
    elif time_format:
        since_1970 = times.from_digits([part.numbers(rows) for part in parts], time_format)
    else:
        since_1970 = _sum_of_offsets(parts, recipe, rows)
    return times.as_datetimes(since_1970)


def _joined_words(parts: list[Column], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct spellings of the time, and which of them each row has. One missing part empties the whole."""
    codes, words = _words(parts[0], rows)
    for part in parts[1:]:
        more_codes, more = _words(part, rows)
        codes, pairs = pd.factorize(codes * len(more) + more_codes)
        first, second = words[pairs // len(more)], more[pairs % len(more)]
        words = np.where((first == "") | (second == ""), "", first + " " + second)
    return codes, words


def _words(column: Column, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if column.words is not None:
        codes, used = pd.factorize(column.stored[rows])
        return codes, column.words[used]
    codes, numbers = pd.factorize(column.numbers(rows), use_na_sentinel=False)
    return codes, np.array(["" if np.isnan(number) else f"{number:.0f}" for number in numbers], object)


def _sum_of_offsets(parts: list[Column], recipe: Profile, rows: np.ndarray) -> np.ndarray:
    """The first part counts from an epoch and the others are added to it."""
    first, *others = parts
    units = recipe.time_units or first.units
    if "since" not in units.lower():
        if first.absent().all():
            return np.full(len(rows), np.nan)
        raise DataError(
            f"does not say what {first.name} counts from; give --time-units 'seconds since 1970-01-01' or such, "
            "or --time-format %Y%m%d or such, or --time none"
        )
    calendar = str(first.attributes.get("calendar", "standard"))
    if recipe.time_units and calendar.strip().lower() in times.LEAP_SECOND_CALENDARS:
        calendar = "standard"
    since_1970 = times.microseconds(first.numbers(rows), units, calendar)
    for part in others:
        # TROPOMI's offset restates the first part as its own epoch.
        since_1970 += times.microseconds(part.numbers(rows), part.units.partition(" since")[0])
    return since_1970
