"""Latitudes and longitudes for a grid in any CF `grid_mapping`, through pyproj."""

import functools
import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.formats.units import can_convert, convert
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Variable
from stream.settings.profile import Packing

if TYPE_CHECKING:
    import pyproj

# Positions are held as whole steps of about a centimetre, in half the memory of floats.
_STEPS = 10_000_000  # in a degree
_OFF_THE_EARTH = np.iinfo(np.int32).min
_BLOCK = 1 << 18  # points that are transformed at once
_GRIDS_REMEMBERED = 4
_RADIANS = {"rad": 1.0, "radian": 1.0, "radians": 1.0, "microradian": 1e-6, "microradians": 1e-6, "urad": 1e-6}


class _Grid(NamedTuple):
    """All that decides where the points of a grid lie, in a form that can key a cache."""

    mapping: str  # its attributes, as JSON
    x: bytes
    y: bytes
    x_units: str
    y_units: str
    is_mesh: bool  # each x goes with each y, and not with one


def projected_positions(
    mapping: Variable, x: Variable, y: Variable, packing: Packing, header: Mapping[str, Any]
) -> tuple[Variable, Variable]:
    """The latitude and the longitude, as variables that are worked out when they are first loaded.

    `header` has the file's global attributes.
    """
    sizes = y.sizes | x.sizes
    is_mesh = not x.sizes.keys() & y.sizes.keys()
    if not is_mesh and list(x.sizes) != list(y.sizes):
        raise DataError(f"{x.name} and {y.name} lie on dimensions that do not fit each other")

    @functools.cache
    def navigate() -> np.ndarray:
        across, up = (Column(axis, np.ravel(axis.load(())), packing) for axis in (x, y))
        stated = json.dumps({key: np.asarray(value).tolist() for key, value in mapping.attributes.items()}, default=str)
        eastward = -across.numbers() if _counts_westward(mapping, across, header) else across.numbers()
        grid = _Grid(stated, eastward.tobytes(), up.numbers().tobytes(), across.units, up.units, is_mesh)
        return (_navigate_once if is_mesh else _navigate)(grid).reshape(2, *sizes.values())

    def position(place: int, name: str) -> Variable:
        about = {packing.scale: 1 / _STEPS, packing.fill: _OFF_THE_EARTH, packing.units: "degrees"}
        return Variable(f"{mapping.name}:{name}", sizes, about, lambda index: navigate()[place][index])

    return position(0, "latitude"), position(1, "longitude")


def _counts_westward(mapping: Variable, x: Column, header: Mapping[str, Any]) -> bool:
    """Meteosat Third Generation's scan angle is positive to the west, against CF, and no attribute says so.

    Its files are known by their mapping, their x or their satellite. Tools that restate x in metres turn it eastward.
    """
    return x.units.lower() in _RADIANS and (
        mapping.name.lower().endswith("mtg_geos_projection")
        or str(x.attributes.get("long_name")).lower().startswith("azimuth angle encoded as column")
        or re.fullmatch(r"(?i)MT(G-?)?[IS]-?\d", str(header.get("platform"))) is not None
    )


def _navigate(grid: _Grid) -> np.ndarray:
    """The latitude and the longitude of every point, in steps."""
    with importing_extra("projections"):
        import pyproj

    mapping = json.loads(grid.mapping)
    if "longitude_of_prime_meridian" not in mapping:
        mapping.setdefault("prime_meridian_name", "Greenwich")  # pyproj's default too, but its search for that is slow
    try:
        system = pyproj.CRS.from_cf(_in_metres(mapping, grid.x_units))
        transformer = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True)
        x = np.frombuffer(grid.x) * _axis_factor(grid.x_units, system, mapping)
        y = np.frombuffer(grid.y) * _axis_factor(grid.y_units, system, mapping)
    except KeyError as error:
        raise DataError(f"its grid mapping lacks the attribute {error}") from None
    except (pyproj.exceptions.ProjError, TypeError, ValueError, AttributeError) as error:
        raise DataError(f"its grid mapping is not understood ({str(error)[:200]})") from None

    width = len(x) if grid.is_mesh else 1
    lines = max(_BLOCK // max(width, 1), 1)
    positions = np.empty((2, len(y) * width), np.int32)
    for first in range(0, len(y), lines):
        part = slice(first, first + lines)
        lon, lat = (np.tile(x, len(y[part])) if grid.is_mesh else x[part].copy()), y[part].repeat(width)
        transformer.transform(lon, lat, inplace=True)
        lon[lon > 180] -= 360
        off_the_earth = ~((np.abs(lat) <= 90) & (np.abs(lon) <= 180))
        for steps, degrees in zip(positions, (lat, lon), strict=True):
            steps[first * width : first * width + len(degrees)] = np.where(
                off_the_earth, _OFF_THE_EARTH, np.rint(degrees * _STEPS)
            )
    positions.flags.writeable = False
    return positions


# A geostationary imager sends the same grid every few minutes.
_navigate_once = functools.lru_cache(_GRIDS_REMEMBERED)(_navigate)


def _in_metres(mapping: dict[str, Any], units: str) -> dict[str, Any]:
    """CF gives the false origin in the units of the axes, while pyproj takes it in metres."""
    origin = {key: mapping[key] for key in ("false_easting", "false_northing") if key in mapping}
    if units.lower() in _RADIANS:
        return mapping | {key: value * _metres_in_a_scan_angle(units, mapping) for key, value in origin.items()}
    if can_convert(units, "m"):
        return mapping | {key: convert(value, units, "m") for key, value in origin.items()}
    return mapping


def _axis_factor(units: str, system: "pyproj.CRS", mapping: dict[str, Any]) -> float:
    """What turns the numbers of an axis into the units that the projection counts in."""
    is_angle = units.lower() in _RADIANS
    if system.is_geographic:  # a rotated pole
        return math.degrees(_RADIANS[units.lower()]) if is_angle else 1.0
    own = system.axis_info[0]
    if is_angle:
        return _metres_in_a_scan_angle(units, mapping) / own.unit_conversion_factor
    if can_convert(units, "m"):
        return float(convert(np.ones(()), units, "m")) / own.unit_conversion_factor
    if not units or units.replace("_", " ").lower() == own.unit_name.lower():
        return 1.0
    raise DataError(f"its grid has axes in {units}, which is neither a length nor a scan angle in radians")


def _metres_in_a_scan_angle(units: str, mapping: dict[str, Any]) -> float:
    return _RADIANS[units.lower()] * float(mapping["perspective_point_height"])
