"""Undoing xarray's unpacking of a variable.

A file states its valid range, fill values and flags in stored numbers. Going back to those gives a decoded Dataset
the result of its file to the bit, though xarray may have unpacked it in single precision.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_RANGES = ("valid_range", "valid_min", "valid_max")
_BLOCK = 1 << 15  # values that are worked on at once, so that they stay in the processor's cache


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
    """The stored numbers. They are floats if the values have been changed, and no longer fit the file's integers."""
    scale = _number(encoding.get("scale_factor", 1))
    offset = _number(encoding.get("add_offset", 0))
    if _was_whole(encoding) and (stored := _as_integers(values.reshape(-1), scale, offset, encoding)) is not None:
        return stored.reshape(values.shape)
    return np.asarray(np.subtract(values, offset, dtype=np.float64) / scale)


def _as_integers(values: np.ndarray, scale: float, offset: float, encoding: Mapping[Any, Any]) -> np.ndarray | None:
    """None if a value is out of the integers' range, or further from one than the unpacking's rounding explains."""
    declared = np.dtype(encoding["dtype"])
    meant = np.dtype(f"u{declared.itemsize}") if str(encoding.get("_Unsigned")).lower() == "true" else declared
    limits = np.iinfo(meant)
    fill = _stored_fill(encoding, declared, meant)
    precision = np.finfo(np.float32 if _is_single(encoding) else values.dtype).eps
    stored = np.empty(len(values), meant)
    scratch = np.empty((2, _BLOCK))
    for start in range(0, len(values), _BLOCK):
        block = values[start : start + _BLOCK]
        steps, whole = scratch[:, : len(block)]
        shifted = np.subtract(block, offset, out=steps, dtype=float) if offset else block
        np.multiply(shifted, 1 / scale, out=steps, dtype=float)
        np.rint(steps, out=whole)
        low = np.fmin.reduce(whole, initial=0)
        high = np.fmax.reduce(whole, initial=0)
        if low < limits.min or high > limits.max:
            return None
        steps -= whole
        rounding = 4 * precision * (max(-low, high) + abs(offset / scale))
        if np.fmax.reduce(np.abs(steps, out=steps), initial=0) > rounding:
            return None
        if fill is None:
            if np.isnan(whole).any():
                return None
        elif fill <= low:  # then this replaces just the NaNs, much faster than a mask does
            np.fmax(whole, fill, out=whole)
        elif fill >= high:
            np.fmin(whole, fill, out=whole)
        else:
            np.copyto(whole, fill, where=np.isnan(whole))
        stored[start : start + _BLOCK] = whole
    return stored.view(declared)


def _stored_fill(encoding: Mapping[Any, Any], declared: np.dtype, meant: np.dtype) -> float | None:
    """The integer that stood where xarray has put NaN, if there was one."""
    fills = [np.ravel(encoding[key])[0] for key in ("_FillValue", "missing_value") if encoding.get(key) is not None]
    return float(np.array(fills[0]).astype(declared).view(meant)) if fills and not np.isnan(fills[0]) else None


def _was_whole(encoding: Mapping[Any, Any]) -> bool:
    """Integers of eight bytes do not count, since floats have not kept all their digits."""
    stored = np.dtype(encoding.get("dtype", float))
    return stored.kind in "iu" and stored.itemsize < 8


def _number(attribute: Any) -> float:
    """Through its shortest decimal, as the reader will take it when it unpacks."""
    return float(str(np.ravel(attribute)[0]))


def _is_single(encoding: Mapping[Any, Any]) -> bool:
    return any(np.asarray(encoding.get(key, 0)).dtype == np.float32 for key in _PACKING[:2])
