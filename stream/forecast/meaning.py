"""What a field is, whichever format it came in: its quantity, its height, its axes and its statistic.

Quantities go by CF's standard names, but for vectors. CF puts `x` or `eastward` in many places, so here the direction
always comes first: `sea_water_x_velocity` is `eastward_sea_water_velocity`, on the axes of the grid.
"""

import dataclasses
import re

import numpy as np

from stream.forecast.fields import DEPTH, HEIGHT, SURFACE, Axes, Entry
from thinning.observations import WIND

SEA_TEMPERATURE = "sea_surface_temperature"
SEA_HEIGHT = "sea_surface_height_above_geoid"
AIR_PRESSURE = "air_pressure"
SURFACE_PRESSURE = "surface_air_pressure"
LOG_SURFACE_PRESSURE = "logarithm_of_surface_air_pressure"  # not CF's, which has no name for it
LAND_MASKS = ("land_binary_mask", "land_area_fraction")
SEA_MASKS = ("sea_binary_mask", "sea_area_fraction")
MEAN = "mean"  # over a time
UNPLACED_MEAN = "mean over an unstated time"
# Observations may be these too, so they serve if the user names them. No statistic of an ensemble does but its mean.
OVER_TIME = ("maximum", "minimum", "sum", UNPLACED_MEAN)

# What GRIB, its converters and reanalyses call fields, often without a standard name; with the height in metres.
_USUAL = {
    (WIND[0], 10): "u10 10u u10m u_10m uas ugrd10m ugrd_10maboveground",
    (WIND[1], 10): "v10 10v v10m v_10m vas vgrd10m vgrd_10maboveground",
    (WIND[0], 100): "u100 100u",
    (WIND[1], 100): "v100 100v",
    (WIND[0], 200): "200u",
    (WIND[1], 200): "200v",
    ("wind_speed", 10): "10si si10",
    ("air_temperature", 2): "2t t2m",
    ("dew_point_temperature", 2): "2d d2m",
    (SEA_TEMPERATURE, None): "sst tos analysed_sst sea_surface_temperature",
    (SEA_HEIGHT, None): "zos",
    ("sea_water_potential_temperature", None): "thetao",
    (SURFACE_PRESSURE, None): "sp ps",
    (LOG_SURFACE_PRESSURE, None): "lnsp",
    (LAND_MASKS[0], None): "lsm landmask land_surface",
}
_USUAL_ON_LEVELS = {WIND[0]: "u ua ugrd ugrdprs uwnd", WIND[1]: "v va vgrd vgrdprs vwnd", AIR_PRESSURE: "pres"}
_BY_NAME = {name: meaning for meaning, names in _USUAL.items() for name in names.split()}
_BY_NAME_ON_LEVELS = {name: (meaning, None) for meaning, names in _USUAL_ON_LEVELS.items() for name in names.split()}
# In each group any will do for any other near the surface, and the earlier is preferred.
_ALIKE = (
    (
        SEA_TEMPERATURE,
        *(f"sea_surface_{kind}_temperature" for kind in ("foundation", "subskin", "skin")),
        "sea_water_temperature",
        "sea_water_potential_temperature",
    ),
    ("sea_surface_salinity", "sea_water_salinity", "sea_water_practical_salinity"),
    (SEA_HEIGHT, "sea_surface_height", "sea_surface_height_above_geopotential_datum", "absolute_dynamic_topography"),
    ("eastward_surface_sea_water_velocity", "eastward_sea_water_velocity"),
    ("northward_surface_sea_water_velocity", "northward_sea_water_velocity"),
)
_DIRECTION = re.compile(r"(?:^|_)(x|y|(?:grid_)?(?:east|north)ward)_")
_CF_SPELLING = re.compile(r"[a-z]+(_[a-z]+)+( [a-z_]+)?")
_STATED_HEIGHT = re.compile(r"(?i)(?<![\d.])(\d+)[ _-]?(m|met(er|re)s?)(?![a-z/])(?![ .]s)")


def with_direction_first(standard_name: str) -> tuple[str, Axes | None]:
    """A standard name as it is spelt here, and the axes that it states if it is that of a vector's component."""
    if not (found := _DIRECTION.search(standard_name)):
        return standard_name, None
    direction = "eastward" if found[1] == "x" or "east" in found[1] else "northward"
    rest = _DIRECTION.sub("_", standard_name, count=1).lstrip("_")
    return f"{direction}_{rest}", "earth" if found[1] == direction else "grid"


def other_component(standard_name: str) -> str | None:
    """The standard name of a vector's other component, or None for a scalar."""
    direction, _, rest = standard_name.partition("_")
    other = {"eastward": "northward", "northward": "eastward"}.get(direction)
    return other and f"{other}_{rest}"


def is_eastward(standard_name: str) -> bool:
    return standard_name.startswith("eastward_")


def alike(standard_name: str) -> tuple[str, ...]:
    """The quantities that will do for one near the surface, from the best on."""
    return next((group for group in _ALIKE if standard_name in group), ())


def usual_standard_name(name: str) -> str:
    """What a variable of this name usually is, or empty."""
    return _BY_NAME.get(name.lower(), ("",))[0]


def is_of_the_sea(standard_name: str) -> bool:
    return "sea_" in standard_name and "air_pressure" not in standard_name


def identified(entry: Entry, short_name: str, description: str = "") -> Entry:
    """An entry as its reader found it, completed from its usual name and from the words that describe it.

    `short_name` is GRIB's. The reader gives `axes` only where a flag states them.
    """
    is_on_levels = entry.level_kind not in (SURFACE, DEPTH)
    table = _BY_NAME | _BY_NAME_ON_LEVELS if is_on_levels else _BY_NAME
    usual, height = table.get(short_name.lower()) or table.get(entry.name.lower()) or ("", None)
    stated = entry.standard_name if _CF_SPELLING.fullmatch(entry.standard_name) or not usual else ""
    standard_name, stated_axes = with_direction_first(stated)
    standard_name = standard_name or usual
    # Converters copy their standard names from GRIB's tables, which call every u eastward.
    axes = entry.axes or (None if short_name else stated_axes)
    level_kind, levels = entry.level_kind, entry.levels
    if height is None and level_kind == SURFACE and (standard_name in WIND or standard_name == "wind_speed"):
        height = next((int(found[1]) for found in _STATED_HEIGHT.finditer(f"{entry.name}; {description}")), None)
    if height is not None and len(levels) == 1 and level_kind in (SURFACE, HEIGHT):
        level_kind, levels = HEIGHT, np.array([float(height)])
    return dataclasses.replace(
        entry, standard_name=standard_name, axes=axes, level_kind=level_kind, levels=levels,
        units=re.sub("[{}]", "", entry.units),
    )  # fmt: skip
