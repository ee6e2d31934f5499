"""The grid that a GRIB message describes."""

from typing import Any

import cachetools
import numpy as np

from kernelcore.errors import DataError
from stream.forecast.files.grib_messages import Message, eccodes
from stream.forecast.grids.rows import ProjectedGrid, ReducedGrid, RegularGrid, projection
from stream.forecast.grids.stencil import Grid
from stream.formats.cf.mappings import load_pyproj

_UNPROJECTED = ("regular_ll", "regular_gg", "reduced_gg", "reduced_ll")
PROJECTED = ("rotated_ll", "lambert", "polar_stereographic", "mercator")


def grid_name(message: Message) -> tuple:
    """The same for messages on one grid."""
    return message["edition"], message["gridType"], message.get("md5GridSection")


def line_sizes(message: Message) -> np.ndarray:
    """The number of points in each row, or in each column if those are stored one after another."""
    if message["gridType"].startswith("reduced"):
        return _reduced_rows(message)[2]
    size, count = ("Nj", "Ni") if message["jPointsAreConsecutive"] else ("Ni", "Nj")
    return np.full(message[count], message[size])


@cachetools.cached(cachetools.LRUCache(16), key=grid_name)
def grid_of(message: Message) -> Grid:
    kind = message["gridType"]
    if kind not in (*_UNPROJECTED, *PROJECTED):
        known = ", ".join((*_UNPROJECTED, *PROJECTED))
        raise DataError(f"{message['shortName']} is on a grid of the type {kind}; those that can be read are {known}")
    if kind.startswith("reduced"):
        return ReducedGrid(_latitudes(message), *_reduced_rows(message))
    rows, columns = message["Nj"], message["Ni"]
    if rows * columns != message["numberOfDataPoints"]:
        raise DataError(f"damaged GRIB: {message['shortName']} does not fill its grid")
    strides = (1, rows) if message["jPointsAreConsecutive"] else (columns, 1)
    first_lon = message.degrees("longitudeOfFirstGridPoint")
    if kind.endswith(("_ll", "_gg")):
        longitudes = first_lon + np.linspace(0, _longitude_span(message), columns)
        if kind == "rotated_ll":
            return ProjectedGrid(_crs(message), _latitudes(message), longitudes, strides)
        return RegularGrid(_latitudes(message), longitudes, strides)
    crs = _crs(message)
    first_x, first_y = projection(crs).transform(first_lon, message.degrees("latitudeOfFirstGridPoint"))
    x_key, y_key = ("DiInMetres", "DjInMetres") if kind == "mercator" else ("DxInMetres", "DyInMetres")
    x = first_x + np.arange(columns) * message[x_key] * (-1 if message["iScansNegatively"] else 1)
    y = first_y + np.arange(rows) * message[y_key] * (1 if message["jScansPositively"] else -1)
    return ProjectedGrid(crs, y, x, strides)


def _latitudes(message: Message) -> np.ndarray:
    """Of the rows, in the order in which they are stored."""
    first, last = (message.degrees(f"latitudeOf{end}GridPoint") for end in ("First", "Last"))
    if not message["gridType"].endswith("_gg"):
        return np.linspace(first, last, message["Nj"])
    gaussian = np.array(list(eccodes.codes_get_gaussian_latitudes(message["N"])))
    start, end = (np.abs(gaussian - latitude).argmin() for latitude in (first, last))
    if abs(end - start) + 1 != message["Nj"]:
        raise DataError("damaged GRIB: the rows of a Gaussian grid do not reach from its first latitude to its last")
    return gaussian[start : end + 1] if start < end else gaussian[end : start + 1][::-1]


def _longitude_span(message: Message) -> float:
    """Degrees from the first column to the last, negative if they run westward."""
    direction = -1 if message["iScansNegatively"] else 1
    difference = message.degrees("longitudeOfLastGridPoint") - message.degrees("longitudeOfFirstGridPoint")
    return direction * (direction * difference % 360 or 360)


def _reduced_rows(message: Message) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The first longitude of each row, its step and its number of points."""
    stated = np.asarray(eccodes.codes_get_array(message.handle, "pl"), np.intp)
    first = message.degrees("longitudeOfFirstGridPoint")
    span = _longitude_span(message)
    steps = np.copysign(360 / np.maximum(stated, 1), span)
    if stated.sum() == message["numberOfDataPoints"]:
        is_global = abs(span) + 1.5 * np.abs(steps).min() > 360
        return np.full(len(stated), first), steps if is_global else span / np.maximum(stated - 1, 1), stated
    # A region states the points of each whole circle, and holds those that lie between its two longitudes.
    slack = 1e-3 / np.abs(steps)  # GRIB 1 rounds to thousandths of a degree
    start = np.ceil(first / steps - slack)
    sizes = (np.floor((first + span) / steps + slack) - start + 1).astype(np.intp)
    if sizes.sum() != message["numberOfDataPoints"]:
        raise DataError("damaged GRIB: the rows of a reduced grid do not add up to its points")
    return start * steps, steps, sizes


def _crs(message: Message) -> Any:
    """The map projection. ecCodes' own `projString` fails where the Earth is not a sphere."""
    if message.get("earthIsOblate"):
        earth = {"a": message.get("earthMajorAxisInMetres"), "b": message.get("earthMinorAxisInMetres")}
    else:
        earth = {"R": message["radius"]}
    match message["gridType"]:
        case "lambert":
            parallels = {"lat_1": message.degrees("Latin1"), "lat_2": message.degrees("Latin2")}
            terms = {"proj": "lcc", "lon_0": message.degrees("LoV"), "lat_0": parallels["lat_1"], **parallels}
        case "polar_stereographic":
            pole = -90 if message["southPoleOnProjectionPlane"] else 90
            true_at = np.copysign(message.degrees("LaD"), pole)
            terms = {
                "proj": "stere",
                "lat_0": pole,
                "lat_ts": true_at,
                "lon_0": message.degrees("orientationOfTheGrid"),
            }
        case "mercator":
            middle = message.degrees("longitudeOfFirstGridPoint") + _longitude_span(message) / 2
            terms = {"proj": "merc", "lat_ts": message.degrees("LaD"), "lon_0": middle}
        case _:
            pole_lat, pole_lon = (message.degrees(f"{axis}OfSouthernPole") for axis in ("latitude", "longitude"))
            terms = {"proj": "ob_tran", "o_proj": "longlat", "o_lat_p": -pole_lat, "lon_0": pole_lon}
            terms["o_lon_p"] = -message.get("angleOfRotationInDegrees")
    pyproj = load_pyproj()
    try:
        return pyproj.CRS.from_dict(terms | earth)
    except pyproj.exceptions.CRSError as error:
        raise DataError(f"damaged GRIB: its map projection is impossible ({error})") from None
