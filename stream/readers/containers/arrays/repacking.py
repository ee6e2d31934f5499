"""Undoing xarray's unpacking of a variable.

A file states its valid range, fill values and flags in stored numbers. Going back to those gives a decoded Dataset
the result of its file to the bit, though xarray may have unpacked it in single precision.
"""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_RANGES = ("valid_range", "valid_min", "valid_max")


def was_packed(encoding: Mapping[Any, Any]) -> bool:
    return _was_whole(encoding) or "scale_factor" in encoding or "add_offset" in encoding


def packing_attributes(encoding: Mapping[Any, Any]) -> dict[str, Any]:
    """The attributes that xarray moved into the `encoding` when it applied them."""
    return {"_default_fill": True} | {key: encoding[key] for key in _PACKING if encoding.get(key) is not None}


def without_packed_range(attributes: dict[str, Any]) -> dict[str, Any]:
    """For floats whose `encoding` was lost in a computation: a range in integers was that of the stored numbers."""
    return {
        key: value for key, value in attributes.items() if key not in _RANGES or np.asarray(value).dtype.kind == "f"
    }


def repack(values: np.ndarray, encoding: Mapping[Any, Any]) -> np.ndarray:
    """The stored numbers: the integers that xarray unpacks to these values. For changed values, they are floats."""
    about = packing_attributes(encoding)
    steps = np.array(values, float)
    steps -= _number(about.get("add_offset", 0))
    steps /= _number(about.get("scale_factor", 1))
    if not _was_whole(encoding):
        return steps
    fill = np.ravel(about.get("_FillValue", about.get("missing_value", 0)))[0]
    with warnings.catch_warnings(action="ignore"):  # about numbers that do not fit, and two kinds of fill value
        stored = np.array(np.rint(steps).astype(np.int64), encoding["dtype"])
        stored[np.isnan(values)] = fill
        unpacked = xr.decode_cf(xr.Dataset({"x": ("all", stored.ravel(), about)}))["x"].values
    return stored if np.array_equal(unpacked, values.ravel(), equal_nan=True) else steps


def _was_whole(encoding: Mapping[Any, Any]) -> bool:
    """Integers of eight bytes do not count, since floats have not kept all their digits."""
    stored = np.dtype(encoding.get("dtype", float))
    return stored.kind in "iu" and stored.itemsize < 8


def _number(attribute: Any) -> float:
    """Through its shortest decimal, as the reader will take it when it unpacks."""
    return float(str(np.ravel(attribute)[0]))
