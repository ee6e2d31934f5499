"""Undoing xarray's unpacking of a variable.

A file states its valid range, fill values and flags in stored numbers. Going back to those gives a decoded Dataset
the result of its file to the bit, though xarray may have unpacked it in single precision.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_RANGES = ("valid_range", "valid_min", "valid_max")


def was_packed(encoding: Mapping[Any, Any]) -> bool:
    is_whole = "dtype" in encoding and np.dtype(encoding["dtype"]).kind in "iu"
    return is_whole or "scale_factor" in encoding or "add_offset" in encoding


def packing_attributes(encoding: Mapping[Any, Any]) -> dict[str, Any]:
    """The attributes that xarray moved into the `encoding` when it applied them."""
    return {"_default_fill": True} | {key: encoding[key] for key in _PACKING if encoding.get(key) is not None}


def without_packed_range(attributes: dict[str, Any]) -> dict[str, Any]:
    """For floats whose `encoding` was lost in a computation: a range in integers was that of the stored numbers."""
    return {
        key: value for key, value in attributes.items() if key not in _RANGES or np.asarray(value).dtype.kind == "f"
    }


def repack(values: np.ndarray, encoding: Mapping[Any, Any]) -> np.ndarray:
    """The stored numbers. They are floats if the values have been changed, and no longer fit the file's integers."""
    scale = _number(encoding.get("scale_factor", 1))
    offset = _number(encoding.get("add_offset", 0))
    steps = np.subtract(np.atleast_1d(values), offset, dtype=np.float64)
    steps /= scale
    declared = np.dtype(encoding.get("dtype", float))
    if declared.kind not in "iu" or not steps.size:
        return steps.reshape(values.shape)
    meant = np.dtype(f"u{declared.itemsize}") if str(encoding.get("_Unsigned")).lower() == "true" else declared
    low = np.fmin.reduce(steps, axis=None, initial=0)
    high = np.fmax.reduce(steps, axis=None, initial=0)
    rounding = 4 * np.finfo(values.dtype).eps * (max(-low, high) + abs(offset / scale))
    # The attributes may be in single precision even where the values are not.
    rounding += np.finfo(np.float32).eps * (max(-low, high) + abs(offset / scale)) * _is_single(encoding)
    whole = np.rint(steps)
    absent = np.isnan(whole)
    fill = next((np.ravel(encoding[key])[0] for key in _PACKING[2:4] if encoding.get(key) is not None), np.nan)
    is_in_range = np.iinfo(meant).min - 0.5 < low and high < np.iinfo(meant).max + 0.5
    if not is_in_range or (np.abs(steps - whole) > rounding).any() or (np.isnan(fill) and absent.any()):
        return steps.reshape(values.shape)
    whole[absent] = 0
    stored = whole.astype(meant).view(declared)
    if absent.any():
        stored[absent] = np.array(fill).astype(declared)
    return stored.reshape(values.shape)


def _number(attribute: Any) -> float:
    """Through its shortest decimal, as the reader will take it when it unpacks."""
    return float(str(np.ravel(attribute)[0]))


def _is_single(encoding: Mapping[Any, Any]) -> bool:
    return any(np.asarray(encoding.get(key, 0)).dtype == np.float32 for key in _PACKING[:2])
