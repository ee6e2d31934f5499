"""Reading the places at which a thinned field is to be restored."""

import contextlib
import json
from pathlib import Path

import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.formats.files import naming
from stream.readers.containers.opening import open_container
from stream.readers.granule import open_granule
from stream.readers.recipe.products import choose_profile
from stream.settings.input import InputSettings
from thinning.observations import category_names, value_names


def read_positions(source: str | Path, kept: xr.Dataset, settings: InputSettings) -> xr.Dataset:
    """Read the rows at which to restore `kept`. They need no background.

    A file with the variables of `kept` is read as they were; any other as it is, or else as bare positions.
    """
    given = settings.model_dump(exclude_defaults=True)
    with contextlib.suppress(DataError, UsageError, json.JSONDecodeError):
        stored = json.loads(kept.attrs.get("input_settings", "{}"))
        alike = _read(source, InputSettings().replacing(**stored | {"require_background": False} | given))
        if value_names(alike) == value_names(kept):
            return alike
    with naming(source), open_container(source, settings) as container:
        says_what_to_read = choose_profile(container, settings).variables or settings.variables or settings.wind
        categories = settings.categories or tuple(
            name for name in category_names(kept) if name != "pressure" and container.has(name)
        )
    if says_what_to_read:
        return _read(source, settings)
    settings = settings.model_copy(update={"categories": categories})
    with contextlib.suppress(DataError):
        return _read(source, settings)
    return _read(source, settings, values=False)


def _read(source: str | Path, settings: InputSettings, *, values: bool = True) -> xr.Dataset:
    """Without a forecast, and so without the rules on departures."""
    with open_granule(source, settings, values=values) as granule:
        return granule.dataset()
