"""Which variables make up the time. Passing one over would let separate passes share a fit, so doubt is refused."""

import math
import re

from kernelcore.errors import DataError
from stream.formats.tables import listing
from stream.readers.columns.calendar_parts import dates_and_times, part_roles, times_in_parts
from stream.readers.columns.conventions import Conventions, leaf
from stream.settings.profile import Profile

_TIME_OF_DAY = re.compile(r"(?i)(.*[_ ])?(time|utc|gmt|hours?|hr|hh|hhmm(ss)?|hms|m?sec|(milli)?seconds?)(_?of_?day)?")
_STAMP = re.compile(r"(?i)date_?time|timestamp")
_DAY = re.compile(
    r"(?i)(.*[_ ])?(time|date|year|yr|yy|yyyy|yyyymmdd\w*|doy|day_?of_?year|m?jd|julian_?day|epoch|msec)|day_count"
)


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
    parts = _find_parts(file, beside)
    found = _find_whole(file, beside, parts) or parts
    is_day = bool(found) and (leaf(found[-1]).lower() == "date" or part_roles(found)[-1:] in (["%d"], ["%j"]))
    if is_day or not found:
        others = [name for name in file.names if name.lower() not in map(str.lower, (*found, beside))]
        if doubtful := [name for name in others if (_TIME_OF_DAY if is_day else _DAY).fullmatch(leaf(name))]:
            raise DataError(
                f"may keep its time in {listing([*found, *doubtful])}; name the variables with --time, "
                "and their spelling with --time-format or --time-units, or give --time none"
            )
    return found


def _find_parts(file: Conventions, beside: str) -> tuple[str, ...]:
    """The time in parts that lies on the dimensions of `beside`: of several, the finest and then the nearest."""

    def rank(parts: tuple[str, ...]) -> tuple[int, int, bool]:
        shared_groups = set(parts[0].split("/")[:-1]) & set(beside.split("/")[:-1])
        is_bare = re.fullmatch(r"(?i)y\w{1,3}", leaf(parts[0])) is not None  # year, not launch_year
        return _count(file, parts), len(shared_groups), is_bare

    sizes = file.variable(beside).sizes.items()
    fitting = [parts for parts in times_in_parts(file.names) if _spread(file, parts).items() <= sizes]
    best = [parts for parts in fitting if rank(parts) == max(map(rank, fitting))]
    if len(best) > 1:
        raise DataError(f"the time could be {' or '.join(','.join(parts) for parts in best)}; choose with --time")
    return best[0] if best else ()


def _find_whole(file: Conventions, beside: str, parts: tuple[str, ...]) -> tuple[str, ...]:
    """A time in one variable, or a table's date and time, unless the `parts` say more."""
    if file.container.family == "text" and not parts and (pair := _date_and_time(file)):
        return pair
    try:
        time = file.find("time", beside)
    except DataError:
        if parts:  # whose names, such as scan_time_year, are each like a time's
            return ()
        raise
    if time is None or not parts:
        return (time,) if time else ()
    is_stamp = file.variable(time).is_text and _STAMP.fullmatch(leaf(time))
    is_complete = is_stamp or "since" in file.attribute(time, "units").lower()
    is_date = leaf(time).lower().endswith("date")
    return (time,) if is_complete and not is_date and _count(file, (time,)) >= _count(file, parts) else ()


def _date_and_time(file: Conventions) -> tuple[str, ...]:
    """The columns `date` and `time`, or else the only pair like `acq_date` and `acq_time`."""
    pairs = dates_and_times(file.names)
    if any(name.lower() == "time" or _STAMP.fullmatch(name) for name in file.names):
        pairs = [(date, time) for date, time in pairs if date.lower() == "date"]
    return pairs[0] if len(pairs) == 1 else ()


def _spread(file: Conventions, sources: tuple[str, ...]) -> dict[str, int]:
    """The dimensions along which some variables vary."""
    return {name: size for source in sources for name, size in file.variable(source).sizes.items() if size > 1}


def _count(file: Conventions, sources: tuple[str, ...]) -> int:
    return math.prod(_spread(file, sources).values())
