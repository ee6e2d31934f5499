"""Zarr stores, in format 2 or 3."""

import functools
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from kernelcore.errors import DataError
from stream.formats.zarr.store import Index, LostChunkError, ZarrStore
from stream.readers.containers.arrays.catalogue import CataloguedContainer, dimension_sizes
from stream.readers.containers.container import UnpackedSize, Variable
from stream.readers.containers.typed import typed_variable


class ZarrContainer(CataloguedContainer):
    kind = "zarr"

    def __init__(self, folder: Path, max_unpacked_mb: int) -> None:
        self._store = ZarrStore(folder, max_unpacked_mb)
        self._fills: set[float | str] = set()
        self._unpacked = UnpackedSize(max_unpacked_mb)
        self.attributes = self._store.attributes
        super().__init__({name: functools.partial(self._describe, name) for name in self._store.arrays})

    def declare_missing(self, fills: Iterable[float | str]) -> None:
        self._fills = set(fills)

    def _describe(self, name: str) -> Variable:
        array = self._store.arrays[name]
        dimensions, attributes = self._store.describe(name)
        sizes = dimension_sizes(dimensions, array.shape)
        load = functools.partial(self._load, name)
        return typed_variable(name, sizes, {"_default_fill": True} | attributes, array.dtype, load)

    def _load(self, name: str, index: Index) -> np.ndarray:
        self._unpacked.add(self._store.unpacked_size(name, index))
        fill = self._store.arrays[name].fill_value or 0
        try:
            return self._store.read(name, index, trust_absent=bool({fill, "none"} & self._fills))
        except LostChunkError as error:
            advice = f"if it was left out on purpose, give --fill {fill:g} where that means missing, or --fill none"
            raise DataError(f"{error}; {advice}") from None
