"""When the fields of a netCDF variable are valid, when their runs began, and what statistic they are."""

import re
from typing import NamedTuple

import cftime
import numpy as np
import pandas as pd

from kernelcore.errors import DataError
from stream.forecast.fields import TIME_TYPE, milliseconds
from stream.forecast.files.arrays import Array, Header, playing
from stream.forecast.meaning import MEAN, UNPLACED_MEAN
from stream.formats.times import microseconds, microseconds_in

_DIGITS_OF_A_DATE = "day as %Y%m%d.%f"  # the units that ICON and CDO write
_OWN_CALENDARS = ("noleap", "365_day", "all_leap", "366_day", "360_day", "julian")
_CELL_METHOD = re.compile(r"((?:\w+:\s*)+)(\w+)")
_IN_A_LONG_NAME = re.compile(
    r"(?i)ensemble spread|standard deviation|increment|temperature anomal\w+|^(?:daily |hourly )?(?:maximum|minimum)"
)
_DART_STATISTICS = re.compile("ensemble sd|inflation")
_GRIB_STATISTICS = {"instant": "", "avg": UNPLACED_MEAN, "max": "maximum", "min": "minimum", "accum": "sum"}


class Times(NamedTuple):
    """The arrays are flat, and NaT if the file states no time."""

    sizes: dict[str, int]  # the dimensions along which they vary
    valid: np.ndarray
    runs: np.ndarray
    interval: float  # the milliseconds that a mean is taken over


def find_times(beside: list[Array], header: Header, run_attribute: str | None, is_mean: bool) -> Times:
    """`beside` are the arrays that may be its coordinates, the likeliest first.

    A mean is valid in the middle of its bounds. A file that does not say when its run began begins with its first time.
    """
    dated = [array for array in beside if _holds_dates(array)]
    run = playing("run", dated)
    others = {array.name: array for array in dated if array is not run}
    if "valid_time" in others and run is None:
        run = others.get("time")
    valid = others.get("valid_time") or playing("time", others.values()) or next(iter(others.values()), run)
    if valid is None:
        undecoded = playing("time", beside) or next((array for array in beside if array.name == "valid_time"), None)
        if undecoded and max(undecoded.sizes.values(), default=1) > 1:
            raise DataError("its times have no units such as 'hours since 2024-01-01'")
        return Times({}, np.array(["NaT"], TIME_TYPE), np.array(["NaT"], TIME_TYPE), 0.0)
    step = playing("step", [array for array in beside if array.kind in "fium"])
    if step and (valid is run or not step.sizes.keys() <= valid.sizes.keys()):
        run = valid
    else:
        step = None
    sizes = (run.sizes if run else {}) | valid.sizes | (step.sizes if step else {})

    def spread(array: Array, values: np.ndarray) -> np.ndarray:
        ordered = values.transpose([list(array.sizes).index(each) for each in sizes if each in array.sizes])
        shape = [array.sizes.get(each, 1) for each in sizes]
        return np.broadcast_to(ordered.reshape(shape), tuple(sizes.values())).ravel()

    times, interval = _middles(step or valid, header if is_mean else None)
    times = spread(step or valid, times) + (spread(valid, _in_milliseconds(valid, valid.read({}))) if step else 0)
    if run:
        runs = spread(run, _in_milliseconds(run, run.read({})))
    else:
        stated = str(header.attributes.get(run_attribute or "forecast_reference_time")).replace("_", "T")
        began = pd.to_datetime(stated, utc=True, errors="coerce")
        runs = np.full(len(times), np.fmin.reduce(times) if pd.isna(began) else began.timestamp() * 1000)
    return Times(sizes, _as_datetimes(times), _as_datetimes(runs), interval)


def statistic_of(variable: Array, header: Header) -> str:
    """As `Entry.statistic`: from DART's label, CF's `cell_methods`, cfgrib's copies of GRIB's keys or the long name."""
    # DART writes an ensemble's spread and its inflation under the names of the model's own variables.
    if label := _DART_STATISTICS.search(str(header.attributes.get("DART_file_information", ""))):
        return label[0]
    statistic = ""
    for names, method in _CELL_METHOD.findall(re.sub(r"\(.*?\)", "", variable.text("cell_methods"))):
        is_over_time = "time" in names.lower() or "period" in names
        if method not in ("point", "mean"):
            return method if is_over_time else f"{method} over {names.strip(': ')}"
        if method == "mean" and is_over_time:
            statistic = MEAN
    if variable.text("GRIB_dataType") in ("es", "ses", "ep"):
        return "spread"
    if (step_type := variable.text("GRIB_stepType")) and not statistic:
        return _GRIB_STATISTICS.get(step_type, step_type)
    stated = _IN_A_LONG_NAME.search(variable.text("long_name"))
    return stated[0].lower().split()[-1] if stated and not variable.text("cell_methods") else statistic


def _holds_dates(array: Array) -> bool:
    if array.kind == "U":
        return array.text("standard_name") in ("time", "forecast_reference_time")
    return array.kind == "M" or " since " in array.text("units").lower() or array.text("units") == _DIGITS_OF_A_DATE


def _middles(array: Array, header: Header | None) -> tuple[np.ndarray, float]:
    """The middles of its bounds and their greatest length, if it has bounds in `header`. Otherwise its own values."""
    bounds = header.arrays.get(array.text("bounds")) if header else None
    if bounds is None or list(bounds.sizes.values()) != [*array.sizes.values(), 2]:
        return _in_milliseconds(array, array.read({})), 0.0
    ends = _in_milliseconds(bounds if _holds_dates(bounds) and not array.text("calendar") else array, bounds.read({}))
    return ends.mean(axis=-1), float(np.fmax.reduce(np.abs(np.diff(ends)).ravel(), initial=0))


def _in_milliseconds(array: Array, values: np.ndarray) -> np.ndarray:
    """Dates since 1970, or lengths of time. The dates of a model's own calendar are taken as they are written."""
    units, calendar = array.text("units"), array.text("calendar").lower()
    values = np.asarray(values)
    try:
        if array.kind == "U":  # as in 2024-01-13_12:00:00
            values = np.char.replace(np.char.strip(values.astype(str), " Z\0"), "_", "T").astype(TIME_TYPE)
        elif units == _DIGITS_OF_A_DATE:
            days = pd.to_datetime(np.floor(values).astype(int).astype(str).ravel(), format="%Y%m%d").to_numpy()
            return milliseconds(days).reshape(values.shape) + np.rint(values % 1 * 86_400) * 1000
        elif calendar in _OWN_CALENDARS and _holds_dates(array):
            dates = np.ravel(cftime.num2date(values, units, calendar))
            values = np.array([date.isoformat() for date in dates], "M8[us]").reshape(values.shape)
            values += np.timedelta64(500, "us")
        if values.dtype.kind in "Mm":
            return milliseconds(values) if values.dtype.kind == "M" else values / np.timedelta64(1, "ms")
        if not _holds_dates(array) and not microseconds_in(units):
            units = units or "hours"
        return (
            microseconds(values.astype(float), units, calendar.replace("gregorian_proleptic", "proleptic_gregorian"))
            / 1000
        )
    except (ValueError, OverflowError) as error:
        raise DataError(f"its {array.name} cannot be decoded: {str(error).partition(';')[0]}") from None


def _as_datetimes(times: np.ndarray) -> np.ndarray:
    """To the nearest millisecond, since days in floating point may fall just short of the hour. A fill value is NaT."""
    is_known = np.abs(times) < 1e15
    return np.where(
        is_known, np.rint(np.where(is_known, times, 0)).astype(np.int64).view(TIME_TYPE), np.datetime64("NaT")
    )
