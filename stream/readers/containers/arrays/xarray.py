"""xarray's Dataset, DataArray and DataTree, in memory, lazily opened or backed by Dask."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr

from stream.readers.containers.arrays import repacking, satpy
from stream.readers.containers.arrays.catalogue import CataloguedContainer, dimension_sizes
from stream.readers.containers.container import Variable
from stream.readers.containers.tai93 import IS_TAI93, is_tai93
from stream.readers.containers.typed import typed_variable

_PLAIN = (str, int, float, np.number, np.ndarray, list, tuple)
_MOVED_TO_ENCODING = ("coordinates", "grid_mapping")


class XarrayContainer(CataloguedContainer):
    """Only the variables that are read are computed, and the object is never changed."""

    kind = "xarray"

    def __init__(self, data: xr.Dataset | xr.DataArray | xr.DataTree) -> None:
        groups = dict(_groups(data))
        self.attributes = {key.removeprefix("NC_GLOBAL."): value for key, value in _plain(groups[""].attrs).items()}
        super().__init__(
            {
                f"{prefix}{name}": functools.partial(_describe, f"{prefix}{name}", variable, name in group.coords)
                for prefix, group in groups.items()
                for name, variable in group.variables.items()
            }
        )


def _groups(data: xr.Dataset | xr.DataArray | xr.DataTree) -> Iterator[tuple[str, xr.Dataset]]:
    """Each group, with what its variables' paths begin with."""
    if isinstance(data, xr.DataTree):
        for path, node in data.subtree_with_keys:
            yield "" if node is data else f"{path}/", node.to_dataset(inherit=node is data)
        return
    if isinstance(data, xr.DataArray):
        # Without a name of its own, an array has its Dask graph's.
        name = data.attrs.get("name") if "area" in data.attrs else data.name
        data = data.to_dataset(name=str(name) if name is not None and name not in data.coords else "value")
    yield "", satpy.with_area_as_coordinates(data)


def _plain(attributes: dict[Any, Any]) -> dict[str, Any]:
    return {str(key): value for key, value in attributes.items() if isinstance(value, _PLAIN)}


def _describe(name: str, variable: xr.Variable, is_coordinate: bool) -> Variable:
    moved = {key: variable.encoding[key] for key in _MOVED_TO_ENCODING if key in variable.encoding}
    attributes = _plain(moved | variable.attrs)
    sizes = dimension_sizes(
        (None if "phony_dim_" in str(each) else str(each) for each in variable.dims), variable.shape
    )

    def load(index: tuple[int | slice, ...]) -> np.ndarray:
        is_whole = all(each == slice(None) for each in index)
        return np.asarray((variable if is_whole else variable[index]).values)

    dtype = np.dtype(object)
    with contextlib.suppress(TypeError):  # pandas' own types are read as text
        dtype = np.dtype(variable.dtype)
    if dtype.kind == "f" and repacking.was_packed(variable.encoding):
        attributes |= repacking.packing_attributes(variable.encoding)
        described = Variable(name, sizes, attributes, lambda index: repacking.repack(load(index), variable.encoding))
    else:
        if dtype.kind == "f" and "dtype" not in variable.encoding:
            attributes = repacking.without_packed_range(attributes)
        # A copy, so that the observations share no memory with the caller's arrays.
        described = typed_variable(name, sizes, attributes | {"_default_fill": True}, dtype, lambda i: load(i).copy())
    if dtype.kind == "M" and is_tai93(name, attributes, str(variable.encoding.get("units", ""))):
        described = dataclasses.replace(described, attributes=described.attributes | {IS_TAI93: True})
    return dataclasses.replace(described, is_coordinate=is_coordinate)
