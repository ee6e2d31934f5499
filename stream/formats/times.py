"""Times as files state them, turned into datetime64 in UTC, to the microsecond."""

import contextlib
import functools
import re
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime

import cftime
import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kernelcore.errors import DataError

UNIX_UNITS = "seconds since 1970-01-01T00:00:00Z"
LEAP_SECOND_CALENDARS = ("utc", "tai")
_MICROSECONDS_IN = {
    name: size
    for size, names in {
        1e-3: "nanosecond ns",
        1: "microsecond us",
        1e3: "millisecond msec ms",
        1e6: "second sec s",
        6e7: "minute min",
        3.6e9: "hour hr h",
        8.64e10: "day d",
    }.items()
    for name in names.split()
}
_LATEST = 9.2e15  # microseconds either side of 1970 that datetime64[ns] can hold
# cftime reads as much of an epoch as it can and ignores the rest, so all of it is checked first.
_EPOCH = re.compile(
    r"(?P<day>(\d{3,4}|1(?=-0?1-0?1\b))-\d\d?-\d\d?)(?:[T ,_]+(?P<hour>\d\d?)(?P<rest>:\d\d?(:\d\d?(\.\d*)?)?)?)?"
    # The offset needs no sign after a time with minutes.
    r" *(?:Z|UTC?|GMT|0+:00)? *(?P<zone>(?:[-+]|(?(rest)(?<= )|(?!)))(?:[01]?\d|2[0-3])(?::[0-5]?\d|[0-5]\d)?)?",
    re.IGNORECASE,
)
_DIGITS = {"Y": 4, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}


def microseconds(numbers: np.ndarray, units: str, calendar: str = "standard") -> np.ndarray:
    """Since 1970 for units such as `days since 2000-01-01`, and a plain duration for `days`."""
    size, epoch = _parse_units(units, calendar.strip().lower() or "standard")
    # The epoch is taken off in the file's units, so that a far one costs no precision.
    whole, rest = divmod(epoch, size) if size >= 1 else (0, epoch)
    total = (numbers + whole if whole else numbers) * size
    return total + rest if rest else total


def as_datetimes(since_1970: np.ndarray) -> np.ndarray:
    """From microseconds; NaT for NaN and for what is centuries away."""
    if since_1970.size and since_1970.min() > -_LATEST and since_1970.max() < _LATEST:
        whole = np.rint(since_1970, out=np.empty(since_1970.shape, np.int64), casting="unsafe")
        return np.multiply(whole, 1000, out=whole).view("M8[ns]")
    known = np.abs(since_1970) < _LATEST
    times = np.full(known.shape, np.datetime64("NaT", "ns"))
    if known.any():
        times[known] = as_datetimes(since_1970[known])
    return times


def unix_seconds(times: np.ndarray) -> np.ndarray:
    """In float64, which holds a microsecond; NaN for NaT."""
    return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def is_digits_format(time_format: str) -> bool:
    return re.fullmatch(r"(%[YmdjHMS]| )+", time_format) is not None


def from_digits(columns: Sequence[np.ndarray], time_format: str) -> np.ndarray:
    """Microseconds since 1970 from numbers such as 20210801 and 300, one for each word of `%Y%m%d %H%M`."""
    if len(time_format.split()) != len(columns) or "%Y" not in time_format:
        raise DataError(f"the time format {time_format!r} needs %Y, and one word for each of {len(columns)} columns")
    zeros = np.zeros(len(columns[0]))
    parts = dict.fromkeys("HMS", zeros) | dict.fromkeys("mdj", zeros + 1)
    for numbers, word in zip(columns, time_format.split(), strict=True):
        first, *others = list(word[1::2])
        for code in reversed(others):
            higher = np.floor(numbers / 10 ** _DIGITS[code])
            numbers, parts[code] = higher, numbers - higher * 10 ** _DIGITS[code]
        parts[first] = numbers
    limits = {"Y": (1678, 2262), "m": (1, 13), "j": (1, 367), "H": (0, 24), "M": (0, 60), "S": (0, 61)}
    valid = np.logical_and.reduce([(low <= parts[code]) & (parts[code] < high) for code, (low, high) in limits.items()])
    month = np.where(valid, (parts["Y"] - 1970) * 12 + parts["m"] - 1, 0).astype(np.int64)
    # A granule has few months, and NumPy is slow to convert them.
    earliest = month.min(initial=2**31)
    starts = np.arange(earliest, month.max(initial=-(2**31)) + 2).view("M8[M]").astype("M8[D]").view(np.int64)
    start, end = starts[month - earliest], starts[month - earliest + 1]
    valid &= (parts["d"] >= 1) & (parts["d"] < end - start + 1)
    days = start + parts["d"] + parts["j"] - 2
    return np.where(valid, (days * 86400 + parts["H"] * 3600 + parts["M"] * 60 + parts["S"]) * 1e6, np.nan)


def from_text(words: np.ndarray, time_format: str | None, locate: Callable[[int], str]) -> np.ndarray:
    """Microseconds since 1970; NaN for an empty word. A time without a zone is in UTC."""
    distinct = np.array([word.removesuffix("UTC").removesuffix("GMT").strip() for word in words], object)
    filled = distinct != ""

    def parse(spelling: str) -> np.ndarray:
        try:
            times = pd.to_datetime(distinct, format=spelling, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise DataError(f"the time format {spelling!r} is not valid: {error}") from None
        return np.rint(unix_seconds(times.tz_localize(None).to_numpy()) * 1e6)

    readings = [parse(time_format or "ISO8601")]
    if not time_format and filled.any() and np.isnan(readings[0][filled][0]):
        readings += map(parse, _possible_formats(distinct[filled][0]))
    best, *others = sorted(readings, key=lambda reading: np.isnan(reading).sum())
    doubtful, fault = np.isnan(best) & filled, "is not a time"
    if not doubtful.any() and others and not np.isnan(others[0][filled]).any():
        doubtful, fault = (best != others[0]) & filled, "can be read with the day or the month first"
    if doubtful.any():
        row = int(doubtful.argmax())
        raise DataError(f"{locate(row)}: {words[row][:40]!r} {fault}; give --time-format, such as '%d/%m/%Y %H:%M'")
    return best


def _possible_formats(example: str) -> set[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the day did not come where it was looked for
        formats = {guess_datetime_format(example, dayfirst=first) for first in (False, True)}
        if not any(formats) and (clock := re.search(r" \d\d?:\d\d(:\d\d)? [AP]M$", example, re.IGNORECASE)):
            # pandas guesses a 12-hour clock only for some hours of the day.
            hours = " %I:%M:%S %p" if clock[1] else " %I:%M %p"
            formats = {day + hours for day in _possible_formats(example[: clock.start()])}
    # Nobody writes the day between the year and the month.
    return {spelling for spelling in formats if spelling and not re.match(r"%Y.?%d", spelling)}


@functools.lru_cache(maxsize=64)
def _parse_units(units: str, calendar: str) -> tuple[float, int]:
    unit, since, start = (word.strip() for word in re.sub("(?i)since", "since", units).partition("since"))
    size = _MICROSECONDS_IN.get(unit.lower()) or _MICROSECONDS_IN.get(unit.lower().removesuffix("s"))
    if calendar in LEAP_SECOND_CALENDARS:
        raise DataError(
            f"the calendar {calendar!r} depends on leap seconds; to ignore them, give --time-units {units!r}"
        )
    if calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        raise DataError(f"the calendar {calendar!r} is not that of observations; give one time with --time, or none")
    if size and not since:
        return size, 0
    if size and (epoch := _EPOCH.fullmatch(start)):
        with contextlib.suppress(ValueError, OverflowError):
            return size, _since_1970(epoch, calendar)
    raise DataError(
        f"the time units {units!r} are not understood; give --time-units 'seconds since 1970-01-01' or such"
    )


def _since_1970(epoch: re.Match[str], calendar: str) -> int:
    local = f"microseconds since {epoch['day']} {epoch['hour'] or 0}{epoch['rest'] or ':00'}"
    sign, digits = re.findall(r"([-+]?)(.+)", epoch["zone"] or "0")[0]
    hours, minutes = digits.split(":") if ":" in digits else divmod(int(digits), 100 if len(digits) > 2 else 1)
    ahead = int(sign + "1") * (60 * int(hours) + int(minutes)) * 60_000_000
    return -int(cftime.date2num(datetime(1970, 1, 1), local, calendar)) - ahead
