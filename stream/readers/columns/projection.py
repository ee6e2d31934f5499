"""Latitudes and longitudes for a grid in any CF `grid_mapping`, through pyproj."""

import functools
import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kernelcore.errors import DataError
from stream.formats.cf.mappings import RADIANS, load_pyproj, read_mapping, understanding_mapping
from stream.readers.columns.navigation import PATCH, Projection, navigate_mesh
from stream.readers.columns.unpacking import Column
from stream.readers.containers.container import Variable
from stream.settings.profile import Packing

# Positions are held as whole steps of about a centimetre, in half the memory of floats.
_STEPS = 10_000_000  # in a degree
_OFF_THE_EARTH = np.iinfo(np.int32).min
_BLOCK = 1 << 18  # points that are transformed at once
_GRIDS_REMEMBERED = 4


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
    return x.units.lower() in RADIANS and (
        mapping.name.lower().endswith("mtg_geos_projection")
        or str(x.attributes.get("long_name")).lower().startswith("azimuth angle encoded as column")
        or re.fullmatch(r"(?i)MT(G-?)?[IS]-?\d", str(header.get("platform"))) is not None
    )


def _navigate(grid: _Grid) -> np.ndarray:
    """The latitude and the longitude of every point, in steps."""
    project = _projection(grid.mapping, grid.x_units, grid.y_units)
    x, y = np.frombuffer(grid.x), np.frombuffer(grid.y)
    width = len(x) if grid.is_mesh else 1
    lines = PATCH * math.ceil(_BLOCK / (PATCH * max(width, 1)))
    positions = np.empty((2, len(y), width), np.int32)
    for first in range(0, len(y) if width else 0, lines):
        part = slice(first, first + lines)
        steps = navigate_mesh(project, x, y[part]) if grid.is_mesh else project(x[part, None], y[part, None])
        steps *= _STEPS
        positions[:, part] = np.fmax(np.rint(steps, out=steps), _OFF_THE_EARTH, out=steps)  # which replaces NaN
    positions.flags.writeable = False
    return positions


@functools.lru_cache(_GRIDS_REMEMBERED)
def _projection(mapping: str, x_units: str, y_units: str) -> Projection:
    system, x_factor, y_factor = read_mapping(json.loads(mapping), x_units, y_units)
    with understanding_mapping():
        transformer = load_pyproj().Transformer.from_crs(system, "EPSG:4326", always_xy=True)

    def project(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        positions = np.empty((2, *x.shape))
        lat, lon = positions.reshape(2, -1)
        positions[1], positions[0] = x * x_factor, y * y_factor
        transformer.transform(lon, lat, inplace=True)
        lon[lon > 180] -= 360
        off_the_earth = ~((np.abs(lat) <= 90) & (np.abs(lon) <= 180))
        lat[off_the_earth] = lon[off_the_earth] = np.nan
        return positions

    return project


# A geostationary imager sends the same grid every few minutes.
_navigate_once = functools.lru_cache(_GRIDS_REMEMBERED)(_navigate)
