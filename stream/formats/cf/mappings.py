"""CF's `grid_mapping` as a map projection of pyproj's."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.formats.units import can_convert, convert

RADIANS = {"rad": 1.0, "radian": 1.0, "radians": 1.0, "microradian": 1e-6, "microradians": 1e-6, "urad": 1e-6}


def load_pyproj() -> Any:
    with importing_extra("projections"):
        import pyproj
    return pyproj


def read_mapping(mapping: dict[str, Any], x_units: str, y_units: str) -> tuple[Any, float, float]:
    """The `pyproj.CRS` with these attributes, and the factors that turn x and y into the units that it counts in."""
    if "longitude_of_prime_meridian" not in mapping:  # pyproj's default too, but its search for that is slow
        mapping = {"prime_meridian_name": "Greenwich"} | mapping
    with understanding_mapping():
        # CF gives the false origin in the units of the axes, while pyproj takes it in metres.
        origin = {key: float(mapping[key]) for key in ("false_easting", "false_northing") if key in mapping}
        origin = {key: value * (_metres_in(x_units, mapping) or 1) for key, value in origin.items() if value}
        system = load_pyproj().CRS.from_cf(mapping | origin)
        return system, _axis_factor(x_units, system, mapping), _axis_factor(y_units, system, mapping)


@contextlib.contextmanager
def understanding_mapping() -> Iterator[None]:
    """pyproj's complaints about a mapping become one error."""
    errors = (load_pyproj().exceptions.ProjError, TypeError, ValueError, AttributeError)
    try:
        yield
    except KeyError as error:
        raise DataError(f"its grid mapping lacks the attribute {error}") from None
    except errors as error:
        raise DataError(f"its grid mapping is not understood ({str(error)[:200]})") from None


def _axis_factor(units: str, system: Any, mapping: dict[str, Any]) -> float:
    if system.is_geographic:  # a rotated pole
        return math.degrees(RADIANS[units.lower()]) if units.lower() in RADIANS else 1.0
    own = system.axis_info[0]
    if metres := _metres_in(units, mapping):
        return metres / own.unit_conversion_factor
    if not units or units.replace("_", " ").lower() == own.unit_name.lower():
        return 1.0
    raise DataError(f"its grid has axes in {units}, which is neither a length nor a scan angle in radians")


def _metres_in(units: str, mapping: dict[str, Any]) -> float | None:
    """The metres on the map in one unit of length or of a geostationary imager's scan angle."""
    if units.lower() in RADIANS:
        return RADIANS[units.lower()] * float(mapping["perspective_point_height"])
    return float(convert(np.ones(()), units, "m")) if can_convert(units, "m") else None
