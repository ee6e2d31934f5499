"""What IODA's reader and writer agree on: the names for our columns, and how a dataset holds the rest of a file.

A variable on Location is a column, with its group and name in the attribute `ioda_name` and its type in `ioda_type`.
One that has further dimensions, such as Channel, is a column for each place along them, given in `ioda_place`. What is
not on Location is in the dataset's attribute `ioda_header`. So it all passes through thinning and windows as it is.
"""

import functools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from kernelcore.errors import DataError

TO_IODA = {
    "eastward_wind": "windEastward",
    "northward_wind": "windNorthward",
    "wind_speed": "windSpeed",
    "sea_surface_temperature": "seaSurfaceTemperature",
    "sea_surface_skin_temperature": "seaSurfaceSkinTemperature",
    "brightness_temperature": "brightnessTemperature",
    "swh_ku": "waveHeightSignificant",
    "ssha": "seaSurfaceHeightAnomaly",
    "satellite_identifier": "satelliteIdentifier",
    "satellite_zenith_angle": "sensorZenithAngle",
    "field_of_view_number": "sensorScanPosition",
    "satellite_derived_wind_computation_method": "windComputationMethod",
}
FROM_IODA = {theirs: ours for ours, theirs in TO_IODA.items()}
# By standard name. A variable that is read from IODA does not take these names.
TO_IODA |= {
    "sea_surface_height_above_sea_level": "seaSurfaceHeightAnomaly",
    "sea_surface_height_above_geoid": "absoluteDynamicTopography",
    "sea_surface_wave_significant_height": "waveHeightSignificant",
    "sea_ice_area_fraction": "seaIceFraction",
}
SEA_TEMPERATURES = ("seaSurfaceTemperature", "seaSurfaceSkinTemperature")
LOCATION = "Location"
CHANNEL = "Channel"
WAVENUMBER = "wavenumber_per_m"  # an attribute of a channel's variable
SPEED_OF_LIGHT = 299_792_458.0  # m/s
HEADER = "ioda_header"
PRE_QC = "pre_qc"
WORST_USABLE_MARK = 3  # as in NCEP's quality marks, which many IODA files carry as PreQC


Place = tuple[tuple[str, int], ...]  # dimensions, each with a number along it: a channel's own, or else from 1


class Listed(NamedTuple):
    """A variable on one dimension other than Location, such as the frequency of each channel."""

    dimension: str
    numbers: list[int]  # along the dimension
    values: list[Any]  # NaN or "" where missing
    units: str
    kind: str | None  # the type to store; None for text

    def at(self, numbers: np.ndarray) -> np.ndarray:
        known = dict(zip(self.numbers, self.values, strict=True))
        values = [known.get(number) for number in numbers.tolist()]
        return np.array(values, np.float64) if self.kind else np.array([word or "" for word in values], str)


class Header(NamedTuple):
    """What an IODA file holds that is not on Location."""

    attributes: dict[str, Any]
    variables: dict[str, Listed]

    @classmethod
    def of(cls, dataset_attributes: Mapping[str, Any]) -> Self:
        try:
            attributes, variables = json.loads(dataset_attributes.get(HEADER, "[{}, {}]"))
            return cls(dict(attributes), {path: Listed(*fields) for path, fields in variables.items()})
        except (ValueError, TypeError, AttributeError):
            raise DataError(f"the attribute {HEADER} is damaged; delete it") from None

    def as_attributes(self) -> dict[str, str]:
        return {HEADER: json.dumps(self)}


def merged_header(datasets_attributes: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """The attribute that holds the header of joined datasets: whatever any of them says and none contradicts."""
    headers = [Header.of(attributes) for attributes in datasets_attributes if HEADER in attributes]
    if not headers:
        return {}
    variables = {}
    for path, first in {path: each for header in headers for path, each in header.variables.items()}.items():
        lists = [header.variables[path] for header in headers if path in header.variables]
        agreed = _agreed(dict(zip(each.numbers, each.values, strict=True)) for each in lists)
        variables[path] = first._replace(numbers=list(agreed), values=list(agreed.values()))
    return Header(_agreed(header.attributes for header in headers), variables).as_attributes()


def _agreed(tables: Iterable[dict[Any, Any]]) -> dict[Any, Any]:
    """The entries of all the tables, but for the keys whose values differ."""
    tables = list(tables)
    merged = {key: value for table in tables for key, value in table.items()}
    return {key: value for key, value in merged.items() if all(table.get(key, value) == value for table in tables)}


def spell_place(place: Place) -> str:
    return ",".join(f"{dimension}={number}" for dimension, number in place)


def read_place(text: str) -> Place:
    return tuple((dimension, int(number)) for dimension, number in re.findall(r"([^,]+)=(-?\d+)", text))


def with_channel(name: str, channel: int) -> str:
    """The name of the variable that holds one channel."""
    return f"{name}_ch{channel}"


@functools.lru_cache(1 << 15)  # a sounder asks about each of its channels many times
def split_channel(name: str) -> tuple[str, int | None]:
    """A variable's name without its channel, and the channel's number if it has one."""
    parts = re.fullmatch(r"(.+)_ch(\d+)", name)
    return (parts[1], int(parts[2])) if parts else (name, None)
