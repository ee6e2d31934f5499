"""What a dataset of observations looks like.

An `xarray.Dataset` on the dimension `obs`. Its data variables are fitted; its coordinates ride along.

Coordinates
    `lat`, `lon` in degrees, and optionally `time` (datetime64; without it the data are one snapshot), `source_index`,
    `pressure` (Pa), `depth` or `height` (m), `priority` (larger is better), category columns and any others.
Companions
    `<name>_error`, `<name>_background` and `<name>_truth` belong to the variable `<name>` and are not fitted. The
    background is a forecast of the observed value, and the observed value less the background is its departure.
    `<name>_members`, on (`obs`, `member`), are an ensemble's backgrounds. `thinning.companions` has the whole table.
Attributes
    `categories` names the coordinates, separated by spaces, whose different values never share a fit.
    `instrument_categories` names those among them that tell instruments apart, which still share one spacing.
    `channel_variables` names variables that may be missing at a row; the row stays while any of them has a value.
    `grid_step_km`, `spike_screen` (0 turns it off), `outliers` ("below" or "above"), `forecast_grid_km` and
    `default_values` ("raw") are the product's advice, which
    settings override. `as_measured_because` says why the observations are not one smooth field, if they are not.
    `background_source` says where the backgrounds come from. `rejected_<reason>` count the rows that were left out.
    All attributes are carried into the thinned dataset.

The commands pool the pixels of a large image as they read it. A row is then one pixel of a pool, the coordinate
`_pool_size` says how many it stands for, and `_pool_offset_<name>` is their mean less its own value. A pixel that
a screen has rejected is a pool of one, and `_pool_rejected` counts from 1 which of the `SCREENS` that was.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from thinning.companions import COMPANIONS

DIMENSION = "obs"
PLACE_COLUMNS = ("lat", "lon", "time", "source_index", "pressure", "priority")
WIND = ("eastward_wind", "northward_wind")
PASCALS_IN = {"pa": 1, "hpa": 100, "mb": 100, "mbar": 100, "millibar": 100, "millibars": 100, "kpa": 1000}
LARGEST_VALUE = 1e30  # anything beyond is a fill value that was never decoded
REJECTED = "rejected_"
DECIDING = "deciding_"  # begins the name of a coordinate that holds a channel which is chosen on but not written
POOL = "_pool_"  # begins the names of the coordinates of pooled rows
POOL_SIZE, POOL_OFFSET, POOL_REJECTED = f"{POOL}size", f"{POOL}offset_", f"{POOL}rejected"
POOL_REACH = 0.75  # in widths: how far a pixel may lie from the one that stands for it. The gap loses as much.
POOL_WIDTH = "pool_width_km"  # an attribute of pooled rows, and of what is kept of them
SCENES = "scenes_chosen"  # an attribute of thinned radiances, which have no fitted field: how they were chosen
MODEL_GRID = "resolved_for_grid_km"  # in a thinned dataset: the grid step that the values are for, or 0
# The reasons for which a thinning rejects a row, each with the variable that lists such rows, if there were any.
SCREENS = {reason: f"model_{reason}_source_index" for reason in ("spike", "outlier", "departure")}
_SUFFIXES = tuple(companion.suffix for companion in COMPANIONS if not companion.per_member)
_DIRECTION_NAME = re.compile(
    r"(?i:(^|[^a-z])((w|wind)?dir(ection)?|m?wd|heading|bearing)($|[^a-z]))|[a-z]Dir(ection)?($|[^a-z])"
)


def value_names(dataset: xr.Dataset) -> list[str]:
    """The variables that carry the field, in observations and in thinned datasets alike."""
    coordinates = set(dataset.coords)
    columns = [name for name, variable in dataset.variables.items() if variable.dims == (DIMENSION,)]
    names = dict.fromkeys([str(name) for name in columns if name not in coordinates])
    others = {*PLACE_COLUMNS, *category_names(dataset)}
    others.update([name for name in names if name.endswith(_SUFFIXES) and name.rpartition("_")[0] in names])
    if "thinning_settings" in dataset.attrs:
        others.add("count")
    return [name for name in names if name not in others]


def without_deciding(dataset: xr.Dataset) -> xr.Dataset:
    """Without the channels that are there only to choose on."""
    names = [name for name in dataset.coords if str(name).startswith(DECIDING)]
    return dataset.drop_vars(names) if names else dataset


def pool_sizes(dataset: xr.Dataset) -> np.ndarray | None:
    """How many observations each row stands for; None if the rows are not pooled."""
    return dataset.variables[POOL_SIZE].values if POOL_SIZE in dataset.variables else None


def observation_count(dataset: xr.Dataset) -> int:
    """How many observations the rows stand for."""
    return dataset.sizes[DIMENSION] if (sizes := pool_sizes(dataset)) is None else int(sizes.sum())


def has_column(dataset: xr.Dataset, name: str) -> bool:
    """Whether there is a variable of this name with a value for each row."""
    return name in dataset.variables and dataset.variables[name].dims == (DIMENSION,)


def listed_in(dataset: xr.Dataset, attribute: str) -> list[str]:
    """The names that an attribute lists."""
    names = dataset.attrs.get(attribute, "")
    return names.split() if isinstance(names, str) else list(names)


def category_names(dataset: xr.Dataset) -> list[str]:
    """The columns whose different values never share a fit."""
    return listed_in(dataset, "categories")


def instrument_names(dataset: xr.Dataset) -> list[str]:
    """The categories that tell instruments apart."""
    return [name for name in listed_in(dataset, "instrument_categories") if name in category_names(dataset)]


def level_names(dataset: xr.Dataset) -> list[str]:
    """The vertical coordinates other than pressure: `depth`, `height`, and any that CF's attributes mark as one."""
    return [
        str(name)
        for name, column in dataset.coords.variables.items()
        if name in ("depth", "height") or column.attrs.get("axis") == "Z" or "positive" in column.attrs
        if name != "pressure" and column.dims == (DIMENSION,) and column.dtype.kind in "fiu"
    ]


def is_direction(name: str, attributes: Mapping[Any, Any]) -> bool:
    """Whether a variable holds compass directions, by its name or its attributes."""
    units, standard_name, long_name = (str(attributes.get(key, "")) for key in ("units", "standard_name", "long_name"))
    units = units.lower()
    if re.search(r"_direction($|[_ ])", standard_name) or re.search(r"deg.*true", units):
        return True
    if units.startswith(("deg", "rad", "°")):
        return any(map(_DIRECTION_NAME.search, (name, long_name)))
    return units in ("", "1", "none") and bool(_DIRECTION_NAME.search(name))


def rejections(dataset: xr.Dataset) -> dict[str, int]:
    """How many rows were left out, by reason."""
    return {key.removeprefix(REJECTED): int(rows) for key, rows in dataset.attrs.items() if key.startswith(REJECTED)}
