"""DART's observation sequence, in ASCII: a record for each scalar, in a linked list that runs forward in time."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.formats.ioda_names import split_channel
from stream.formats.units import same_units
from stream.settings.output import OutputSettings
from stream.writers import assimilation
from stream.writers.assimilation import ZERO_IN_KELVIN, numbers_in, words_in
from thinning.companions import ERROR
from thinning.observations import DIMENSION, value_names

_DAY = 86_400
_DAYS_BEFORE_1970 = 134_774  # DART counts from 1601-01-01
_MISSING = -888_888.0
_SURFACE, _PRESSURE, _HEIGHT = -1, 2, 3  # DART's codes for the kind of vertical position
_SURFACE_WIND_HEIGHT = 10.0
_COMPONENTS = {"windEastward": "U", "windNorthward": "V"}
_SEA_TEMPERATURE = re.compile(r"(?i)sst|sea_?surface_?((sub)?skin|foundation)?_?temperature")
_MICROWAVE = re.compile(r"(?i)AMSR|\b[GT]MI\b|WindSat|GCOM-W|\bGPM\b|Coriolis")  # sensors, and their platforms
_RECORD = "OBS {}\n{}\n{}\n{} {} -1\nobdef\nloc3d\n{} {} {} {}\nkind\n{}\n{} {}\n{}\n"
_FIELDS = "number value marks previous next lon lat level level_kind kind second day variance"  # in that record
_RECORDS_AT_ONCE = 20_000


class _Levels(NamedTuple):
    """The vertical position of each row."""

    value: np.ndarray
    kind: np.ndarray


def check(dataset: xr.Dataset, settings: OutputSettings) -> None:
    """Refuse what DART has no type, place or error for."""
    if not dataset.sizes[DIMENSION]:
        return
    if unknown := settings.dart_types.keys() - set(value_names(dataset)):
        raise UsageError(f"--dart-type: {min(unknown)} is not one of the variables {', '.join(value_names(dataset))}")
    if others := [name for name in settings.constants if name not in ("height", "pressure")]:
        raise UsageError(f"DART has no place for the constant {others[0]}; it takes only height and pressure")
    if words := [name for name, value in settings.constants.items() if isinstance(value, str)]:
        raise UsageError(f"the constant {words[0]} must be a number")
    no_rows = dataset.isel({DIMENSION: slice(0)})
    for name in value_names(dataset):
        _observations(no_rows, name, settings)
    assimilation.require_time_and_errors(dataset, "DART")


def write(dataset: xr.Dataset, path: Path, settings: OutputSettings) -> None:
    origins = _origins(dataset)
    records, types = _records(dataset, settings, origins) if dataset.sizes[DIMENSION] else (pd.DataFrame(), [])
    count = len(records)
    header = [
        "obs_sequence",
        "obs_type_definitions",
        str(len(types)),
        *(f"{number} {name}" for number, name in enumerate(types, 1)),
        f"num_copies: 1 num_qc: {1 + len(origins)}",
        f"num_obs: {count} max_num_obs: {count}",
        "observation",
        "Data QC",
        *origins,
        f"first: 1 last: {count}" if count else "first: -1 last: -1",
    ]
    with path.open("w", encoding="ascii", newline="") as file:
        file.write("\n".join(header) + "\n")
        for start in range(0, count, _RECORDS_AT_ONCE):
            part = records[start : start + _RECORDS_AT_ONCE]
            file.writelines(map(_RECORD.format, *(part[field].tolist() for field in _FIELDS.split())))


def _origins(dataset: xr.Dataset) -> dict[str, np.ndarray]:
    """Numbers that say where each row of a merged file came from, by their labels. DART holds them as QC values."""
    origins = {}
    if "platform" in dataset.variables or (
        "platform" not in dataset.attrs and dataset.variables.keys() & {"satellite_identifier", "sat"}
    ):
        origins["WMO satellite identifier"] = np.nan_to_num(assimilation.satellite_codes(dataset), nan=_MISSING)
    if "source_file" in dataset.variables:
        origins["input number in order of name"] = words_in(dataset, "source_file").codes + 1.0
    return origins


def _records(
    dataset: xr.Dataset, settings: OutputSettings, origins: dict[str, np.ndarray]
) -> tuple[pd.DataFrame, list[str]]:
    """The `_FIELDS` of each observation that is whole, and the names of the types that they number."""
    marks = assimilation.quality_marks(dataset).astype(str)
    for numbers in origins.values():
        marks = marks + "\n" + numbers.astype(str)
    rows = pd.DataFrame(
        {
            "seconds": assimilation.row_seconds(dataset),
            "lon": np.radians(numbers_in(dataset, "lon") % 360),
            "lat": np.radians(numbers_in(dataset, "lat")),
            "marks": marks,
        }
    )
    records = pd.concat([rows.join(_observations(dataset, name, settings)) for name in value_names(dataset)])
    is_whole = np.isfinite(records[["seconds", "lon", "lat", "level", "value", "variance"]]).all(axis="columns")
    records = records[is_whole & (records["variance"] > 0)].sort_index(kind="stable")
    records = records.sort_values("seconds", kind="stable", ignore_index=True)
    kinds, types = pd.factorize(records["type"], sort=True)
    days, seconds = np.divmod(records["seconds"].to_numpy(np.int64), _DAY)
    number = np.arange(1, len(records) + 1)
    links = {"previous": np.where(number > 1, number - 1, -1), "next": np.where(number < len(number), number + 1, -1)}
    records = records.assign(number=number, kind=kinds + 1, day=days + _DAYS_BEFORE_1970, second=seconds, **links)
    return records, list(types)


def _observations(dataset: xr.Dataset, name: str, settings: OutputSettings) -> pd.DataFrame:
    """The type, value, error variance and vertical position of one variable in each row."""
    if split_channel(name)[1] is not None:
        raise DataError(f"{name} is a radiance, for which DART needs metadata that tsvr does not write; use IODA")
    values = numbers_in(dataset, name)
    chosen = settings.dart_types.get(name, "").upper()
    usual = assimilation.usual_name(dataset, name)
    levels = _levels(dataset, settings)
    at_surface = _Levels(np.zeros(len(values)), np.full(len(values), _SURFACE))
    names = (usual, str(dataset.variables[name].attrs.get("standard_name")))
    if usual in _COMPONENTS:
        if not same_units(units := str(dataset.variables[name].attrs.get("units") or "m s-1"), "m s-1"):
            raise DataError(f"DART needs a wind in m s-1, and {name} is in {units}")
        if levels is None and _are_motion_vectors(dataset):
            raise DataError("DART needs the level of a motion vector; give --pressure NAME")
        levels = levels or _Levels(np.full(len(values), _SURFACE_WIND_HEIGHT), np.full(len(values), _HEIGHT))
        types = np.where(levels.kind == _PRESSURE, "SAT", "QKSWND") + f"_{_COMPONENTS[usual]}_WIND_COMPONENT"
    elif chosen.endswith("_SST") or any(map(_SEA_TEMPERATURE.fullmatch, names)):
        units = assimilation.sea_temperature_units(dataset[name])
        values += ZERO_IN_KELVIN[units] - ZERO_IN_KELVIN[settings.sst_units or "C"]
        types = np.where(_is_microwave(dataset), "SATELLITE_MICROWAVE_SST", "SATELLITE_INFRARED_SST")
        levels = at_surface
    elif not chosen:
        raise DataError(f"tsvr knows no DART type for {name}; give --dart-type {name}=TYPE")
    levels = levels or at_surface
    return pd.DataFrame(
        {
            "value": values,
            "type": chosen or types,
            "variance": numbers_in(dataset, ERROR.of(name)) ** 2,
            "level": levels.value,
            "level_kind": levels.kind,
        }
    )


def _levels(dataset: xr.Dataset, settings: OutputSettings) -> _Levels | None:
    """A row's pressure if it has one, or else its height or depth. None if the dataset has none of them."""
    stated = {"height": dataset.attrs.get("height_m")} | settings.constants
    levels = None
    for name, kind in {"depth": _HEIGHT, "height": _HEIGHT, "pressure": _PRESSURE}.items():
        if name in dataset.coords or stated.get(name) is not None:
            column = numbers_in(dataset, name)
            column[np.isnan(column)] = stated.get(name)
            others = levels or _Levels(column, np.full(len(column), kind))
            is_known = ~np.isnan(column)
            levels = _Levels(np.where(is_known, column, others.value), np.where(is_known, kind, others.kind))
    return levels


def _are_motion_vectors(dataset: xr.Dataset) -> bool:
    is_of_that_product = str(dataset.attrs.get("product")).startswith("amv")
    return is_of_that_product or "satellite_derived_wind_computation_method" in dataset.variables


def _is_microwave(dataset: xr.Dataset) -> np.ndarray:
    found = np.zeros(dataset.sizes[DIMENSION], bool)
    for name in ("sensor", "platform"):
        words = words_in(dataset, name)
        found |= np.array([bool(_MICROWAVE.search(word)) for word in words.categories], bool)[words.codes]
    return found
