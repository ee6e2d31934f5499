"""Which variable plays a role, such as the latitude or the time: by CF's attributes, or else by its name."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

Attribute = Callable[[str, str], str]  # gives an attribute of a variable as text, which is empty if there is none


class Signs(NamedTuple):
    """How the variable that plays a role is known. The first two are regular expressions."""

    standard_name: str
    units: str
    names: tuple[str, ...]  # in order of preference


_NO_UNITS = r"(?!)"
SIGNS = {
    "lat": Signs("latitude", r"degrees?_?n(orth)?", ("lat", "latitude", "nav_lat")),
    "lon": Signs("longitude", r"degrees?_?(e(ast)?|w(est)?)", ("lon", "longitude", "long", "lng", "nav_lon")),
    "time": Signs("time", r"\w+ since .*", ("time", "datetime", "date_time", "timestamp", "time_utc", "date")),
    "run": Signs(
        "forecast_reference_time",
        _NO_UNITS,
        ("forecast_reference_time", "reftime", "reference_time", "init_time", "analysis_time"),
    ),
    "step": Signs(
        "forecast_period", _NO_UNITS, ("forecast_period", "step", "lead_time", "leadtime", "prediction_timedelta")
    ),
    "member": Signs(
        "realization",
        _NO_UNITS,
        (
            *("realization", "member", "members", "number", "ensemble_member", "ensemble", "ens", "mem"),
            *("member_id", "ens_member", "nens"),
        ),
    ),
    "pressure": Signs(
        "air_pressure", _NO_UNITS, ("pressure", "air_pressure", "pressure_hpa", "pressure_pa", "pressure_mb")
    ),
    "x": Signs(r"projection_x_(angular_)?coordinate|grid_longitude", _NO_UNITS, ("x", "xc", "easting", "rlon")),
    "y": Signs(r"projection_y_(angular_)?coordinate|grid_latitude", _NO_UNITS, ("y", "yc", "northing", "rlat")),
}
_GRID_AXIS = re.compile(f"{SIGNS['x'].standard_name}|{SIGNS['y'].standard_name}")


def players(role: str, names: Iterable[str], attribute: Attribute) -> Iterator[list[str]]:
    """The variables that show each sign of a role, from the surest sign to the least sure. A list may be empty."""
    signs = SIGNS[role]
    if role in ("lat", "lon"):  # the axes of a rotated pole are in degrees too
        names = (name for name in names if not _GRID_AXIS.fullmatch(attribute(name, "standard_name")))
    plain = {name: leaf(name).lower().replace(" ", "_") for name in names}
    yield [name for name in plain if re.fullmatch(signs.standard_name, attribute(name, "standard_name"))]
    yield [name for name in plain if re.fullmatch(signs.units, attribute(name, "units"), re.IGNORECASE)]
    for usual in signs.names:
        yield [name for name in plain if plain[name] == usual]


def usually_named(role: str, names: list[str]) -> list[str]:
    """Of variables that show the same sign, those with a usual name, if any has one."""
    return [name for name in names if leaf(name).lower() in SIGNS[role].names] or names


def leaf(source: str) -> str:
    """A variable's name without its group or BUFR rank."""
    return source.rpartition("/")[2].rpartition("#")[2].rpartition("->")[2]
