"""Which variables make up the time. Passing one over would let separate passes share a fit, so doubt is refused."""

import re

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.conventions import Conventions, leaf
from stream.settings.profile import Profile

_TIME_OF_DAY = re.compile(r"(?i)(.*[_ ])?(time|utc|gmt|hours?|hr|hh|hhmm(ss)?|hms)")
_DAY = re.compile(r"(?i)(.*[_ ])?(time|date|year|yr|yy|doy|m?jd|julian_?day|epoch)|day_count")


def is_fixed_time(time: tuple[str, ...]) -> bool:
    return len(time) == 1 and re.match(r"\d{4}-\d\d-\d\d", time[0]) is not None


def find_time(file: Conventions, profile: Profile, beside: str) -> tuple[str, ...]:
    """The sources of the time of the variable `beside`: none for a snapshot, or else a time that is spelt out."""
    if [name.lower() for name in profile.time] == ["none"]:
        return ()
    if is_fixed_time(profile.time):
        return profile.time
    if profile.time:
        return tuple(file.require(name, "--time; none for a snapshot") for name in profile.time)
    if file.container.kind == "netcdf":
        found = tuple(filter(None, [file.find("time", beside)])) or file.calendar_parts
    elif not (found := file.calendar_parts):
        found = ("date", "time") if file.resolve("date") and file.resolve("time") else ()
        found = found or tuple(filter(None, [file.find("time", beside)]))
    is_day = bool(found) and leaf(found[-1]).lower() in ("date", "day", "doy", "dy")
    if is_day or not found:
        others = [name for name in file.names if name.lower() not in map(str.lower, (*found, beside))]
        if doubtful := [name for name in others if (_TIME_OF_DAY if is_day else _DAY).fullmatch(leaf(name))]:
            raise DataError(
                f"may keep its time in {listing([*found, *doubtful])}; name the variables with --time, "
                "and their spelling with --time-format or --time-units, or give --time none"
            )
    return found
