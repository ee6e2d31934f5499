"""Telling whether a variable is a vertical coordinate, and of which kind."""

import re
from typing import Any, Literal

from stream.formats.units import can_convert, parse_unit

# A level is any coordinate that is neither a length nor an air pressure, such as a model level.
Kind = Literal["depth", "height", "pressure", "level"]
DEPTH_NAMES = ("depth", "depth_m", "deph")
_DEPTH = re.compile(r"(obs|sample|sensor)?depth(m|km|cm|ft|met(er|re)s|below\w+)?|deph|seawaterpressure\w*")
_HEIGHT = re.compile(
    r"((noncoordinate)?geopotential|geometric|gps|impact|flight)?(height|altitude|alt|hgt)"
    r"(m|km|ft|met(er|re)s|ro|a?msl|agl|above\w+)?"
)
_LEVEL = re.compile(r"(model|vertical)?lev(el)?(number)?|plev(el)?|z")
_OF_SOMETHING_ELSE = re.compile(r"(?i)satellite|spacecraft|orbit|sea.?floor|bottom|bathymetr|terrain|wave|snow")
_DECIBARS = ("dbar", "dbars", "decibar", "decibars")
# A decibar of sea water is a metre to within 3%, at any depth.
_METRES = dict.fromkeys(("", "gpm", *_DECIBARS), 1.0) | dict.fromkeys(("ft", "foot", "feet"), 0.3048)
_METRES |= dict.fromkeys(("kilometer", "kilometers", "kilometre", "kilometres"), 1000.0)


def is_vertical(name: str, attributes: dict[str, Any]) -> bool:
    """Whether a variable is one by CF's signs, or by its name. `name` is without its group."""
    standard_name = _plain(attributes.get("standard_name", ""))
    if _OF_SOMETHING_ELSE.search(f"{name} {standard_name} {attributes.get('long_name', '')}"):
        return False
    if str(attributes.get("axis", "")).upper() == "Z" or is_water_pressure(attributes):
        return True
    if "positive" in attributes and (not standard_name or "coordinate" in standard_name):  # fluxes have it too
        return vertical_kind(name, attributes) != "level" or bool(standard_name)
    return any(pattern.fullmatch(standard_name or _plain(name)) for pattern in (_DEPTH, _HEIGHT, _LEVEL))


def is_plain_level(name: str) -> bool:
    """Whether a name, such as `z` or `level`, is as likely to be that of a measurement."""
    return _LEVEL.fullmatch(_plain(name)) is not None


def is_water_pressure(attributes: dict[str, Any]) -> bool:
    is_stated = str(attributes.get("standard_name", "")).startswith("sea_water_pressure")
    return is_stated or str(attributes.get("units", "")).strip().lower() in _DECIBARS


def vertical_kind(name: str, attributes: dict[str, Any]) -> Kind:
    """The kind of a variable that is known to be a vertical coordinate."""
    units = str(attributes.get("units", "")).strip()
    if is_water_pressure(attributes):
        return "depth"
    if can_convert(units, "Pa"):
        return "pressure"
    if metres_in(name, units) is None:
        return "level"
    way = str(attributes.get("positive", "")).strip().lower()
    words = _plain(f"{name} {attributes.get('standard_name', '')}")
    if re.search("dep[th]", words):
        return "height" if way == "up" else "depth"
    if re.search("height|alt|hgt", words) or units or name.lower() == "z":
        return "depth" if way == "down" else "height"
    return "level"


def metres_in(name: str, units: str) -> float | None:
    """The metres in one unit of a depth or a height, or None. Without units, a name such as `alt_km` may say."""
    if not units and (suffix := re.search(r"(?i)[_ ](km|cm|ft)$", name)):
        units = suffix[1].lower()
    if can_convert(units, "m"):
        return parse_unit(units).scale
    if can_convert(units, "Pa"):
        return parse_unit(units).scale / 1e4
    return _METRES.get(units.lower())


def _plain(name: object) -> str:
    return re.sub(r"[^a-z0-9]", "", str(name).lower())
