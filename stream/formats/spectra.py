"""How a CF file holds a whole spectrum: on a dimension of channels, since thousands of variables make netCDF crawl.

The columns `NAME_ch1_raw`, `NAME_ch2_raw` and so on are stored as `NAME_raw(obs, channel)`, and a global attribute
lists such spectra. An attribute that differs among the channels is stored as a variable, `NAME_raw_ATTRIBUTE(channel)`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from thinning.companions import companion_names
from thinning.observations import DIMENSION

MOST_APART = 1000  # channels that are still stored as a variable each
CHANNEL = "channel"
SPECTRA = "tsvr_spectra"  # the global attribute
_OWNER = "tsvr_attribute_of"
_NUMBER = "_ch{channel}"  # stands for the channel in the name of a column
_COLUMN = re.compile(r"(\S+)_ch(0|[1-9]\d{0,8})(_[a-z]+)?")


class Channel(NamedTuple):
    """Where a column is stored, and its attributes."""

    spectrum: str
    place: int
    attributes: dict[str, Any]


def as_spectra(dataset: xr.Dataset) -> xr.Dataset:
    """The dataset as it is stored. One with few channels is stored as it is."""
    families: dict[str, dict[int, str]] = defaultdict(dict)
    columns = dict(dataset.variables)
    for name, column in columns.items():
        if (parts := _COLUMN.fullmatch(str(name))) and column.dims == (DIMENSION,) and column.dtype.kind in "fiu":
            families[parts[1] + _NUMBER + (parts[3] or "")][int(parts[2])] = str(name)
    numbers = sorted(max(families.values(), key=len, default=()))
    if len(numbers) <= MOST_APART:
        return dataset
    whole = {pattern: names for pattern, names in families.items() if sorted(names) == numbers}
    companions = {each for pattern in whole for each in companion_names(pattern)}  # described by their variable
    stored = {CHANNEL: xr.Variable(CHANNEL, np.array(numbers, np.int32), {"long_name": "channel number"})}
    for pattern, names in whole.items():
        spectrum, channels = pattern.replace(_NUMBER, ""), [columns.pop(names[number]) for number in numbers]
        shared, own = ({}, {}) if pattern in companions else _sorted_out([each.attrs for each in channels])
        stored[spectrum] = xr.Variable((DIMENSION, CHANNEL), np.array([each.data for each in channels]).T, shared)
        stored |= {f"{spectrum}_{key}": xr.Variable(CHANNEL, values, {_OWNER: spectrum}) for key, values in own.items()}
    if stored.keys() & {*columns, *dataset.sizes}:
        return dataset
    spectra = xr.Dataset(columns | stored, attrs=dataset.attrs | {SPECTRA: " ".join(whole)})
    return spectra.set_coords(columns.keys() & set(dataset.coords))


def _sorted_out(attributes: list[dict[str, Any]]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The attributes that all the channels share, and each channel's value of the others, or else NaN or no text."""
    shared, own = {}, {}
    for key in dict.fromkeys(key for each in attributes for key in each):
        values = [each.get(key) for each in attributes]
        if len(set(map(str, values))) == 1:
            shared[key] = values[0]
        elif all(isinstance(value, int | float | np.number | None) for value in values):
            own[key] = np.array([np.nan if value is None else value for value in values])
        else:
            own[key] = np.array(["" if value is None else str(value) for value in values])
    return shared, own


def stored_channels(
    listed: object, variables: Mapping[Any, tuple[Iterable[Any], Mapping[str, Any]]], load: Callable[[str], np.ndarray]
) -> dict[str, Channel]:
    """The columns of the spectra that are `listed`. `variables` has the dimensions and attributes of a file's own."""
    along = {name: about for name, (dimensions, about) in variables.items() if tuple(dimensions) == (CHANNEL,)}
    columns = {}
    for pattern in str(listed).split():
        if (spectrum := pattern.replace(_NUMBER, "")) not in variables:
            continue  # a user has dropped it
        dimensions, shared = variables[spectrum]
        if tuple(dimensions) != (DIMENSION, CHANNEL) or CHANNEL not in along:
            raise DataError(
                f"its spectrum {spectrum} must lie on {DIMENSION} and {CHANNEL}, with the channels' numbers"
            )
        keys = {name: name.removeprefix(f"{spectrum}_") for name in along if along[name].get(_OWNER) == spectrum}
        own = {key: load(name).tolist() for name, key in keys.items()}
        for place, number in enumerate(load(CHANNEL).tolist()):
            name = pattern.replace(_NUMBER, f"_ch{number}")
            about = {key: value for key, value in shared.items() if key != "ancillary_variables"}
            if about.get("long_name") == spectrum.replace("_", " "):
                about["long_name"] = name.replace("_", " ")
            about |= {key: value for key, values in own.items() if (value := values[place]) == value != ""}
            columns[name] = Channel(spectrum, place, about)
    return columns
