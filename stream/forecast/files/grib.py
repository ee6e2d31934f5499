"""Forecasts in GRIB 1 and 2."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

import numpy as np

from kernelcore.errors import DataError
from stream.feeds.sources import Source
from stream.forecast import meaning
from stream.forecast.fields import DEPTH, HEIGHT, PRESSURE, Decoded, Entry, refuse_too_large, without_fills
from stream.forecast.files import content
from stream.forecast.files.arrays import Array, Header
from stream.forecast.files.conventions import refuse_other_grid
from stream.forecast.files.grib_grids import PROJECTED, grid_name, grid_of, line_sizes
from stream.forecast.files.grib_messages import Message, eccodes, messages_of
from stream.forecast.files.planes import find_mesh
from stream.forecast.grids.stencil import Grid
from thinning.observations import WIND

Opener = Callable[[], contextlib.AbstractContextManager[Message]]  # finds a message in its file again

_MISSING = 1e30  # ecCodes' own mark, 9999, could be a value
_MESH = "unstructured_grid"
_ALONG_GRID = 0b1000  # in resolutionAndComponentFlags, which unlike uvRelativeToGrid every template has
# By GRIB 2's discipline, category and number, since ecCodes' names for these vary with the level and statistic.
_PARAMETERS = {
    (0, 2, 1): ("wind_speed", "m s-1"),
    (0, 2, 2): (WIND[0], "m s-1"),
    (0, 2, 3): (WIND[1], "m s-1"),
    (0, 2, 17): ("surface_downward_eastward_stress", "N m-2"),
    (0, 2, 18): ("surface_downward_northward_stress", "N m-2"),
    (0, 191, 1): ("latitude", "degrees_north"),
    (0, 191, 2): ("longitude", "degrees_east"),
    (10, 1, 2): ("eastward_sea_water_velocity", "m s-1"),
    (10, 1, 3): ("northward_sea_water_velocity", "m s-1"),
    (10, 2, 4): ("eastward_sea_ice_velocity", "m s-1"),
    (10, 2, 5): ("northward_sea_ice_velocity", "m s-1"),
    (10, 3, 0): (meaning.SEA_TEMPERATURE, "K"),
    (10, 3, 1): (meaning.SEA_HEIGHT, "m"),
    (10, 4, 15): ("sea_water_temperature", "K"),
    (10, 4, 18): ("sea_water_potential_temperature", "K"),
}
_LEVELS = {  # with the factor that turns ecCodes' `level` into ours
    "isobaricInhPa": (PRESSURE, 100),
    "isobaricInPa": (PRESSURE, 1),
    "heightAboveGround": (HEIGHT, 1),
    "depthBelowSea": (DEPTH, 1),
    "sigma": ("sigma", 1e-4),
}
_OVER_TIME = {"instant": "", "avg": meaning.MEAN, "max": "maximum", "min": "minimum", "accum": "sum"}
_ENSEMBLE_MEANS = (0, 1, 6)  # in code table 4.7
_ERRORS = (6, 7)  # of a forecast and of an analysis, in code table 4.3


def list_entries(source: Source, grid_file: Header | None, max_mb: int) -> list[Entry]:
    """An entry for each field of a file. No values are decoded."""
    return [
        _describe(message, source, functools.partial(_decode, opener, grid_file, max_mb))
        for message, opener in _each_message(source, max_mb)
    ]


@contextlib.contextmanager
def grib_header(source: Source, max_mb: int) -> Iterator[Header]:
    """The latitudes and longitudes of a mesh, as DWD gives ICON's."""

    def read(opener: Opener, _places: object) -> np.ndarray:
        with opener() as message:
            return _values(message, max_mb)

    header = Header({}, {})
    for message, opener in _each_message(source, max_mb):
        if (name := _parameter(message)[0]) in ("latitude", "longitude"):
            sizes, values = {"cell": message["numberOfDataPoints"]}, functools.partial(read, opener)
            header.arrays[name] = Array(name, (source, name), sizes, {"standard_name": name}, "f", values)
            header.attributes["uuidOfHGrid"] = message.get("uuidOfHGrid", "")
    yield header


def _each_message(source: Source, max_mb: int) -> Iterator[tuple[Message, Opener]]:
    with content.opened(source, max_mb) as file, messages_of(file) as messages:
        for offset, fields in itertools.groupby(messages, lambda message: int(message["offset"])):
            for number, message in enumerate(fields):
                yield message, functools.partial(_message_at, source, max_mb, offset, number)


@contextlib.contextmanager
def _message_at(source: Source, max_mb: int, offset: int, number: int) -> Iterator[Message]:
    with content.opened(source, max_mb) as file:
        file.seek(offset)
        with messages_of(file) as messages:
            if (message := next(itertools.islice(messages, number, None), None)) is None:
                raise DataError("has lost a GRIB message since it was listed")
            yield message


def _describe(message: Message, source: Source, decode: Callable[..., Decoded]) -> Entry:
    parameter_id, short_name = str(message["paramId"]), message["shortName"]
    standard_name, units = _parameter(message)
    name = standard_name or short_name if short_name == "unknown" else short_name
    kind, level = _level(message)
    statistic = _statistic(message)
    valid, interval = message.time("validityDate", "validityTime"), 0
    if statistic == meaning.MEAN:
        eccodes.codes_set(message.handle, "stepUnits", "s")
        start, end = (eccodes.codes_get_long(message.handle, key) for key in ("startStep", "endStep"))
        interval = 1000 * (end - start)
    is_along_grid = message["gridType"] in PROJECTED and message.get("resolutionAndComponentFlags") & _ALONG_GRID
    is_ensemble_mean = message.get("derivedForecast", None) is not None or message.get("marsType", "") == "em"
    entry = Entry(
        source=source,
        name=name,
        aliases=frozenset(each.lower() for each in (name, standard_name, message.get("cfVarName", ""), parameter_id)),
        standard_name=standard_name,
        units=units,
        level_kind=kind,
        levels=np.array([level], float),
        valid_times=valid - np.timedelta64(interval // 2, "ms"),
        run_times=message.time("dataDate", "dataTime"),
        grid_name=grid_name(message),
        # ecCodes is slow to look up a name in a message that it has just read, so decoding is told them.
        decode=functools.partial(decode, name, message["name"], units),
        axes="grid" if is_along_grid else "earth",
        statistic=statistic,
        interval=interval,
        hybrid=_hybrid_terms(message, kind, level),
        member=None if is_ensemble_mean else message.get("perturbationNumber", None),
        is_of_the_sea=message.get("discipline") == 10,
    )
    return meaning.identified(entry, short_name)


def _parameter(message: Message) -> tuple[str, str]:
    """Its standard name and units, which may be empty."""
    numbers = tuple(message.get(key, None) for key in ("discipline", "parameterCategory", "parameterNumber"))
    if message["edition"] == 2 and numbers in _PARAMETERS:
        return _PARAMETERS[numbers]
    by_name = {"u": WIND[0], "v": WIND[1], "ws": "wind_speed"}.get(message["shortName"])
    return by_name or message.get("cfName", "").replace("unknown", ""), message["units"].replace("unknown", "")


def _level(message: Message) -> tuple[str, float]:
    level_type = message["typeOfLevel"]
    kind, factor = _LEVELS.get(level_type, (level_type, 1))
    if message["edition"] == 2:
        if level_type == "unknown":
            kind = f"type{eccodes.codes_get_long(message.handle, 'typeOfFirstFixedSurface')}"
        # ecCodes' `level` is a whole number, so 150 Pa would be 1 hPa.
        if level_type in _LEVELS and not eccodes.codes_is_missing(message.handle, "scaledValueOfFirstFixedSurface"):
            is_scaled = not eccodes.codes_is_missing(message.handle, "scaleFactorOfFirstFixedSurface")
            digits = message["scaleFactorOfFirstFixedSurface"] if is_scaled else 0
            return kind, message["scaledValueOfFirstFixedSurface"] / 10.0**digits
    return kind, message.get("level") * factor


def _statistic(message: Message) -> str:
    """As `Entry.statistic`. All of these share their parameter with the plain field."""
    if message.get("derivedForecast") not in _ENSEMBLE_MEANS or message.get("marsType", "") in ("es", "ses"):
        return "spread"
    if message.get("typeOfGeneratingProcess") in _ERRORS:
        return "error"
    for key, word in (
        ("probabilityType", "probability"),
        ("percentileValue", "percentile"),
        ("quantileValue", "quantile"),
    ):
        if message.get(key, None) is not None:
            return word
    step_type = message.get("stepType", "instant")
    return _OVER_TIME.get(step_type, step_type)


def _hybrid_terms(message: Message, kind: str, level: float) -> np.ndarray | None:
    """As `Entry.hybrid`. GRIB lists a and then b for the interfaces, and a level lies midway between two."""
    if kind == "sigma":
        return np.array([[0.0, level]])
    count = message.get("NV")
    if kind != "hybrid" or count % 2 or not 1 <= level < count // 2:
        return None
    interfaces = eccodes.codes_get_array(message.handle, "pv").reshape(2, -1)
    return interfaces[:, int(level) - 1 : int(level) + 1].mean(axis=1)[None]


def _decode(
    opener: Opener,
    grid_file: Header | None,
    max_mb: int,
    name: str,
    long_name: str,
    units: str,
    _time: int,
    _level: int,
) -> Decoded:
    with opener() as message:
        refuse_too_large(message["numberOfDataPoints"], max_mb)
        grid = None if message["gridType"] == _MESH else grid_of(message)
        about = name, message["numberOfDataPoints"], message.get("uuidOfHGrid", "")
        values = without_fills(_values(message, max_mb), long_name, units)
    # Only now, since the positions may be in GRIB too, and ecCodes reads one file at a time.
    return Decoded(grid or _mesh(*about, grid_file), values)


def _values(message: Message, max_mb: int) -> np.ndarray:
    refuse_too_large(message["numberOfDataPoints"], max_mb)
    eccodes.codes_set(message.handle, "missingValue", _MISSING)
    values = eccodes.codes_get_values(message.handle)
    if len(values) != message["numberOfDataPoints"]:
        raise DataError(f"damaged GRIB: {message['shortName']} does not fill its grid")
    if message.get("alternativeRowScanning"):
        for line in np.split(values, np.cumsum(line_sizes(message))[:-1])[1::2]:
            line[:] = line[::-1]
    return values


def _mesh(name: str, count: int, uuid: str, grid_file: Header | None) -> Grid:
    if grid_file is None or (plane := find_mesh(grid_file, count)) is None:
        raise DataError(
            f"{name} is on a mesh of {count:,} points; give the file with their positions as --forecast-grid"
        )
    refuse_other_grid({"uuidOfHGrid": uuid}, grid_file, ["uuidOfHGrid"])
    return plane.grid({})
