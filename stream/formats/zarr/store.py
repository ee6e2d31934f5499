"""A Zarr store, in format 2 or 3, whose every read is checked."""

import base64
import contextlib
import itertools
import math
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from xarray.core import indexing  # as xarray's guide to backends has it

from kernelcore.errors import DataError
from stream.formats.extras import importing_extra
from stream.formats.files import TOO_LARGE
from stream.formats.marks import is_code
from stream.formats.secret_urls import without_secrets
from stream.formats.stores import STORE_MARKS
from stream.formats.urls import fsspec_arguments, is_url
from stream.formats.zarr.chunks import CheckedChunks

with importing_extra("zarr"):
    import zarr

Index = tuple[int | slice, ...]
_DIMENSIONS = "_ARRAY_DIMENSIONS"  # where xarray names them in format 2
_MISSING = ("_FillValue", "missing_value")
_LEAST_CHUNK_BYTES = 1 << 15  # a chunk counts as at least this against the limit, since each takes time to fetch
_FEWEST_JUDGED = 100  # values in a chunk; fewer may well be all zeros, as the first of a row of times is
_NEVER_CONSTANT = re.compile(r"(?i)degrees?_?(north|east)|(temperature|wind|speed|direction|pressure)$")
_FLAGS = re.compile(r"(?i)flag|qual|(?<![a-z])(qc|qa|dqf)(?![a-z])")  # in an array's name
_USUAL_SHARE = 0.01  # a value that fills this much of the chunks that are there may fill a whole one


class LostChunkError(DataError):
    """A chunk is absent, and it does not seem to have been left out on purpose."""


class ZarrStore:
    """The arrays of a store at a path or URL. No read may unpack more than `max_mb`."""

    def __init__(self, location: str | Path, max_mb: int) -> None:
        self._folder = None if is_url(location) else Path(location)
        self._max_mb = max_mb
        if self._folder and not any((self._folder / mark).is_file() for mark in STORE_MARKS):
            raise DataError("cut short: the Zarr store has no zarr.json or .zgroup")
        with _reporting("the description of the store"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # about stray files, and extensions of the format
            address, options = fsspec_arguments(str(location))
            root = zarr.open(self._folder or address, mode="r", storage_options=options or None)
            if not isinstance(root, zarr.Group):
                raise DataError("is one Zarr array, without positions; name the store that holds it")
            members = sorted(root.members(max_depth=None), key=lambda member: member[0])
        self.attributes = {key: _attribute(value) for key, value in root.attrs.items()}
        self.arrays = {name: node for name, node in members if isinstance(node, zarr.Array)}

    def describe(self, name: str) -> tuple[list[str | None], dict[str, Any]]:
        """The names of an array's dimensions, where it has any, and its attributes as netCDF would hold them."""
        array = self.arrays[name]
        stated: dict[str, Any] = dict(array.attrs)
        with _reporting(f"the description of {name}"):
            dimensions = getattr(array.metadata, "dimension_names", None) or stated.pop(_DIMENSIONS, None)
            attributes = {key: _attribute(value) for key, value in stated.items()} | _fill_attribute(array)
            return [each for each, _ in zip(dimensions or [None] * array.ndim, array.shape, strict=True)], attributes

    def unpacked_size(self, name: str, index: Index) -> int:
        """The bytes that a read counts as. A chunk is unpacked whole, however little of it is wanted."""
        array = self.arrays[name]
        with _reporting(f"the description of {name}"):
            spans = zip(_ranges(array, index), array.chunks, strict=True)
            chunks = math.prod(span[-1] // step - span[0] // step + 1 if span else 0 for span, step in spans)
        return chunks * max(math.prod(array.chunks) * array.dtype.itemsize, _LEAST_CHUNK_BYTES)

    def read(self, name: str, index: Index, *, trust_absent: bool = False) -> np.ndarray:
        """Part of an array, as stored. With `trust_absent`, no chunk that is absent is taken for lost."""
        array = self.arrays[name]
        if self.unpacked_size(name, index) > self._max_mb << 20:
            raise DataError(TOO_LARGE.format(self._max_mb))
        if self._folder and not (self._folder / name).is_dir():
            raise DataError(f"cut short: the Zarr store lists {name}, but has no such folder")
        with _reporting(name):
            chunks = CheckedChunks(array)
            metadata: Any = array.metadata
            checked = zarr.Array(zarr.AsyncArray(metadata, zarr.storage.StorePath(chunks, array.path)))
            values = np.asarray(checked[(*index, ...)])
        if chunks.absent and not trust_absent and _are_lost(chunks.absent, array, index, values):
            raise LostChunkError(
                f"cut short: the chunk {min(chunks.absent)} is not there, and would read as {array.fill_value or 0:g}"
            )
        return values

    def as_dataset(self) -> xr.Dataset:
        """The arrays at the top of the store that name their dimensions, not yet read or decoded."""
        variables = {}
        for name in self.arrays:
            dimensions, attributes = self.describe(name)
            if "/" not in name and all(dimensions):
                encoding = {"preferred_chunks": dict(zip(dimensions, self.arrays[name].chunks, strict=True))}
                lazy = indexing.LazilyIndexedArray(_LazyArray(self, name))
                variables[name] = xr.Variable(dimensions, lazy, attributes, encoding)
        return xr.Dataset(variables, attrs=self.attributes)


class _LazyArray(xr.backends.BackendArray):
    def __init__(self, store: ZarrStore, name: str) -> None:
        self._store, self._name = store, name
        self.shape, self.dtype = store.arrays[name].shape, store.arrays[name].dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, lambda index: self._store.read(self._name, index)
        )


@contextlib.contextmanager
def _reporting(what: str) -> Iterator[None]:
    """Each codec has errors of its own for bad bytes, so whatever is not the system's is put down to the store."""
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, ConnectionError | TimeoutError) or getattr(error, "errno", None):
            raise
        reason = " ".join(without_secrets(str(error)).split())[:120]
        raise DataError(f"cut short or damaged: {what} cannot be read ({reason})") from None


def _ranges(array: zarr.Array, index: Index) -> list[range]:
    """The places that an index takes along each dimension."""
    whole = (*index, *[slice(None)] * array.ndim)
    parts = (each if isinstance(each, slice) else slice(each, each + 1 or None) for each in whole)
    return [range(size)[part] for size, part in zip(array.shape, parts, strict=False)]


def _attribute(value: Any) -> Any:
    """Undo what JSON does: it makes lists of arrays, and 0.009999999776482582 of 0.01 in single precision."""
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(f"{value:.6g}")) == value:
        return np.float32(value)
    is_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    return np.array(value) if is_numbers else value


def _fill_attribute(array: zarr.Array) -> dict[str, Any]:
    """`_FillValue`, where the attributes do not plainly hold it.

    An array's own `fill_value` is what an unwritten chunk reads as. It means missing only in format 2, and there
    Zarr's default of 0 does so only if xarray wrote the array.
    """
    stated = array.attrs.get("_FillValue")
    if array.dtype.kind not in "fiu":
        return {}
    if isinstance(stated, str):  # xarray's spelling of a float in format 3
        return {"_FillValue": np.frombuffer(base64.b64decode(stated), "<f8")[0]}
    if stated is not None or array.fill_value is None or array.metadata.zarr_format != 2:
        return {}
    return {"_FillValue": array.fill_value} if array.fill_value != 0 or _DIMENSIONS in array.attrs else {}


def _are_lost(absent: set[str], array: zarr.Array, index: Index, values: np.ndarray) -> bool:
    """Whether the chunks that were absent from a read have been lost.

    Zarr writes no chunk that holds only the array's `fill_value`, as one of flags or of rain may, and keeps no list of
    those it wrote. So they count as lost only where that value is rare in the other chunks or, if there are no
    others, in a quantity that is never constant. Lost flags would pass bad rows, so they also count as lost where
    the other chunks have flags raised throughout.
    """
    fill, shape = array.fill_value or 0, array.shards or array.chunks
    attributes: dict[str, Any] = dict(array.attrs) | _fill_attribute(array)
    if array.dtype.kind not in "fiu" or min(math.prod(shape), array.size) < _FEWEST_JUDGED:
        return False
    if np.isnan(fill) or is_code(fill) or any(np.isin(fill, attributes.get(key, [])) for key in _MISSING):
        return False
    is_written = _where_written(absent, array, index)
    written = np.count_nonzero(is_written)
    if not written:
        return bool(_NEVER_CONSTANT.search(f"{attributes.get('units', '')} {attributes.get('standard_name', '')}"))
    is_fill = is_written & (values.reshape(is_written.shape) == fill)
    if np.count_nonzero(is_fill) < _USUAL_SHARE * written:
        return True
    is_flags = "flag_meanings" in attributes or _FLAGS.search(array.basename)
    return bool(is_flags and 2 * written >= values.size and not _has_stretch(is_fill, shape))


def _where_written(absent: set[str], array: zarr.Array, index: Index) -> np.ndarray:
    """Which values of a read came from a chunk that is there. It has all the array's dimensions."""
    spans = zip(_ranges(array, index), array.shards or array.chunks, strict=True)
    numbers, places = zip(
        *(np.unique(np.array(span) // step, return_inverse=True) for span, step in spans), strict=True
    )
    keys = map(array.metadata.encode_chunk_key, itertools.product(*(each.tolist() for each in numbers)))
    is_there = np.array([f"{array.path}/{key}" not in absent for key in keys])
    return is_there.reshape([len(each) for each in numbers])[np.ix_(*places)]


def _has_stretch(is_fill: np.ndarray, chunk: tuple[int, ...]) -> bool:
    """Whether the fill value covers some block that is a quarter of a chunk along each side."""
    from scipy import ndimage  # imported late, since most stores need none

    sides = [math.ceil(min(side, size) / 4) for side, size in zip(chunk, is_fill.shape, strict=True)]
    return bool(ndimage.minimum_filter(is_fill, sides, mode="constant").any())
