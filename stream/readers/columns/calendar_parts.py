"""A time that is kept in parts, such as a year, a day and milliseconds, recognised by the names of the parts.

A part's role is its `strptime` code. Three more roles are `SECONDS` and `MILLISECONDS`, which count from the part
before them or from midnight, and `CLOCK`, a whole time of day that says its own units or is spelt out.
"""

import itertools
import re
from collections.abc import Iterable, Sequence

SECONDS, MILLISECONDS, CLOCK = "seconds", "milliseconds", "clock"
_NAMES = {
    "%j": "day_?of_?year|doy|yday|jday|julian_?day|jjj|ddd",
    "%d": "day_?of_?month|dom|day|dy|dd",
    "%m": "month|mon|mo",
    "%Y": "year|yr|yyyy|yy",
    "%H%M%S": "hhmmss",
    "%H%M": "hhmm",
    "%H": "hours?|hr|hh",
    "%M": "minutes?|min|mn|mi",
    MILLISECONDS: "(milli_?sec(ond)?s?|m_?secs?|ms)(_?of_?day)?",
    SECONDS: "sec(ond)?s?_?of_?day|sod",
    "%S": "seconds?|secs?|ss",
    CLOCK: "time(_?of_?day)?|utc",
    "mm": "mm",  # the month or the minute
}
# The stem is what the parts of one time share, as `scan_` in `scan_year`. The shortest leaves `day_of_year` whole.
_PART = re.compile(
    "(?P<stem>|.+?_)??(?:{})(?:_utc|_gmt)?".format(
        "|".join(f"(?P<role{number}>{names})" for number, names in enumerate(_NAMES.values()))
    )
)


def part_roles(names: Sequence[str]) -> list[str]:
    """The role of each of the parts of one time, or nothing if a name does not give it away."""
    roles: list[str] = []
    for name in names:
        if (part := _stem_and_role(name)) is None:
            return []
        roles.append(part[1] if part[1] != "mm" else "%M" if "%H" in roles else "%m")
    if "%m" not in roles:
        roles = ["%j" if role == "%d" else role for role in roles]
    if "%M" not in roles:
        roles = [SECONDS if role == "%S" else role for role in roles]
    return roles


def times_in_parts(names: Iterable[str]) -> list[tuple[str, ...]]:
    """Each time that these variables spell, from its year down to its finest part. Those without a stem come first."""
    return [parts for family in _families(names) if (parts := _chain(family))]


def dates_and_times(names: Iterable[str]) -> list[tuple[str, str]]:
    """Each pair such as `acq_date` and `acq_time`."""
    known = {name.lower(): name for name in names}
    twins = {name: name.replace("date", "time") for name in known if "date" in name}
    return [(known[date], known[time]) for date, time in twins.items() if time in known]


def calendar_names(names: Iterable[str]) -> set[str]:
    """The variables that are parts of a time, and so no measurements. A short name, such as `min`, may be either."""
    names = list(names)
    found = {name for name in names if name.lower() in ("year", "month", "day", "hour", "minute", "second")}
    found |= {name for pair in dates_and_times(names) for name in pair}
    for family in _families(names):
        if parts := _chain(family):
            found |= {*parts, *(name for name in family.values() if len(_leaf(name)) > 3)}
    return found


def _leaf(name: str) -> str:
    return name.rpartition("/")[2]


def _stem_and_role(name: str) -> tuple[str, str] | None:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[ .-]+", "_", _leaf(name).rpartition("#")[2]).lower()
    if (part := _PART.fullmatch(words)) is None:
        return None
    return part["stem"] or "", next(role for number, role in enumerate(_NAMES) if part[f"role{number}"])


def _families(names: Iterable[str]) -> list[dict[str, str]]:
    """The variables that share a group and a stem, by role."""
    families: dict[tuple[str, str], dict[str, str]] = {}
    for name in names:
        if part := _stem_and_role(name):
            stem, role = part
            family = families.setdefault((stem, name.rpartition("/")[0]), {})
            if role == "mm":
                follows_hh = family.get("%H", "").lower().endswith("hh")
                role = "%M" if follows_hh and "%m" in family else "%m"
            # Of `day` and `dd`, the shorter is more likely something else.
            family[role] = max(family.get(role, ""), name, key=len)
    return [families[key] for key in sorted(families)]


def _chain(family: dict[str, str]) -> tuple[str, ...]:
    clock = list(itertools.takewhile(family.__contains__, ["%H", "%M", "%S"]))
    if not clock:
        whole_day = ("%H%M%S", "%H%M", SECONDS, "%S", MILLISECONDS, CLOCK)
        clock = [role for role in whole_day if role in family and _leaf(family[role]).lower() != "ss"][:1]
    if clock == ["%H%M"] and "%S" in family:
        clock.append("%S")
    if clock[-1:] == ["%S"] and MILLISECONDS in family and not family[MILLISECONDS].lower().endswith("day"):
        clock.append(MILLISECONDS)
    dates = [["%Y", "%m", "%d"], ["%Y", "%j"]]
    if clock[:1] in ([SECONDS], ["%S"], [MILLISECONDS]):  # beside a count from midnight, a day is that of the year
        dates.append(["%Y", "%d"])
    date = next((roles for roles in dates if family.keys() >= set(roles)), [])
    return tuple(family[role] for role in date + clock) if date else ()
