"""Units as files spell them: when two spellings mean the same, and how to convert those that do not."""

import re
from typing import NamedTuple

import numpy as np

from thinning.observations import PASCALS_IN


class Unit(NamedTuple):
    """A value in this unit is `value * scale + offset` in the unit `base`."""

    base: str
    scale: float = 1.0
    offset: float = 0.0


_SPELLINGS = {
    Unit("m s-1"): "ms-1 m/s m/sec msec-1 mps meter/second meters/second metre/second metres/second "
    "metersecond-1 meterssecond-1 metresecond-1",
    Unit("m s-1", 0.01): "cms-1 cm/s centimeter/second centimeters/second",
    Unit("m s-1", 1 / 3.6): "kmh-1 km/h km/hr",
    Unit("m s-1", 1852 / 3600): "knot knots kt kts kn",
    Unit("K"): "k kelvin kelvins degk degreek degreesk degreekelvin degreeskelvin °k",
    Unit("K", 1.0, 273.15): "c celsius degc degreec degreesc degreecelsius degreescelsius °c",
    Unit("K", 5 / 9, 459.67 * 5 / 9): "fahrenheit degf degreef degreesf degreefahrenheit degreesfahrenheit °f",
    Unit("m"): "m meter meters metre metres",
    Unit("m", 0.01): "cm",
    Unit("m", 0.001): "mm",
    Unit("m", 1000.0): "km",
    Unit("1"): "1 (0-1) 0-1 fraction proportion unitless dimensionless kg/kg kgkg-1",
    Unit("1", 0.01): "% percent",
    Unit("1", 0.001): "g/kg gkg-1",
    Unit("ppb"): "ppb ppbv 1e-9 1e-09",
    Unit("ppb", 1000.0): "ppm ppmv 1e-6 1e-06",
    Unit("psu"): "psu pss pss78 pss-78 1e-3 1e-03 0001",  # the last is 0.001, without its point
    Unit("Pa"): "pascal pascals",
    Unit("Pa", 100.0): "hectopascal hectopascals",
}
_UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_UNITS |= {spelling: Unit("Pa", float(pascals)) for spelling, pascals in PASCALS_IN.items()}


def parse_unit(text: str) -> Unit:
    """The unit that a text names. One that is not known here is its own base, with the spelling evened out."""
    spelling = re.sub(r"[\s_*^.]", "", re.sub(r"[\s_]per[\s_]", "/", text))
    if spelling.lower() in _UNITS:
        return _UNITS[spelling.lower()]
    powers = _powers(text)
    return Unit(_spelt(dict(sorted(powers.items()))) if powers else spelling)


def is_known_unit(text: str) -> bool:
    return parse_unit(text) in _UNITS.values()


def square_root(text: str) -> str | None:
    """The unit whose square a text names, if it names a square.

    >>> square_root("m2/s2"), square_root("(degC)^2"), square_root("W m-2")
    ('m s-1', 'degC', None)
    """
    if whole := re.fullmatch(r"\((.+)\) ?(\^|\*\*)?[2²]", text.strip()):
        return whole[1]
    powers = _powers(text)
    is_square = powers and not any(power % 2 for power in powers.values())
    return _spelt({name: power // 2 for name, power in powers.items()}) if is_square else None


def _powers(text: str) -> dict[str, int]:
    """The power of each factor of a unit such as `mol/m^2`. It is empty for a text of any other form."""
    powers: dict[str, int] = {}
    plain = re.sub(r"\^|\*\*", "", text).replace("²", "2").replace("/", " /").replace("/ ", "/")
    for factor in re.split(r"[\s.*]+", plain.strip()):
        if not (parts := re.fullmatch(r"(/?)([^\W\d]+|°[CKF]|%)(-?\d+)?", factor)):
            return {}
        powers[parts[2]] = powers.get(parts[2], 0) + int(parts[3] or 1) * (-1 if parts[1] else 1)
    return powers


def _spelt(powers: dict[str, int]) -> str:
    return " ".join(name if power == 1 else f"{name}{power}" for name, power in powers.items())


def same_units(one: str, other: str) -> bool:
    """Whether two spellings name one unit, as `m/s` and `m s**-1` do."""
    return parse_unit(one) == parse_unit(other)


def can_convert(source: str, target: str) -> bool:
    return parse_unit(source).base == parse_unit(target).base


def convert(values: np.ndarray, source: str, target: str) -> np.ndarray:
    """Values in the units `source`, in the units `target`. A `ValueError` says that they measure different things."""
    old, new = parse_unit(source), parse_unit(target)
    if old.base != new.base:
        raise ValueError(f"{source} cannot be converted to {target}")
    return values if old == new else (values * old.scale + (old.offset - new.offset)) / new.scale


def convert_difference(values: np.ndarray, source: str, target: str) -> np.ndarray:
    """As `convert`, for an error or a bias, which a change of zero leaves as it is."""
    factor = float(np.diff(convert(np.array([0.0, 1.0]), source, target))[0].round(12))
    return values if factor == 1 else values * factor
