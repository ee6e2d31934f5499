"""What satpy keeps in attributes, restated as CF coordinates and attributes. satpy itself is not imported."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError

# satpy has applied these to calibrated values, but some of its readers leave them in place.
_SPENT = ("scale_factor", "add_offset", "valid_range", "valid_min", "valid_max")
_UNITS = {"longitude": "degrees_east", "latitude": "degrees_north"}
_SAME_PIXEL = 0.01  # pixels


def with_area_as_coordinates(dataset: xr.Dataset) -> xr.Dataset:
    """Give a dataset of satpy's the positions of its `area` and, if it has no times, its `start_time`."""
    located = {
        name: array for name, array in dataset.data_vars.items() if hasattr(array.attrs.get("area"), "get_lonlats")
    }
    if not located:
        return dataset
    first, *others = located.values()
    if any(
        other.attrs["area"] is not first.attrs["area"] and other.attrs["area"] != first.attrs["area"]
        for other in others
    ):
        raise DataError("its variables have different areas; read them one at a time, or resample the scene")
    dataset = dataset.copy()
    for name, array in located.items():
        dropped = ("grid_mapping", "coordinates", *(_SPENT if array.dtype.kind == "f" else ()))
        dataset.variables[name].attrs = {key: value for key, value in array.attrs.items() if key not in dropped}
        dataset.variables[name].encoding = {}
    dataset.attrs = dataset.attrs | _instrument(first.attrs)
    if not any(str(name).lower() in ("lat", "latitude") for name in dataset.variables):
        dataset = dataset.assign_coords(_positions(first))
    if first.attrs.get("start_time") and not any(each.dtype.kind == "M" for each in dataset.variables.values()):
        dataset = dataset.assign_coords(start_time=pd.to_datetime(first.attrs["start_time"], utc=True).to_datetime64())
    return dataset


def _instrument(attributes: dict[Any, Any]) -> dict[str, str]:
    sensor = attributes.get("sensor")
    stated = {
        "platform": attributes.get("platform_name"),
        "sensor": " ".join(sorted(sensor)) if isinstance(sensor, set) else sensor,
    }
    return {key: value for key, value in stated.items() if isinstance(value, str)}


def _positions(array: xr.DataArray) -> dict[str, xr.Variable]:
    """Longitude and latitude, which are not worked out until they are read. Off the Earth's disk they are infinite."""
    area = array.attrs["area"]
    dimensions = ("y", "x") if {"y", "x"} <= set(array.dims) else array.dims[-len(area.shape) :]
    angles = zip(_UNITS.items(), area.get_lonlats(chunks=2048), strict=True)
    places = xr.Dataset(
        {
            name: (dimensions, each.data if isinstance(each, xr.DataArray) else each, {"units": units})
            for (name, units), each in angles
        }
    )
    # Slicing an array leaves its area whole, but its x and y say which pixels are left.
    for name in ("y", "x"):
        if name in dimensions and name in array.coords and hasattr(area, f"projection_{name}_coords"):
            tolerance = _SAME_PIXEL * abs(getattr(area, f"pixel_size_{name}"))
            centres = pd.Index(getattr(area, f"projection_{name}_coords"))
            pixels = centres.get_indexer(array[name].values, method="nearest", tolerance=tolerance)
            if (pixels >= 0).all() and pd.Index(pixels).is_unique and not np.array_equal(pixels, range(len(centres))):
                places = places.isel({name: pixels})
    if (shape := tuple(array.sizes[name] for name in dimensions)) != places["latitude"].shape:
        raise DataError(f"has the shape {shape}, and its area {area.shape}; slice the Scene, which slices both")
    return {name: places.variables[name] for name in _UNITS}
