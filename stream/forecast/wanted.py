"""What the observations ask of a forecast."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from stream.forecast.meaning import (
    SEA_HEIGHT,
    SEA_TEMPERATURE,
    alike,
    other_component,
    usual_standard_name,
    with_direction_first,
)
from stream.formats.ioda_names import split_channel
from thinning.observations import WIND, value_names

NEAR_SURFACE = 10.0  # metres up or down. It is also the height of a wind that states neither a height nor a pressure.
_USUAL_NAMES = {"adt": SEA_HEIGHT, "ssh": SEA_HEIGHT}


class Wanted(NamedTuple):
    """A variable of the observations, as far as that decides its background."""

    name: str
    standard_name: str
    units: str
    field: str | None  # what the user named, as FIELD or FIELD@LEVEL
    height: float | None  # in metres; NaN if the rows lie at several heights
    vertical: str | None  # "pressure" or "depth", if that coordinate places the rows
    other_field: str | None = None  # what the user named for the other component of a vector

    @property
    def is_wind(self) -> bool:
        return self.standard_name in WIND

    @property
    def is_sea_temperature(self) -> bool:
        return SEA_TEMPERATURE in alike(self.standard_name)

    @property
    def is_radiance(self) -> bool:
        """Only an observation operator can simulate one from a forecast."""
        is_named_so = any(word in self.standard_name for word in ("brightness_temperature", "radiance"))
        return not self.field and (is_named_so or split_channel(self.name)[1] is not None)

    @property
    def is_expected(self) -> bool:
        """Whether a forecast that lacks it so far may be one that is still arriving."""
        return bool(self.field) or self.is_wind or self.is_sea_temperature


def wanted_of(dataset: xr.Dataset, named: Mapping[str, str]) -> list[Wanted]:
    """The variables of observations or of a thinned dataset. `named` is the setting `forecast_variables`."""
    named = dict(named)
    if "," in named.get("wind", ""):
        named = dict(zip(WIND, named["wind"].split(",", 1), strict=True)) | named
    height = dataset.attrs.get("height_m")
    if height is None and "height" in dataset.variables:
        heights = np.unique(dataset["height"].values[dataset["height"].notnull().values])
        height = np.nan if len(heights) > 1 else next(iter(heights), None)
    # Scatterometer winds in NCEP's files have a nominal pressure beside their true height.
    has_pressure = "pressure" in dataset.variables and height != NEAR_SURFACE
    is_deep = "depth" in dataset.variables and (dataset["depth"].values > NEAR_SURFACE).any()
    quantities = {name: _quantity(name, dataset.variables[name].attrs) for name in value_names(dataset)}
    fields = {quantity: named.get(name) for name, quantity in quantities.items()}
    wanted = []
    for name, quantity in quantities.items():
        vertical = "pressure" if has_pressure else "depth" if is_deep and "surface" not in quantity else None
        units = str(dataset.variables[name].attrs.get("units", ""))
        other_field = fields.get(other_component(quantity) or "")
        wanted.append(Wanted(name, quantity, units, named.get(name), height, vertical, other_field))
    return wanted


def _quantity(name: str, attributes: Mapping) -> str:
    """Its standard name, or else what its own name says. IODA's `airTemperature` says air_temperature."""
    usual = _USUAL_NAMES.get(name.lower()) or usual_standard_name(name)
    stated = str(attributes.get("standard_name") or usual or re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower())
    quantity, axes = with_direction_first(stated)
    return stated if axes == "grid" else quantity  # the axes of the observations' own grid are none of the forecast's
