"""Times as files state them, turned into datetime64 in UTC, to the microsecond."""

import contextlib
import functools
import itertools
import re
from collections.abc import Callable, Sequence
from datetime import datetime

import cftime
import numpy as np

from kernelcore.errors import DataError
from stream.formats.text import time_spellings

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
_EXAMPLES = 200  # words that a format is guessed from
_LATEST = 9.2e15  # microseconds either side of 1970 that datetime64[ns] can hold
# cftime reads as much of an epoch as it can and ignores the rest, so all of it is checked first.
_EPOCH = re.compile(
    r"(?P<day>(\d{3,4}|1(?=-0?1-0?1\b))-\d\d?-\d\d?)(?:[T ,_]+(?P<hour>\d\d?)(?P<rest>:\d\d?(:\d\d?(\.\d*)?)?)?)?"
    # The offset needs no sign after a time with minutes.
    r" *(?:Z|UTC?|GMT|0+:00)? *(?P<zone>(?:[-+]|(?(rest)(?<= )|(?!)))(?:[01]?\d|2[0-3])(?::[0-5]?\d|[0-5]\d)?)?",
    re.IGNORECASE,
)


def microseconds_in(unit: str) -> float | None:
    """The length of a unit such as `hours` or `ms`, if it is a unit of time."""
    return _MICROSECONDS_IN.get(unit.lower()) or _MICROSECONDS_IN.get(unit.lower().removesuffix("s"))


def microseconds(numbers: np.ndarray, units: str, calendar: str = "standard") -> np.ndarray:
    """Convert to microseconds: since 1970 for units such as `days since 2000-01-01`, or a duration for `days`."""
    size, epoch = _parse_units(units, calendar.strip().lower() or "standard")
    # The epoch is taken off in the file's units, so that a far one costs no precision.
    whole, rest = divmod(epoch, size) if size >= 1 else (0, epoch)
    total = (numbers + whole if whole else numbers) * size
    return total + rest if rest else total


def as_datetimes(since_1970: np.ndarray) -> np.ndarray:
    """Convert microseconds since 1970 to datetime64, with NaT for NaN and for what is centuries away."""
    if since_1970.size and since_1970.min() > -_LATEST and since_1970.max() < _LATEST:
        whole = np.rint(since_1970, out=np.empty(since_1970.shape, np.int64), casting="unsafe")
        return np.multiply(whole, 1000, out=whole).view("M8[ns]")
    known = np.abs(since_1970) < _LATEST
    times = np.full(known.shape, np.datetime64("NaT", "ns"))
    if known.any():
        times[known] = as_datetimes(since_1970[known])
    return times


def unix_seconds(times: np.ndarray) -> np.ndarray:
    """Convert datetime64 to seconds since 1970 in float64, which holds a microsecond. NaT becomes NaN."""
    return (times.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def from_digits(columns: Sequence[np.ndarray], time_format: str) -> np.ndarray:
    """Convert numbers such as 20210801 and 300, one for each word of `%Y%m%d %H%M`, to microseconds since 1970."""
    if len(time_format.split()) != len(columns) or "%y" not in time_format.lower():
        raise DataError(f"the time format {time_format!r} needs %Y, and one word for each of {len(columns)} columns")
    zeros = np.zeros(len(columns[0]))
    parts = dict.fromkeys("HMS", zeros) | dict.fromkeys("mdj", zeros + 1)
    for numbers, word in zip(columns, time_format.split(), strict=True):
        parts |= _split_digits(numbers, word)
    year = parts.get("Y", parts.get("y", zeros))
    if "y" in parts or "%Y" in time_format.split():  # two digits stand for 1969 to 2068, as in strptime
        year = np.where((year >= 0) & (year < 100), (year + 31) % 100 + 1969, year)
    seconds = parts["H"] * 3600 + parts["M"] * 60 + parts["S"]
    # Without minutes, the seconds count from midnight.
    limits = {"m": (1, 13), "j": (1, 367), "M": (0, 60), "S": (0, 61 if "%M" in time_format else 86401)}
    valid = np.logical_and.reduce([(low <= parts[code]) & (parts[code] < high) for code, (low, high) in limits.items()])
    valid &= (year >= 1678) & (year < 2262) & (parts["H"] >= 0) & ((parts["H"] < 24) | (seconds == 86400))
    month = np.where(valid, (year - 1970) * 12 + parts["m"] - 1, 0).astype(np.int64)
    # A granule has few months, and NumPy is slow to convert them.
    earliest = month.min(initial=2**31)
    starts = np.arange(earliest, month.max(initial=-(2**31)) + 2).view("M8[M]").astype("M8[D]").view(np.int64)
    start = starts[month - earliest]
    valid &= (parts["d"] >= 1) & (parts["d"] < starts[month - earliest + 1] - start + 1)
    days = start + parts["d"] + parts["j"] - 2
    return np.where(valid, (days * 86400 + seconds) * 1e6, np.nan)


def from_text(
    words: np.ndarray, time_format: str | None, locate: Callable[[int], str], needed: np.ndarray | None = None
) -> np.ndarray:
    """Convert words to microseconds since 1970. A time without a zone is in UTC.

    An empty word, or padding such as 0000-00-00, gives NaN. Any other word that is no time is a `DataError` that
    begins with `locate(index)`. Where `needed` is false it gives NaN instead, and has no say in the choice of format.
    """
    plain = np.array(list(map(time_spellings.without_utc, words)), object)
    needed = (plain != "") if needed is None else needed & (plain != "")
    formats = {time_spellings.without_utc(time_format)} if time_format else _formats_of(plain, needed)
    readings = [time_spellings.parse(plain, spelling) for spelling in sorted(formats)]
    best, *others = sorted(readings, key=lambda reading: np.isnan(reading[needed]).sum())
    for index in np.flatnonzero(np.isnan(best) & needed):
        if not time_spellings.is_padding(plain[index]):
            raise _unread(locate(index), words[index], "is not a time")
    known = needed & ~np.isnan(best)
    for other in others:
        if not np.isnan(other[known]).any() and (differs := known & (other != best)).any():
            index = int(differs.argmax())
            raise _unread(locate(index), words[index], "can be read with the day or the month first")
    return best


def _split_digits(numbers: np.ndarray, word: str) -> dict[str, np.ndarray]:
    """By `%H%M`, 130 is an H of 1 and an M of 30."""
    first, *others = list(word[1::2])
    parts = {}
    for code in reversed(others):
        size = 10 ** time_spellings.DIGITS[code]
        higher = np.floor(numbers / size)
        parts[code] = numbers - higher * size
        numbers = higher
    return parts | {first: numbers}


def _formats_of(words: np.ndarray, needed: np.ndarray) -> set[str]:
    """Those of the first word, and of the longest, since a spreadsheet writes no clock at midnight."""
    candidates = (
        word for word in words[needed if needed.any() else words != ""] if not time_spellings.is_padding(word)
    )
    if not (examples := list(itertools.islice(candidates, _EXAMPLES))):
        return {time_spellings.ISO}
    formats = map(time_spellings.possible_formats, {examples[0], max(examples, key=len)})
    return set().union(*formats) or {time_spellings.ISO}


def _unread(where: str, word: str, fault: str) -> DataError:
    return DataError(f"{where}: {word[:40]!r} {fault}; give --time-format, such as '%d/%m/%Y %H:%M'")


@functools.lru_cache(maxsize=64)
def _parse_units(units: str, calendar: str) -> tuple[float, int]:
    unit, since, start = (word.strip() for word in re.sub("(?i)since", "since", units).partition("since"))
    size = microseconds_in(unit)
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
