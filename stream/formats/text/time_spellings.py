"""How times are spelt as text: which `strptime` formats a word may have, and reading words by one of them."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from kernelcore.errors import DataError

ISO = "ISO8601"
DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2}
_DIGIT_CODES = rf"(?:%[{''.join(DIGITS)}])+"
# What producers write where they have no time: a year of 0000 or 9999, or nothing but zeros and nines.
_PADDING = re.compile(r"(0000|9999)(\D.*|\d{3,4}(\D.*)?)|(\d\d?[-/.]){2}(0000|9999)(\D.*)?|(\D*[09]){6,}\D*|NaT")
# Clocks that pandas refuses: each pattern, what it is read as, and the seconds to add afterwards.
_ODD_CLOCKS = (
    (re.compile(r"(?<=\d:\d\d:)60(?!\d)|(?<=[T ]\d{4})60(?!\d)"), "59", 1),  # a leap second, or 59.9996 rounded
    (re.compile(r"(?<=[T ])24(?=(:?00){1,2}(\.0+)?(?![\d:.]))"), "00", 86400),  # the end of the day
    (re.compile(r"(?<=:\d\d:\d\d),(?=\d)"), ".", 0),
)
_CLOCK = re.compile(r"[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?(?P<half> ?[AP]M)?$", re.IGNORECASE)


def is_digits_format(time_format: str) -> bool:
    return re.fullmatch(rf"{_DIGIT_CODES}( +{_DIGIT_CODES})*", time_format.strip()) is not None


def is_padding(word: str) -> bool:
    return _PADDING.fullmatch(word) is not None


def without_utc(word: str) -> str:
    return word.removesuffix("UTC").removesuffix("GMT").strip()


def possible_formats(example: str) -> set[str]:
    """The formats that a word may have. There are two where the day and the month could change places."""
    example = _mend_clock(example)[0]
    if ordinal := re.fullmatch(r"\d{4}-\d{3}(?:([T ])[\d:.]+(Z?))?", example):
        seconds = "%S.%f" if "." in example else "%S"
        return {"%Y-%j" + (f"{ordinal[1]}%H:%M:{seconds}{ordinal[2]}" if ordinal[1] else "")}
    if not np.isnan(_parse_strictly(np.array([example], object), ISO)[0]):
        return {ISO}
    formats = _guesses(example)
    if not formats:
        # pandas guesses no year of two digits, and a 12-hour clock only for some hours of the day.
        clock = _CLOCK.search(example)
        day = example[: clock.start()] if clock else example
        hours = "" if not clock else clock[0][0] + ("%I:%M:%S" if clock["half"] else "%H:%M:%S")
        hours += re.sub(r"\w+", "%p", clock["half"]) if clock and clock["half"] else ""
        formats = {spelling + hours for spelling in _guesses(day) or _with_short_year(day)}
    # Nobody writes the day between the year and the month.
    return {spelling for spelling in formats if not re.match(r"%Y.?%d", spelling)}


def parse(words: np.ndarray, time_format: str) -> np.ndarray:
    """Read words as microseconds since 1970 in UTC, with NaN for those that do not fit the format."""
    words = _with_leading_zeros(words, time_format)
    times = _parse_strictly(words, time_format)
    failed = np.flatnonzero(np.isnan(times) & (words != ""))
    if len(failed):
        mended, seconds = zip(*map(_mend_clock, words[failed]), strict=True)
        again = np.full(len(failed), np.nan)
        for spelling in _with_other_clocks(time_format):
            left = np.isnan(again)
            again[left] = _parse_strictly(np.array(mended, object)[left], spelling)
        times[failed] = again + 1e6 * np.array(seconds)
    return times


def _parse_strictly(words: np.ndarray, time_format: str) -> np.ndarray:
    try:
        times = pd.to_datetime(words, format=time_format, utc=True, errors="coerce")
    except (ValueError, re.error) as error:
        raise DataError(f"the time format {time_format!r} is not valid: {error}") from None
    since_1970 = times.tz_localize(None).to_numpy().astype("M8[us]") - np.datetime64(0, "us")
    is_the_present = (words == "now") | (words == "today")  # to pandas, whatever the format
    return np.where(is_the_present, np.nan, since_1970 / np.timedelta64(1, "us"))


def _with_leading_zeros(words: np.ndarray, time_format: str) -> np.ndarray:
    """Put back the zeros that a number has lost. By `%H%M`, `strptime` would read 130 as 13:00."""
    widths = [
        sum(DIGITS[code] for code in codes[1][1::2]) if codes else 0
        for codes in (re.fullmatch(rf"({_DIGIT_CODES})(\.%f)?", piece) for piece in time_format.split())
    ]
    if not any(widths):
        return words

    def padded(piece: str, width: int) -> str:
        whole, point, fraction = piece.partition(".")
        return whole.zfill(width) + point + fraction if whole.isdigit() else piece

    pieces = (word.split() for word in words)
    return np.array(
        [" ".join(map(padded, each, widths) if len(each) == len(widths) else each) for each in pieces], object
    )


def _mend_clock(word: str) -> tuple[str, int]:
    """A word that pandas can read, and the seconds by which it falls short of the time that was meant."""
    added = 0
    for pattern, usual, seconds in _ODD_CLOCKS:
        word, found = pattern.subn(usual, word, count=1)
        added += found * seconds
    return word, added


def _with_other_clocks(time_format: str) -> list[str]:
    """A format and its neighbours: writers leave out a fraction, the seconds or the whole clock where they are zero."""
    whole_seconds = time_format.replace(".%f", "")
    if "%S" not in whole_seconds:
        whole_seconds = whole_seconds.replace(":%M", ":%M:%S")
    others = [whole_seconds, whole_seconds.replace("%S", "%S.%f"), whole_seconds.replace(":%S", "")]
    return list(dict.fromkeys([time_format, *others, re.sub(r"[ T]%[HI]:.*", "", time_format)]))


def _guesses(example: str) -> set[str]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the day did not come where it was looked for
        return {spelling for first in (False, True) if (spelling := guess_datetime_format(example, dayfirst=first))}


def _with_short_year(day: str) -> set[str]:
    if named := re.fullmatch(r"\d\d?([- ])[A-Za-z]{3}\1\d\d", day):
        return {named[1].join(["%d", "%b", "%y"])}
    if not (numbers := re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d", day)):
        return set()
    # With full stops the day comes first; other marks are used for every order.
    orders = ["dmy"] if numbers[1] == "." else ["dmy", "mdy", "ymd"]
    return {numbers[1].join(f"%{code}" for code in order) for order in orders}
