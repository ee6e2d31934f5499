"""Forecasts in GRIB 1 and 2, through ecCodes."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any, BinaryIO

import cachetools
import numpy as np

from kernelcore.errors import DataError
from stream.feeds.sources import Source
from stream.forecast import content
from stream.forecast.fields import DEPTH, HEIGHT, PRESSURE, SEA_TEMPERATURE, TIME_TYPE, Decoded, Entry, as_field_values
from stream.forecast.grids import Grid, ProjectedGrid, ReducedGrid, RegularGrid, projection
from stream.formats.cf.mappings import load_pyproj
from stream.formats.extras import load_eccodes
from thinning.observations import WIND

eccodes = load_eccodes("GRIB")


_MISSING = 1e30  # ecCodes' own mark, 9999, could be a value
_STANDARD_NAMES = {"sst": SEA_TEMPERATURE, "10si": "wind_speed", "ws": "wind_speed", "2t": "air_temperature"}
_STANDARD_NAMES |= dict.fromkeys(("u", "10u", "100u", "200u"), WIND[0])
_STANDARD_NAMES |= dict.fromkeys(("v", "10v", "100v", "200v"), WIND[1])
# GRIB 1 from ECMWF puts these at the surface.
_HEIGHTS = {"10u": 10, "10v": 10, "10si": 10, "100u": 100, "100v": 100, "200u": 200, "200v": 200, "2t": 2, "2d": 2}
_LEVELS = {
    "isobaricInhPa": (PRESSURE, 100),
    "isobaricInPa": (PRESSURE, 1),
    "heightAboveGround": (HEIGHT, 1),
    "depthBelowSea": (DEPTH, 1),
}
_UNPROJECTED = ("regular_ll", "regular_gg", "reduced_gg", "reduced_ll")
_PROJECTED = ("rotated_ll", "lambert", "polar_stereographic", "mercator")


class _Message:
    """The keys of one field."""

    def __init__(self, handle: Any) -> None:
        self.handle = handle

    def __getitem__(self, key: str) -> Any:
        return eccodes.codes_get(self.handle, key)

    def get(self, key: str, default: Any = 0) -> Any:
        return self[key] if eccodes.codes_is_defined(self.handle, key) else default

    def degrees(self, key: str) -> float:
        return eccodes.codes_get_double(self.handle, f"{key}InDegrees")

    def time(self, date_key: str, time_key: str) -> np.ndarray:
        date, time = self[date_key], self[time_key]
        text = f"{date // 10_000:04}-{date // 100 % 100:02}-{date % 100:02}T{time // 100:02}:{time % 100:02}"
        try:
            return np.array([text], TIME_TYPE)
        except ValueError:
            raise DataError(f"a GRIB message has the impossible date {text}") from None


def list_entries(source: Source, max_mb: int) -> list[Entry]:
    """An entry for each field of a file. No values are decoded."""
    entries = []
    with content.opened(source, max_mb) as file, _messages(file) as messages:
        for offset, fields in itertools.groupby(messages, lambda message: int(message["offset"])):
            for number, message in enumerate(fields):
                decode = functools.partial(_decode, source, max_mb, offset, number)
                entries.append(_describe(message, source, decode))
    return entries


@contextlib.contextmanager
def _messages(file: BinaryIO) -> Iterator[Iterator[_Message]]:
    """The fields from a file's present position on, each valid until the next. NCEP packs several in one message."""

    def fields() -> Any:
        while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
            try:
                yield _Message(handle)
            finally:
                eccodes.codes_release(handle)

    eccodes.codes_grib_multi_support_on()
    try:
        with contextlib.closing(fields()) as messages:
            yield messages
    except eccodes.PrematureEndOfFileError:
        raise DataError("cut short: the last GRIB message is incomplete") from None
    except eccodes.CodesInternalError as error:
        raise DataError(f"damaged GRIB, or a kind that ecCodes cannot read ({error})") from None
    finally:
        eccodes.codes_grib_multi_support_reset_file(file)
        eccodes.codes_grib_multi_support_off()


def _describe(message: _Message, source: Source, decode: Any) -> Entry:
    name = message["shortName"]
    standard_name = _STANDARD_NAMES.get(name) or message.get("cfName", "").replace("unknown", "")
    level_type = message["typeOfLevel"]
    kind, scale = _LEVELS.get(level_type, (level_type, 1))
    level = message.get("level") * scale
    if name in _HEIGHTS:
        kind = HEIGHT
        level = _HEIGHTS[name]
    aliases = {name, standard_name, message.get("cfVarName", ""), str(message["paramId"])}
    return Entry(
        source=source,
        name=name,
        aliases=frozenset(alias.lower() for alias in aliases),
        standard_name=standard_name,
        units=message["units"].replace("unknown", ""),
        level_kind=kind,
        levels=np.array([level], float),
        valid_times=message.time("validityDate", "validityTime"),
        run_times=message.time("dataDate", "dataTime"),
        decode=decode,
        follows_grid=standard_name in WIND
        and message["gridType"] in _PROJECTED
        and message.get("uvRelativeToGrid") == 1,
        is_instant=message.get("stepType", "instant") == "instant",
        member=message.get("perturbationNumber"),
    )


def _decode(source: Source, max_mb: int, offset: int, number: int, _time: int, _level: int) -> Decoded:
    with content.opened(source, max_mb) as file:
        file.seek(offset)
        with _messages(file) as messages:
            if (message := next(itertools.islice(messages, number, None), None)) is None:
                raise DataError("has lost a GRIB message since it was listed")
            if message["numberOfDataPoints"] * 8 > max_mb << 20:
                raise DataError(f"a field unpacks to more than {max_mb:,} MB; the limit is input.max_unpacked_mb")
            grid = _grid(message)
            eccodes.codes_set(message.handle, "missingValue", _MISSING)
            values = as_field_values(eccodes.codes_get_values(message.handle))
            if len(values) != message["numberOfDataPoints"]:
                raise DataError(f"damaged GRIB: {message['shortName']} does not fill its grid")
            if message.get("alternativeRowScanning"):
                for line in np.split(values, np.cumsum(_line_sizes(message))[:-1])[1::2]:
                    line[:] = line[::-1]
    return Decoded(grid, values)


def _line_sizes(message: _Message) -> np.ndarray:
    """The number of points in each row, or in each column if those are stored one after another."""
    if message["gridType"].startswith("reduced"):
        return _reduced_rows(message)[2]
    size, count = ("Nj", "Ni") if message["jPointsAreConsecutive"] else ("Ni", "Nj")
    return np.full(message[count], message[size])


@cachetools.cached(
    cachetools.LRUCache(16),
    key=lambda message: (message["edition"], message["gridType"], message.get("md5GridSection")),
)
def _grid(message: _Message) -> Grid:
    kind = message["gridType"]
    if kind not in (*_UNPROJECTED, *_PROJECTED):
        known = ", ".join((*_UNPROJECTED, *_PROJECTED))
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


def _latitudes(message: _Message) -> np.ndarray:
    """Of the rows, in the order in which they are stored."""
    first, last = (message.degrees(f"latitudeOf{end}GridPoint") for end in ("First", "Last"))
    if not message["gridType"].endswith("_gg"):
        return np.linspace(first, last, message["Nj"])
    gaussian = np.array(list(eccodes.codes_get_gaussian_latitudes(message["N"])))
    start, end = (np.abs(gaussian - latitude).argmin() for latitude in (first, last))
    if abs(end - start) + 1 != message["Nj"]:
        raise DataError("damaged GRIB: the rows of a Gaussian grid do not reach from its first latitude to its last")
    return gaussian[start : end + 1] if start < end else gaussian[end : start + 1][::-1]


def _longitude_span(message: _Message) -> float:
    """Degrees from the first column to the last, negative if they run westward."""
    direction = -1 if message["iScansNegatively"] else 1
    difference = message.degrees("longitudeOfLastGridPoint") - message.degrees("longitudeOfFirstGridPoint")
    return direction * (direction * difference % 360 or 360)


def _reduced_rows(message: _Message) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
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


def _crs(message: _Message) -> Any:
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
