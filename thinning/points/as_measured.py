"""Which observations are written as measured.

A fit may replace a value only where the values are one smooth field. They are not if they are classes or codes, if
they are radiances, or if each belongs to a station, a vehicle or a viewing direction. Two neighbours may then truly
differ, so neither is a spike. This module alone decides that, for what was read from a file and for any other dataset.
"""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from kernelcore.errors import UsageError
from thinning.observations import value_names

REASON = "as_measured_because"  # the attribute that says why, for the summary
UNITLESS = ("", "1", "-", "none", "n/a", "na", "unitless", "dimensionless", "numeric")

# These patterns are for names as `_words` spells them.
_CLASS = re.compile(r"\b(types?|class(es|ification)?|category|codes?|flags?|mask|phase|weather|ww)\b")
_CLASS_UNITS = re.compile(r"(?i)(code|flag|class|category|type)s?( ?table.*)?")
_RADIANCE = re.compile(
    r"radiances?\b(?<!irradiance)|\b(bright(ness)?|antenna) ?temp|\breflectance|"
    r"^(tbb?|bt|bright|(chan|channel|band) \d+)\b|\b(tb|bt|ch \d+)( \d+)?$"
)
_RADIANCE_UNITS = re.compile(r"(?i)sr\b|steradian")
_ALONG_A_VIEW = re.compile(
    r"\b(radial|line of sight|h?los|doppler|slant|bending angle|backscatter\w*|backwards scattering|"
    r"sig(ma)? (0|naught)|nrcs|reflectivity|vradh?|dbzh?)\b"
)
_OF_A_STATION = re.compile(r"\bstation\b|\bzenith (total |wet )?delay")
# The name of a column that says whose a row is, such as `stationIdentification` or `tail_number`.
_OWNERS = (
    "station|stn|site|buoy|mooring|float|drifter|glider|ship|vessel|vehicle|aircraft|flight|tail|(radio)?sonde|"
    "radar|gauge|cruise|wmo|wigos|wban|usaf|stid|icao( 24)?|acid|registration|mmsi|imo|call( ?sign)?"
)
_IDENTITY = "id|ident|identifier|identification|name|number|num|no|code|registration|call ?sign"
_VIEW = "(h?los|line of sight|beam) (azimuth|direction)"
_OWNER_COLUMN = re.compile(rf"({_OWNERS})|(.* )?({_OWNERS}|platform) ?({_IDENTITY})( or .*)?|(.* )?{_VIEW}")
_ELEVATION_COLUMN = re.compile(r"elev(ation)?|station (elevation|height|altitude)|height of station.*")
_FEATURES_OF_OWNERS = ("timeseries", "trajectory", "profile", "timeseriesprofile", "trajectoryprofile")  # CF's
_FIRST_FEW = 64  # values, which nearly always show that a variable is not whole numbers


def with_advice(
    observations: xr.Dataset,
    *,
    sources: Mapping[str, str] | None = None,
    unread: Iterable[str] = (),
    feature_type: str = "",
    unknown: Iterable[str] = (),
) -> xr.Dataset:
    """The observations, with the attributes that have them written as measured if they are not one smooth field.

    A reader adds what the dataset cannot show: the `sources`, which are what the file calls each variable, the names
    of the columns that it left `unread`, the file's CF `feature_type`, and the variables that are `unknown` in a
    format that may hold any kind of observation.

    >>> ships = xr.Dataset({"sst": ("obs", [26.4, 27.1])}, {"call_sign": ("obs", ["PBXK", "ELQC"])})
    >>> with_advice(ships).attrs[REASON]
    'each row belongs to a station, a vehicle or a viewing direction (call_sign)'
    """
    if REASON in observations.attrs:
        return observations
    sources = sources or {}
    reasons = (
        _reason_in_variable(name, sources.get(name, name), observations.variables[name])
        for name in value_names(observations)
    )
    reason = next(filter(None, reasons), None)
    if not reason and (sign := _sign_of_owners(observations, unread, feature_type)):
        reason = f"each row belongs to a station, a vehicle or a viewing direction ({sign})"
    reason = reason or next((f"{name} is not known to be a smooth field" for name in unknown), None)
    if not reason:
        return observations
    advice = {REASON: reason, "default_values": "raw"}
    return observations.assign_attrs({"spike_screen": 0} | observations.attrs | advice)


def has_radiances(dataset: xr.Dataset) -> bool:
    return any(_is_radiance(name, dataset.variables[name].attrs) for name in value_names(dataset))


def class_names(dataset: xr.Dataset) -> list[str]:
    """The variables that say that they hold classes or codes. A value between two of those means nothing."""
    return [name for name in value_names(dataset) if _holds_classes(name, dataset.variables[name])]


def refuse_blended_classes(observations: xr.Dataset) -> None:
    """For a thinning that has been asked for fitted values or for means."""
    if names := class_names(observations):
        raise UsageError(
            f"{names[0]} holds classes or codes, which cannot be fitted or averaged; use --values raw with lssvr or box"
        )


def is_described_as_classes(name: str, attributes: Mapping[Any, Any]) -> bool:
    """Whether the units of a variable are a table of codes, or it has none and lists classes or is named for them."""
    units = _units(attributes)
    lists_classes = "flag_values" in attributes or "flag_masks" in attributes
    is_named = any(_CLASS.search(_words(each)) for each in (name, attributes.get("standard_name", "")))
    return bool(_CLASS_UNITS.fullmatch(units)) or (units in UNITLESS and (lists_classes or is_named))


def _reason_in_variable(name: str, source: str, variable: xr.Variable) -> str | None:
    names = [_words(each) for each in (name, source, variable.attrs.get("standard_name", ""))]
    if _holds_classes(name, variable):
        return f"{name} holds classes or codes"
    if any(_is_radiance(each, variable.attrs) for each in (name, source)):
        return f"{name} is a radiance"
    if any(map(_ALONG_A_VIEW.search, names)):
        return f"{name} depends on the viewing direction"
    if any(map(_OF_A_STATION.search, names)):
        return f"{name} belongs to a station"
    if _units(variable.attrs) in UNITLESS and "standard_name" not in variable.attrs and _is_whole(variable.values):
        return f"{name} is whole numbers without units, which may be codes"
    return None


def _is_radiance(name: str, attributes: Mapping[Any, Any]) -> bool:
    names = [_words(each) for each in (name, attributes.get("standard_name", ""))]
    # A long name may tell what a field was retrieved from, so only its start counts.
    title = " ".join(_words(attributes.get("long_name", "")).split()[:4])
    return any(map(_RADIANCE.search, (*names, title))) or bool(_RADIANCE_UNITS.search(_units(attributes)))


def _holds_classes(name: str, variable: xr.Variable) -> bool:
    return variable.dtype.kind == "b" or (is_described_as_classes(name, variable.attrs) and _is_whole(variable.values))


def _sign_of_owners(observations: xr.Dataset, unread: Iterable[str], feature_type: str) -> str | None:
    """The column, or else the feature type, that shows the rows to be those of stations or vehicles."""
    for name, column in observations.coords.variables.items():
        words = _words(name)
        # Converters give a satellite's winds an empty name of a station, and one nominal elevation.
        if "cf_role" in column.attrs or _OWNER_COLUMN.fullmatch(words):
            if (column.notnull().values & (column.values != "")).any():
                return str(name)
        elif _ELEVATION_COLUMN.fullmatch(words) and column.dtype.kind in "fiu" and _varies(column.values):
            return str(name)
    for name in unread:
        if _OWNER_COLUMN.fullmatch(words := _words(name)) or _ELEVATION_COLUMN.fullmatch(words):
            return name
    return f"featureType {feature_type}" if feature_type.lower() in _FEATURES_OF_OWNERS else None


def _words(name: object) -> str:
    """A name without its group, in lower case, with spaces between its words: `MetaData/stationId` is `station id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)|[\W_]+", " ", str(name).rpartition("/")[2])
    return spaced.lower().strip()


def _units(attributes: Mapping[Any, Any]) -> str:
    return str(attributes.get("units", "")).strip().lower()


def _is_whole(values: np.ndarray) -> bool:
    """Whether there are numbers, and none has a fraction."""
    if values.dtype.kind != "f":
        return values.dtype.kind in "iu" and values.size > 0
    if any((np.floor(some) < some).any() for some in (values[:_FIRST_FEW], values)):
        return False
    return bool(np.isfinite(values).any())


def _varies(values: np.ndarray) -> bool:
    return values.size > 0 and bool(np.fmax.reduce(values, axis=None) > np.fmin.reduce(values, axis=None))
