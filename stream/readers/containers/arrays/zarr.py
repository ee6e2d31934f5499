"""Zarr stores, in format 2 or 3."""

import base64
import contextlib
import functools
import math
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.formats.stores import DIMENSIONS, STORE_MARKS, lost_chunk
from stream.readers.containers.arrays.catalogue import CataloguedContainer, dimension_sizes
from stream.readers.containers.container import UnpackedSize, Variable
from stream.readers.containers.typed import typed_variable

with importing_extra("zarr"):
    import zarr

_BLOSC_SIZE = slice(12, 16)  # where a Blosc chunk states its own size


class ZarrContainer(CataloguedContainer):
    kind = "zarr"

    def __init__(self, folder: Path, max_unpacked_mb: int) -> None:
        self._folder = folder
        self._has_fill_setting = False
        self._unpacked = UnpackedSize(max_unpacked_mb)
        if not any((folder / mark).is_file() for mark in STORE_MARKS):
            raise DataError("cut short: the Zarr store has no zarr.json or .zgroup")
        with _reporting("the description of the store"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about stray files, and extensions of the format
            root = zarr.open(zarr.storage.LocalStore(folder, read_only=True), mode="r")
            if not isinstance(root, zarr.Group):
                raise DataError("is one Zarr array, without positions; name the store that holds it")
            members = sorted(root.members(max_depth=None), key=lambda member: member[0])
        self.attributes = {key: _attribute(value) for key, value in root.attrs.items()}
        arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}
        super().__init__({name: functools.partial(self._describe, name, array) for name, array in arrays.items()})

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        self._has_fill_setting = bool({0, "none"} & set(fills))

    def _describe(self, name: str, array: zarr.Array) -> Variable:
        stated: dict[str, Any] = dict(array.attrs)
        dimensions = getattr(array.metadata, "dimension_names", None) or stated.get(DIMENSIONS)
        with _reporting(f"the description of {name}"):
            sizes = dimension_sizes(dimensions or [None] * array.ndim, array.shape)
            attributes = {key: _attribute(value) for key, value in stated.items()} | _fills(array, stated)
        return typed_variable(name, sizes, attributes, array.dtype, functools.partial(self._load, name, array))

    def _load(self, name: str, array: zarr.Array, index: tuple[int | slice, ...]) -> np.ndarray:
        if any(getattr(codec, "codec_id", "") == "pickle" for codec in (*array.filters, *array.compressors)):
            raise DataError(f"{name} is pickled, and unpickling could run any code")
        levels = math.prod(size for each, size in zip(index, array.shape, strict=False) if not isinstance(each, slice))
        # A chunk is unpacked whole, however little of it is wanted.
        self._unpacked.add(max(array.size // levels, math.prod(array.chunks)) * array.dtype.itemsize)
        if not (self._folder / name).is_dir():
            raise DataError(f"cut short: the Zarr store lists {name}, but has no such folder")
        if array.compressors and "Blosc" in type(array.compressors[-1]).__name__ and not array.shards:
            _refuse_short_blosc_chunks(self._folder, name)
        with _reporting(name):
            if not self._has_fill_setting and (chunk := lost_chunk(self._folder / name, array, index)):
                raise DataError(
                    f"cut short: the chunk {name}/{chunk} is not there, and would read as zeros; if it was left out on "
                    "purpose, give --fill 0 where that means missing, or --fill none"
                )
            return np.asarray(array[(*index, ...)])


@contextlib.contextmanager
def _reporting(what: str) -> Iterator[None]:
    """Each codec has errors of its own for bad bytes, so whatever is not the system's is put down to the store."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise DataError(f"cut short or damaged: {what} cannot be read ({' '.join(str(error).split())[:120]})") from None


def _attribute(value: Any) -> Any:
    """Undo what JSON does: it makes lists of arrays, and 0.009999999776482582 of 0.01 in single precision."""
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(f"{value:.6g}")) == value:
        return np.float32(value)
    is_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    return np.array(value) if is_numbers else value


def _fills(array: zarr.Array, stated: dict[str, Any]) -> dict[str, Any]:
    """The attributes that say what is missing, in the array's own type, which JSON does not keep.

    The `fill_value` stands for chunks that were never written. Zarr's default of 0 is no mark, but xarray keeps
    `_FillValue` there in format 2.
    """
    if array.dtype.kind not in "fiu":
        return {}
    fills: dict[str, Any] = {"_default_fill": True}
    if array.fill_value is not None and (array.fill_value != 0 or DIMENSIONS in stated):
        fills["fill_value"] = array.fill_value
    if isinstance(fill := stated.get("_FillValue"), str):  # xarray's spelling of a float in format 3
        fills["_FillValue"] = np.frombuffer(base64.b64decode(fill), "<f8")[0]
    elif fill is None and "fill_value" in fills and not np.isnan(fills["fill_value"]):
        fills["_FillValue"] = fills["fill_value"]
    return fills


def _refuse_short_blosc_chunks(folder: Path, name: str) -> None:
    """Blosc reads on past the end of a chunk that is cut short, and may make values of what it finds there."""
    for chunk in (folder / name).rglob("[0-9]*"):
        if chunk.is_file():
            with chunk.open("rb") as file:
                header = file.read(_BLOSC_SIZE.stop)
            if chunk.stat().st_size < max(_BLOSC_SIZE.stop, int.from_bytes(header[_BLOSC_SIZE], "little")):
                raise DataError(f"cut short: the chunk {chunk.relative_to(folder)} is incomplete")
