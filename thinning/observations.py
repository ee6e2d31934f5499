"""What a dataset of observations looks like.

An `xarray.Dataset` on the dimension `obs`. Its data variables are fitted; its coordinates ride along.

Coordinates
    `lat`, `lon` in degrees, and optionally `time` (datetime64; without it the data are one snapshot), `source_index`,
    `pressure` (Pa), `priority` (larger is better), category columns and any others.
Companions
    `<name>_error`, `<name>_background` and `<name>_truth` belong to the variable `<name>` and are not fitted.
Attributes
    `grid_step_km`, `categories` (names of coordinates, space-separated), `spike_screen` (0 turns it off) and
    `default_values` ("raw") are the product's advice, which settings override. `rejected_<reason>` count the rows
    that were left out. All attributes are carried into the thinned dataset.
"""

import xarray as xr

DIMENSION = "obs"
PLACE_COLUMNS = ("lat", "lon", "time", "source_index", "pressure", "priority")
WIND = ("eastward_wind", "northward_wind")
COMPANIONS = ("_error", "_background", "_truth", "_raw", "_misfit")
PASCALS_IN = {"pa": 1, "hpa": 100, "mb": 100, "mbar": 100, "millibar": 100, "millibars": 100, "kpa": 1000}
REJECTED = "rejected_"
SPIKES = "model_spike_source_index"  # in a thinned dataset that had any


def value_names(dataset: xr.Dataset) -> list[str]:
    """The variables that carry the field, in observations and in thinned datasets alike."""
    names = [str(name) for name in dataset.data_vars if dataset.variables[name].dims == (DIMENSION,)]
    others = {*PLACE_COLUMNS, *category_names(dataset), *(name + suffix for name in names for suffix in COMPANIONS)}
    if "thinning_settings" in dataset.attrs:
        others.add("count")
    return [name for name in names if name not in others]


def category_names(dataset: xr.Dataset) -> list[str]:
    """The columns whose different values never share a fit."""
    return str(dataset.attrs.get("categories", "")).split()


def rejections(dataset: xr.Dataset) -> dict[str, int]:
    """How many rows were left out, by reason."""
    return {key.removeprefix(REJECTED): int(rows) for key, rows in dataset.attrs.items() if key.startswith(REJECTED)}
