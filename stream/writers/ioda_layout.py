"""Where each column of a dataset goes in an IODA file, and in which units."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.formats import times
from stream.formats.ioda_names import (
    CHANNEL,
    LOCATION,
    PRE_QC,
    SEA_TEMPERATURES,
    SPEED_OF_LIGHT,
    TO_IODA,
    WAVENUMBER,
    WORST_USABLE_MARK,
    Header,
    Place,
    read_place,
    split_channel,
)
from stream.formats.units import can_convert, convert, same_units
from stream.readers.dataset.screening import REASONS
from stream.settings.output import OutputSettings
from stream.writers import assimilation
from stream.writers.assimilation import ZERO_IN_KELVIN
from stream.writers.columns import is_whole_with_gaps, row_columns
from stream.writers.ioda_implied import implied_columns
from thinning.companions import COMPANIONS, ERROR, RAW
from thinning.observations import DIMENSION, category_names, value_names
from thinning.points.categories import MISSING

_METADATA_NAMES = TO_IODA | {
    "time": "dateTime",
    "lat": "latitude",
    "lon": "longitude",
    "count": "thinningCount",
    "source_index": "sourceIndex",
    "source_file": "sourceFile",
    "kept": "thinningKept",
    "reason": "thinningReason",
}
# These give way to a column that the user names so.
_BUFR_NAMES = {
    "bearing_or_azimuth": "sensorAzimuthAngle",
    "solar_zenith_angle": "solarZenithAngle",
    "solar_azimuth": "solarAzimuthAngle",
    "field_of_regard_number": "fieldOfRegardNumber",
    "cloud_cover_total": "cloudCoverTotal",
    "cloud_amount_in_segment": "cloudAmount",
    "amount_segment_cloud_free": "cloudFree",
    "qi_without_forecast": "qiWithoutForecast",
    "qi_with_forecast": "qiWithForecast",
    "expected_error": "expectedError",
    "coefficient_of_variation": "coefficientOfVariation",
    "satellite_channel_centre_frequency": "sensorCentralFrequency",
}
# Real numbers, by their units.
_MEASURES = {
    "MetaData/latitude": "degrees_north",
    "MetaData/longitude": "degrees_east",
    "MetaData/pressure": "Pa",
    "MetaData/height": "m",
    "MetaData/depth": "m",
    "MetaData/stationElevation": "m",
    "MetaData/qiWithoutForecast": "percent",
    "MetaData/qiWithForecast": "percent",
    "MetaData/expectedError": "percent",
    "MetaData/satelliteZenithAngle": "degree",
    "MetaData/sensorViewAngle": "degree",
    "MetaData/cloudAmount": "percent",
}
_CODES = re.compile(r"(PreQC|ObsType)/.*|MetaData/(satelliteIdentifier|sensorScanPosition|windComputationMethod)")
_REPLACEABLE = ("MetaData/height", "MetaData/satelliteIdentifier")  # by a constant
_UNITS = {
    **dict.fromkeys(("windEastward", "windNorthward", "windSpeed"), "m s-1"),
    **dict.fromkeys(("seaSurfaceHeightAnomaly", "absoluteDynamicTopography", "waveHeightSignificant"), "m"),
    "brightnessTemperature": "K",
    "seaIceFraction": "1",
}
_OF_VALUES = re.compile(r"(?i).*(hofx|obsvalue).*")  # groups that hold a variable itself, and not a difference
_DEPARTURES = re.compile(r"(?i)om(bg?|an?)\d*")  # groups that hold the observation less a background or an analysis


class IodaVariable(NamedTuple):
    """A variable of the file, or one column of it. A missing number is NaN."""

    values: np.ndarray
    units: str = ""
    kind: str | None = None  # the type to store, such as "i4"; by default the nearest to that of the values
    dimensions: tuple[str, ...] = (LOCATION,)


class Slot(NamedTuple):
    """Where a column goes: a variable, and a place along the dimensions that it has besides Location."""

    path: str
    place: Place = ()


class _Target(NamedTuple):
    """How a thinned variable is written."""

    name: str
    units: str
    shift: float = 0.0  # what to add to a value, once it is scaled, to be in those units
    scale: float = 1.0


def lay_out(
    dataset: xr.Dataset, header: Header, settings: OutputSettings
) -> tuple[dict[str, np.ndarray], dict[str, IodaVariable]]:
    """The numbers along each dimension of the file, and its variables by group and name."""
    rows = dataset.sizes[DIMENSION]
    known = {*dataset.variables, *(split_channel(name)[0] for name in value_names(dataset))}
    if rows and (unknown := settings.ioda_names.keys() - known):
        raise UsageError(f"--ioda-name: there is no column {min(unknown)}; pass a source column through with --carry")
    targets = {name: _target(dataset, name, settings) for name in value_names(dataset)}
    columns = _carried(dataset, targets, settings)
    row_marks = assimilation.quality_marks(dataset)
    for name, target in targets.items():
        _add_observed(columns, dataset, name, target, row_marks)
    for name, value in settings.constants.items():
        path = _in_group(name)
        if path not in _REPLACEABLE and any(slot.path == path for slot in columns):
            raise UsageError(f"the constant {name} would replace a column of that name")
        columns[Slot(path)] = _entry(path, np.full(rows, value))
    for path, implied in implied_columns(dataset).items():
        given = columns.get(Slot(path), IodaVariable(implied)).values
        if given.dtype.kind == "f":
            columns[Slot(path)] = _entry(path, np.where(np.isnan(given), implied, given))

    scales = {LOCATION: np.arange(rows)} | _scales(list(columns))
    entries = _stacked(columns, scales)
    if CHANNEL in scales:
        entries["MetaData/sensorChannelNumber"] = IodaVariable(scales[CHANNEL], dimensions=(CHANNEL,))
        entries |= _spectral_places(dataset, targets, scales[CHANNEL])
    for path, listed in header.variables.items():
        if listed.dimension in scales:
            values = listed.at(scales[listed.dimension])
            entries[path] = IodaVariable(values, listed.units, listed.kind, (listed.dimension,))
    return scales, entries


def _spectral_places(dataset: xr.Dataset, names: Iterable[str], channels: np.ndarray) -> dict[str, IodaVariable]:
    """The wavenumber and the frequency of each channel, if any is known."""
    stated = {split_channel(name)[1]: dataset.variables[name].attrs.get(WAVENUMBER) for name in names}
    per_metre = np.array([stated.get(channel) for channel in channels.tolist()], np.float64)
    if np.isnan(per_metre).all():
        return {}
    return {
        "MetaData/sensorCentralWavenumber": IodaVariable(per_metre, "m-1", dimensions=(CHANNEL,)),
        "MetaData/sensorCentralFrequency": IodaVariable(per_metre * SPEED_OF_LIGHT, "Hz", dimensions=(CHANNEL,)),
    }


def path_of(dataset: xr.Dataset, name: str, settings: OutputSettings) -> str:
    """The group and name of a column that is not observed."""
    usual = dataset.variables[name].attrs.get("ioda_name", _METADATA_NAMES.get(name, name))
    if usual in _BUFR_NAMES and _in_group(_BUFR_NAMES[usual]) not in map(_in_group, settings.ioda_names.values()):
        usual = _BUFR_NAMES[usual]
    return _in_group(settings.ioda_names.get(name, usual))


def _in_group(name: str) -> str:
    return name if "/" in name else f"MetaData/{name}"


def _entry(path: str, values: np.ndarray, units: str = "", kind: str | None = None) -> IodaVariable:
    """A column in the type and units that JEDI expects at `path`, unless an IODA input has said its own type."""
    if values.dtype.kind == "M":
        return IodaVariable(assimilation.whole_seconds(values), times.UNIX_UNITS, "i8")
    if path in _MEASURES:
        return IodaVariable(values, units if kind and units else _MEASURES[path], kind or "f4")
    if not kind and units.startswith("seconds since") and values.dtype.kind != "f":
        kind = "i8"
    # Integers with gaps are held as floats. Large ones would lose digits in float32.
    if not kind and (_CODES.fullmatch(path) or (is_whole_with_gaps(values) and (np.abs(values) > 2**24).any())):
        kind = "i4"
    return IodaVariable(values, _spelling(units), kind)


@functools.cache
def _spelling(units: str) -> str:
    return "degree" if units == "deg" else next((each for each in ("m s-1", "K") if same_units(units, each)), units)


def _target(dataset: xr.Dataset, name: str, settings: OutputSettings) -> _Target:
    usual = assimilation.usual_name(dataset, name)
    theirs = settings.ioda_names.get(split_channel(name)[0], usual).rpartition("/")[2]
    if theirs in SEA_TEMPERATURES:
        own = assimilation.sea_temperature_units(dataset[name])
        wanted = settings.sst_units or (own if dataset.attrs.get("product") == "ioda" else "K")
        return _Target(theirs, wanted, ZERO_IN_KELVIN[own] - ZERO_IN_KELVIN[wanted])
    units = str(dataset.variables[name].attrs.get("units", ""))
    if theirs not in _UNITS:
        return _Target(theirs, "C" if same_units(units, "C") else _spelling(units))
    wanted = _UNITS[theirs]
    if not can_convert(units or wanted, wanted):
        raise DataError(f"IODA needs {theirs} in {wanted}, and {name} is in {units}")
    zero, one = convert(np.array([0.0, 1.0]), units or wanted, wanted)
    return _Target(theirs, wanted, zero, one - zero)


def _carried(dataset: xr.Dataset, targets: dict[str, _Target], settings: OutputSettings) -> dict[Slot, IodaVariable]:
    """The columns that are not observed: place and time, categories, and all that an IODA input brought along."""
    observed = {PRE_QC, "time", *targets, *(companion.of(name) for companion in COMPANIONS for name in targets)}
    by_old_name = {split_channel(name)[0]: target for name, target in targets.items()}
    by_old_name |= {TO_IODA[name]: target for name, target in by_old_name.items() if name in TO_IODA}
    columns = {Slot("MetaData/dateTime"): IodaVariable(assimilation.row_seconds(dataset), times.UNIX_UNITS, "i8")}
    for name, values in row_columns(dataset, without=observed).items():
        about = dataset.variables[name].attrs
        path = path_of(dataset, name, settings)
        place = read_place(about.get("ioda_place", ""))
        if name == "reason":
            values = np.array(REASONS)[values]
        elif _CODES.fullmatch(path) and name in category_names(dataset) and values.dtype.kind == "i":
            values = np.where(values == MISSING, np.nan, values)
        entry = _entry(path, values, str(about.get("units", "")), about.get("ioda_type"))
        # What an IODA input says about a thinned variable, such as its HofX, follows it in name and units.
        group, _, leaf = path.rpartition("/")
        if group != "MetaData" and (target := by_old_name.get(leaf)):
            path = f"{group}/{target.name}"
            if (target.shift, target.scale) != (0, 1) and _OF_VALUES.fullmatch(group):
                entry = IodaVariable(values * target.scale + target.shift, target.units)
            elif _DEPARTURES.fullmatch(group):
                entry = entry._replace(values=values + _change_by_fitting(dataset, targets, target, place))
        _add(columns, Slot(path, place), entry)
    return columns


def _change_by_fitting(
    dataset: xr.Dataset, targets: dict[str, _Target], target: _Target, place: Place
) -> np.ndarray | float:
    """The written value less the measured one, for a variable or one channel of it."""
    for name, each in targets.items():
        if each.name == target.name and split_channel(name)[1] == dict(place).get(CHANNEL):
            return np.nan_to_num(
                assimilation.numbers_in(dataset, name) - assimilation.numbers_in(dataset, RAW.of(name))
            )
    return 0.0


def _add(columns: dict[Slot, IodaVariable], slot: Slot, entry: IodaVariable) -> None:
    if slot in columns:
        raise UsageError(f"two columns would both be {slot.path}; rename one with --ioda-name")
    columns[slot] = entry


def _add_observed(
    columns: dict[Slot, IodaVariable], dataset: xr.Dataset, name: str, target: _Target, row_marks: np.ndarray
) -> None:
    """Add a thinned variable with its companions and its quality mark, which is the row's unless it has its own."""
    channel = split_channel(name)[1]
    place = () if channel is None else ((CHANNEL, channel),)

    def add(group: str, column: str, shift: float) -> None:
        values = assimilation.numbers_in(dataset, column) * target.scale + shift
        _add(columns, Slot(f"{group}/{target.name}", place), IodaVariable(values, target.units))

    add("ObsValue", name, target.shift)
    for companion in COMPANIONS:
        # JEDI expects ObsError even where all of it is missing.
        if companion.ioda_group and (companion.of(name) in dataset.variables or companion is ERROR):
            add(companion.ioda_group, companion.of(name), 0.0 if companion.is_difference else target.shift)
    slot = Slot(f"PreQC/{target.name}", place)
    if slot in columns:
        marks = assimilation.quality_marks(dataset, columns[slot].values)
    else:
        is_bad = np.isnan(dataset.variables[name].values) & (row_marks <= WORST_USABLE_MARK)
        marks = np.where(is_bad, WORST_USABLE_MARK + REASONS.index("missing"), row_marks)
    columns[slot] = IodaVariable(marks, kind="i4")


def _scales(slots: list[Slot]) -> dict[str, np.ndarray]:
    """The numbers that are in use along each dimension besides Location, in order."""
    numbers = defaultdict(set)
    for slot in slots:
        for dimension, number in slot.place:
            numbers[dimension].add(number)
    return {dimension: np.array(sorted(used), np.int32) for dimension, used in numbers.items()}


def _stacked(columns: dict[Slot, IodaVariable], scales: dict[str, np.ndarray]) -> dict[str, IodaVariable]:
    """The variables, each put together from its columns. A place that no column fills is missing."""
    entries: dict[str, IodaVariable] = {}
    places = {
        name: {number: i for i, number in enumerate(scale.tolist())}
        for name, scale in scales.items()
        if name != LOCATION
    }
    for slot, column in columns.items():
        dimensions = (LOCATION, *(dimension for dimension, _ in slot.place))
        if slot.path in entries and entries[slot.path].dimensions != dimensions:
            raise UsageError(f"two columns would both be {slot.path}; rename one with --ioda-name")
        if not slot.place:
            entries[slot.path] = column
            continue
        if slot.path not in entries:
            shape = [len(scales[dimension]) for dimension in dimensions]
            blank = np.full(shape, "", object) if column.values.dtype.kind == "U" else np.full(shape, np.nan)
            entries[slot.path] = column._replace(values=blank, dimensions=dimensions)
        index = [places[dimension][number] for dimension, number in slot.place]
        entries[slot.path].values.T[tuple(reversed(index))] = column.values
    return entries
