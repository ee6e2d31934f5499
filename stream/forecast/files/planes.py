"""The horizontal dimensions of a variable, and the grid that their coordinates describe."""

import math
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

import cachetools
import numpy as np

from stream import netcdf
from stream.forecast.files.arrays import Array, Header, Places, playing
from stream.forecast.grids.points import digest, grid_of_points
from stream.forecast.grids.rows import ProjectedGrid, RegularGrid
from stream.forecast.grids.stencil import Grid
from stream.formats.cf.mappings import read_mapping
from stream.formats.cf.roles import SIGNS

_IN_A_NAME = {"lat": re.compile(r"(?i)(.*_)?lat(itude)?(_.*)?"), "lon": re.compile(r"(?i)(.*_)?lon(gitude)?(_.*)?")}
_X_DIMENSION = re.compile(r"(?i)n?[xi]\d?|x_\d|xi_.*|west_east|rlon|n?lon")


class Plane(NamedTuple):
    """A mesh has one dimension, and a grid two: y and then x."""

    sizes: dict[str, int]
    y: Array  # or the latitude
    x: Array
    mapping: dict[str, Any] | None = None  # the attributes of a map projection, if y and x are on one
    x_axis: Array | None = None  # beside latitudes and longitudes in two dimensions

    @property
    def size(self) -> int:
        return math.prod(self.sizes.values())

    @property
    def may_be_turned(self) -> bool:
        """Whether its axes may point elsewhere than east and north. A mesh has none."""
        return self.mapping is not None or len(self.sizes.keys() & self.x.sizes.keys()) == 2

    def corners(self) -> Hashable:
        """Its sizes and its first and last coordinates, which tell it from another grid at little cost."""
        ends = [(dict.fromkeys(axis.sizes, 0), {each: n - 1 for each, n in axis.sizes.items()}) for axis in self[1:3]]
        numbers = (axis.read(end) for axis, both in zip((self.y, self.x), ends, strict=True) for end in both)
        return *self.sizes.values(), *(f"{number:.4f}" for number in numbers)

    def grid(self, places: Places) -> Grid:
        """At some places along the other dimensions, since a nest may move with time."""
        return _grid(self, tuple((each, places[each]) for each in self.y.sizes if each not in self.sizes))


def is_position(array: Array) -> bool:
    return bool(_find("lat", [array]) or _find("lon", [array]))


def is_time_like(dimension: str) -> bool:
    return "time" in dimension.lower()


def in_degrees(array: Array, places: Places) -> np.ndarray:
    """A latitude, or a longitude to the east."""
    values, units = array.read(places), array.text("units").lower()
    if units.startswith("rad"):
        return np.degrees(values, dtype=float)
    return -values if re.fullmatch("degrees?_?w(est)?", units) else values


def find_plane(variable: Array, beside: list[Array], header: Header) -> Plane | None:
    """`beside` are the arrays that may be its coordinates, the likeliest first."""
    beside = [array for array in beside if array.is_numeric and array.sizes]
    mapping = header.arrays.get(variable.text("grid_mapping").partition(":")[0])
    y_axis, x_axis = (_axis(role, beside) for role in "yx")
    is_projected = mapping and mapping.text("grid_mapping_name") != "latitude_longitude"
    if mapping and is_projected and y_axis and x_axis and y_axis.sizes.keys() != x_axis.sizes.keys():
        return Plane(y_axis.sizes | x_axis.sizes, y_axis, x_axis, mapping.attributes)
    listed = [array for array in beside if array.name in variable.text("coordinates").split()]
    lat, lon = (_find(role, listed) or _find(role, beside) for role in ("lat", "lon"))
    if not lat or not lon:
        return None
    if len(lat.sizes) == len(lon.sizes) == 1 and lat.sizes.keys() != lon.sizes.keys():
        return Plane(lat.sizes | lon.sizes, lat, lon)
    # Positions may be repeated for each time and member. Along a time alone they are a track, and no mesh.
    timed = {
        each for array in beside if len(array.sizes) == 1 and " since " in array.text("units") for each in array.sizes
    }
    sizes = {
        each: size
        for each, size in lat.sizes.items()
        if not (is_time_like(each) or each in timed or each.lower() in SIGNS["member"].names or size == 1)
    }
    if lat.sizes != lon.sizes or len(sizes) not in (1, 2):
        return None
    if len(sizes) == 2 and _is_x_first(list(sizes), y_axis, x_axis):
        sizes = dict(reversed(sizes.items()))
    is_along_x = x_axis and len(sizes) == 2 and list(x_axis.sizes) == list(sizes)[1:]
    return Plane(sizes, lat, lon, None, x_axis if is_along_x else None)


def find_mesh(grid_file: Header, count: int) -> Plane | None:
    """The positions of so many points."""
    arrays = [array for array in grid_file.arrays.values() if list(array.sizes.values()) == [count]]
    lat, lon = (_find(role, arrays) for role in ("lat", "lon"))
    return Plane(lat.sizes, lat, lon) if lat and lon and lat.sizes == lon.sizes else None


def _find(role: str, arrays: list[Array]) -> Array | None:
    """By CF's signs, or else by a name such as `face_lat`."""
    named = (array for array in arrays if _IN_A_NAME[role].fullmatch(array.name) and not array.text("standard_name"))
    return playing(role, arrays) or next(named, None)


def _axis(role: str, beside: list[Array]) -> Array | None:
    lines = [array for array in beside if len(array.sizes) == 1]
    return playing(role, lines) or next((line for line in lines if line.text("axis").lower() == role), None)


def _is_x_first(dimensions: list[str], y_axis: Array | None, x_axis: Array | None) -> bool:
    """CF allows any order. Where nothing says which dimension is x, it is the last."""
    if x_axis or y_axis:
        return dimensions[0] in x_axis.sizes if x_axis else bool(y_axis and dimensions[1] in y_axis.sizes)
    return bool(_X_DIMENSION.fullmatch(dimensions[0])) and not _X_DIMENSION.fullmatch(dimensions[1])


@cachetools.cached(
    cachetools.LRUCache(16),
    key=lambda plane, places: (
        plane.y.origin,
        plane.x.origin,
        plane.x.text("units"),
        *plane.sizes,
        str(plane.mapping),
        places,
    ),
    lock=netcdf.LOCK,
)
def _grid(plane: Plane, places: tuple[tuple[str, int], ...]) -> Grid:
    if plane.mapping is not None:
        units = plane.y.text("units"), plane.x.text("units")
        return _grid_of_axes(plane.y.read({}), plane.x.read({}), plane.mapping, units)
    lat, lon = (in_degrees(array, dict(places)) for array in (plane.y, plane.x))
    if lat.ndim < len(plane.sizes):
        return _grid_of_axes(lat, lon, None, ("", ""))
    lat, lon = (in_order(values, array, plane) for values, array in zip((lat, lon), (plane.y, plane.x), strict=True))
    x = plane.x_axis.read({}) if plane.x_axis else (0, 1)
    return grid_of_points(lat, lon, -1 if x[-1] < x[0] else 1)


def in_order(values: np.ndarray, array: Array, plane: Plane) -> np.ndarray:
    """A field of an array with x last."""
    return values if [each for each in array.sizes if each in plane.sizes] == list(plane.sizes) else values.T


# Files on one grid share it, so that positions are located in it once.
@cachetools.cached(
    cachetools.LRUCache(8), key=lambda y, x, mapping, units: (digest(y, x), str(mapping), units), lock=netcdf.LOCK
)
def _grid_of_axes(y: np.ndarray, x: np.ndarray, mapping: dict[str, Any] | None, units: tuple[str, str]) -> Grid:
    y, x = y.astype(float), x.astype(float)
    if mapping is None:
        return RegularGrid(y, x, (len(x), 1))
    crs, x_factor, y_factor = read_mapping(mapping, units[1], units[0])
    return ProjectedGrid(crs, y * y_factor, x * x_factor, (len(x), 1))
