"""The usual names of columns that hold a year, a day, an hour and so on."""

import itertools
from collections.abc import Callable

CALENDAR_PARTS = {
    name: code
    for code, names in {
        "%Y": "year yr",
        "%m": "month mon mo",
        "%d": "day dy",
        "%j": "doy",
        "%H": "hour hr",
        "%M": "minute min",
        "%S": "second sec",
    }.items()
    for name in names.split()
}


def find_calendar_parts(resolve: Callable[[str], str | None]) -> tuple[str, ...]:
    """Find the year, the day and any finer parts. `resolve` gives a variable's full name, if the file has it."""
    sources = {code: found for name, code in reversed(CALENDAR_PARTS.items()) if (found := resolve(name))}
    day = ["%Y", "%m", "%d"] if {"%m", "%d"} <= sources.keys() else ["%Y", "%j"]
    present = list(itertools.takewhile(sources.__contains__, [*day, "%H", "%M", "%S"]))
    return tuple(sources[code] for code in present) if len(present) >= len(day) else ()
