"""Where and when each row was observed."""

import re

import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.formats import times
from stream.readers.columns.columns import Columns
from stream.readers.columns.conventions import CALENDAR_PARTS, leaf
from stream.readers.columns.unpacking import Column
from stream.readers.recipe.time_columns import is_fixed_time
from stream.settings.profile import Profile
from thinning.observations import PASCALS_IN

_STEPS = 1e10  # in a degree of longitude
_WESTWARD, _SOUTHWARD = (re.compile(rf"(?i)(° ?|deg(rees?)?[_ .]+)?{way}") for way in ("w(est)?", "s(outh)?"))
_OTHER_ZONE = re.compile(r"(?!(UTC?|GMT)$)[A-Z]{1,4}T|(UTC|GMT)? ?[-+]0?[1-9][\d:]*|(?i:local.*)")


def read_position(columns: Columns, recipe: Profile, rows: np.ndarray, checked: bool) -> tuple[np.ndarray, np.ndarray]:
    """Degrees, with longitude in [-180, 180); NaN for what is not on the globe."""
    lat, lon = (_degrees(columns[str(name)], rows, checked) for name in (recipe.lat, recipe.lon))
    if recipe.west_positive or _WESTWARD.fullmatch(columns[str(recipe.lon)].units):
        lon = 0.0 - lon
    if _SOUTHWARD.fullmatch(columns[str(recipe.lat)].units):
        lat = 0.0 - lat
    if not -90 <= lat.min(initial=0) <= lat.max(initial=0) <= 90:
        lat = np.where(np.abs(lat) < 90 + 1e-9, lat.clip(-90, 90), np.nan)
    # In whole steps, so that a longitude has the same bits whichever range it was written in.
    steps = lon * _STEPS
    np.rint(steps, out=steps)
    if not -180 * _STEPS <= steps.min(initial=0) <= steps.max(initial=0) < 180 * _STEPS:
        steps[np.abs(steps) > 360 * _STEPS] = np.nan
        steps[steps >= 180 * _STEPS] -= 360 * _STEPS
        steps[steps < -180 * _STEPS] += 360 * _STEPS
    return lat, np.divide(steps, _STEPS, out=steps)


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


def read_pressure(column: Column, units: str | None, rows: np.ndarray) -> np.ndarray:
    """Pascals; NaN where there is none."""
    pressure = column.numbers(rows)
    factor = PASCALS_IN.get((units or column.units).lower())
    # No air is at 2,000 hPa, while small numbers could be either.
    if not column.units and not units and not 0 < np.fmax.reduce(column.numbers(), initial=0) < 2000:
        factor = 1
    if factor is None:
        raise DataError(f"{column.name} may be in Pa or hPa; give --pressure-units, or --pressure none for no layers")
    return np.where(pressure > 0, pressure * factor, np.nan)


def _degrees(column: Column, rows: np.ndarray, checked: bool) -> np.ndarray:
    if re.fullmatch(r"k?m|(kilo)?met(er|re)s?", column.units):
        raise DataError(f"{column.name} is in {column.units}, not degrees; name the true position with --lat and --lon")
    angles = column.numbers(rows, checked=checked)
    return np.degrees(angles) if column.units.lower().startswith("rad") else angles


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
