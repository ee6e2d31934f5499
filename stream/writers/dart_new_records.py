"""DART records for the rows of any other input: the type, level and units that DART has for each variable."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.formats import obs_seq
from stream.formats.ioda_names import split_channel
from stream.formats.obs_seq import HEIGHT, PRESSURE, SURFACE, ObsSequence
from stream.formats.units import can_convert, convert
from stream.settings.output import OutputSettings
from stream.writers import assimilation
from stream.writers.assimilation import ZERO_IN_KELVIN, numbers_in, words_in
from thinning.companions import ERROR
from thinning.observations import DIMENSION, value_names

_SURFACE_WIND_HEIGHT = 10.0
_COMPONENTS = {"windEastward": "U", "windNorthward": "V"}
_SEA_TEMPERATURE = re.compile(r"(?i)sst|sea_?surface_?((sub)?skin|foundation)?_?temperature")
_MICROWAVE = re.compile(r"(?i)AMSR|\b[GT]MI\b|WindSat|GCOM-W|\bGPM\b|Coriolis")  # sensors, and their platforms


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
    if obs_seq.INSTRUMENT in dataset.variables:
        raise DataError("these records have extra lines, which only tsvr thin, replay and watch copy to DART")
    no_rows = dataset.isel({DIMENSION: slice(0)})
    for name in value_names(dataset):
        _observations(no_rows, name, settings)
    assimilation.require_time_and_errors(dataset, "DART")


def sequence(dataset: xr.Dataset, settings: OutputSettings) -> ObsSequence:
    """A record for each scalar that is whole, row by row."""
    rows = pd.DataFrame(
        {
            "seconds": assimilation.row_seconds(dataset) - dataset.attrs.get(obs_seq.TIME_SHIFT, 0),
            "lon": numbers_in(dataset, "lon"),
            "lat": numbers_in(dataset, "lat"),
            "mark": assimilation.quality_marks(dataset),
        }
    )
    table = pd.concat([rows.join(_observations(dataset, name, settings)) for name in value_names(dataset)])
    is_whole = np.isfinite(table[["seconds", "lon", "lat", "level", "value", "variance"]]).all(axis="columns")
    table = table[is_whole & (table["variance"] > 0)].sort_index(kind="stable")
    kinds, types = pd.factorize(table["type"], sort=True)
    records = obs_seq.records_of(
        fields=[b"%r\n%r" % pair for pair in zip(table["value"].tolist(), table["mark"].tolist(), strict=True)],
        place=obs_seq.places_of(*(table[name].to_numpy() for name in ("lon", "lat", "level", "level_kind"))),
        kind=kinds + 1,
        seconds=table["seconds"].to_numpy(np.int64),
        variance=table["variance"].to_numpy(),
    )
    return ObsSequence(dict(enumerate(types, 1)), [obs_seq.OBSERVATION], [obs_seq.DATA_QC], records)


def _observations(dataset: xr.Dataset, name: str, settings: OutputSettings) -> pd.DataFrame:
    """The type, value, error variance and vertical position of one variable in each row."""
    if split_channel(name)[1] is not None:
        raise DataError(f"{name} is a radiance, for which DART needs metadata that tsvr does not write; use IODA")
    values = numbers_in(dataset, name)
    errors = numbers_in(dataset, ERROR.of(name))
    chosen = settings.dart_types.get(name, dataset.variables[name].attrs.get("dart_type", "")).upper()
    usual = assimilation.usual_name(dataset, name)
    levels = _levels(dataset, settings)
    at_surface = _Levels(np.zeros(len(values)), np.full(len(values), SURFACE))
    names = (usual, str(dataset.variables[name].attrs.get("standard_name")))
    if usual in _COMPONENTS:
        if not can_convert(units := str(dataset.variables[name].attrs.get("units") or "m s-1"), "m s-1"):
            raise DataError(f"DART needs a wind in m s-1, and {name} is in {units}")
        values, errors = (convert(each, units, "m s-1") for each in (values, errors))
        if levels is None and _are_motion_vectors(dataset):
            raise DataError("DART needs the level of a motion vector; give --pressure NAME")
        levels = levels or _Levels(np.full(len(values), _SURFACE_WIND_HEIGHT), np.full(len(values), HEIGHT))
        types = np.where(levels.kind == PRESSURE, "SAT", "QKSWND") + f"_{_COMPONENTS[usual]}_WIND_COMPONENT"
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
            "variance": errors**2,
            "level": levels.value,
            "level_kind": levels.kind,
        }
    )


def _levels(dataset: xr.Dataset, settings: OutputSettings) -> _Levels | None:
    """A row's pressure if it has one, or else its height or depth. None if the dataset has none of them."""
    stated = {"height": dataset.attrs.get("height_m")} | settings.constants
    levels = None
    if obs_seq.LEVEL_KIND in dataset.variables:
        levels = _Levels(numbers_in(dataset, obs_seq.LEVEL), numbers_in(dataset, obs_seq.LEVEL_KIND))
    for name, kind in {"depth": HEIGHT, "height": HEIGHT, "pressure": PRESSURE}.items():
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
