"""Variables from arrays that have a richer type than netCDF's numbers: times, durations, truths and strings."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stream.readers.containers.container import IS_DATETIME, Variable

_NAT = np.iinfo(np.int64).min


def typed_variable(
    name: str, sizes: dict[str, int], attributes: dict[str, Any], dtype: np.dtype, load: Callable[[Any], np.ndarray]
) -> Variable:
    """Describe an array of type `dtype` as netCDF would hold it. `load` gives a part of the array."""
    if dtype.kind == "M":
        unit = "ns" if np.datetime_data(dtype)[0] == "ns" else "us"
        about = {"units": f"{unit} since 1970-01-01", "_FillValue": _NAT, IS_DATETIME: True}
        about |= {key: attributes[key] for key in ("standard_name", "long_name") if key in attributes}
        return Variable(name, sizes, about, lambda index: load(index).astype(f"M8[{unit}]", copy=False).view(np.int64))
    if dtype.kind == "m":
        about = {key: attributes[key] for key in ("standard_name", "long_name") if key in attributes}
        return Variable(name, sizes, about | {"units": "s"}, lambda index: load(index) / np.timedelta64(1, "s"))
    if dtype.kind in "OSTU":
        return Variable(name, sizes, attributes, lambda index: _as_words(load(index)), is_text=True)
    if dtype.kind == "b" or dtype.char == "e":
        wider = np.int8 if dtype.kind == "b" else np.float32
        return Variable(name, sizes, attributes, lambda index: load(index).astype(wider))
    return Variable(name, sizes, attributes, load)


def _as_words(values: np.ndarray) -> np.ndarray:
    """Any objects as text, which is empty where one is missing."""
    codes, distinct = pd.factorize(np.ravel(values).astype(object))
    return spell(distinct)[codes].reshape(np.shape(values))


def spell(distinct: Any) -> np.ndarray:
    """The values that `pandas.factorize` found, as text, and then the empty word that its code -1 picks."""
    words = (each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in distinct.tolist())
    return np.array([*(word.strip() for word in words), ""], object)


def join_characters(characters: np.ndarray, fill: bytes | None = None, encoding: str = "utf-8") -> np.ndarray:
    """Make words along the last axis. One ends at its first null, and may be padded with spaces or with `fill`."""
    if not characters.size:
        return np.full(characters.shape[:-1], "", object)
    ended = np.logical_or.accumulate(characters == b"", axis=-1)
    joined = np.where(ended, b"", characters).view(f"S{characters.shape[-1]}")[..., 0]
    unpadded = np.strings.rstrip(joined, b" " + fill if isinstance(fill, bytes) else b" ")
    return np.strings.decode(unpadded, encoding, "replace").astype(object)
