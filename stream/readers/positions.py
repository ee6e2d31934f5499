"""Reading the places at which a thinned field is to be restored."""

import contextlib
import json
from pathlib import Path

import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.files import naming
from stream.readers.granule import open_granule, read
from stream.readers.opening import open_container
from stream.readers.products import choose_profile
from stream.settings.input import InputSettings
from thinning.observations import category_names, value_names


def read_positions(source: str | Path, kept: xr.Dataset, settings: InputSettings) -> xr.Dataset:
    """A file with the variables of `kept` is read as they were; any other as it is, or else as bare positions."""
    positions = _read(source, kept, settings)
    for name in category_names(kept):
        # A category that was stored as the number 123 may be written 00123 here.
        if name in positions.coords and positions[name].dtype.kind == "U" and kept[name].dtype.kind == "i":
            numbers = pd.to_numeric(pd.Series(positions[name].values).replace("", "-1"), errors="coerce")
            positions = positions.assign_coords({name: positions[name].copy(data=numbers.to_numpy())})
    return positions


def _read(source: str | Path, kept: xr.Dataset, settings: InputSettings) -> xr.Dataset:
    given = settings.model_dump(exclude_defaults=True)
    with contextlib.suppress(DataError, UsageError, json.JSONDecodeError):
        alike = read(source, **json.loads(kept.attrs.get("input_settings", "{}")) | given)
        if value_names(alike) == value_names(kept):
            return alike
    with naming(source), open_container(source, settings) as container:
        says_what_to_read = choose_profile(container, settings).variables or settings.variables or settings.wind
        categories = settings.categories or tuple(filter(container.has, category_names(kept)))
    if says_what_to_read:
        return read(source, settings)
    settings = settings.model_copy(update={"categories": categories})
    with contextlib.suppress(DataError):
        return read(source, settings)
    with open_granule(source, settings, values=False) as granule:
        return granule.dataset()
