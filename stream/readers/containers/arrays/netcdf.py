"""netCDF-3, netCDF-4 and HDF5."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import netCDF4
import numpy as np

from kernelcore.errors import DataError
from stream import netcdf
from stream.readers.containers.arrays.catalogue import dimension_sizes, finder
from stream.readers.containers.container import Container, Variable
from stream.readers.containers.typed import join_characters


class NetcdfContainer(Container):
    kind = "netcdf"

    def __init__(self, file: netCDF4.Dataset) -> None:
        self._file = file
        self._variables: dict[str, Variable | None] = {}
        self._finders: dict[str, Callable[[str], Any]] = {}  # of variables, by the path of their group
        # OPeNDAP servers put this before the name of each global attribute.
        self.attributes = {name.removeprefix("NC_GLOBAL."): value for name, value in netcdf.attributes(file).items()}

    def names(self) -> list[str]:
        return list(_walk(self._file))

    def has_group(self, name: str) -> bool:
        return self._group(name) is not None

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def get(self, name: str) -> Variable | None:
        if name not in self._variables:
            found = self._find(name)
            self._variables[name] = None if found is None else _describe(found, name)
        return self._variables[name]

    def expect_strips(self, dimension: str) -> None:
        """Let the library hold two rows of chunks, or it would inflate each chunk again for every strip."""
        for name, described in self._variables.items():
            if described and dimension in described.sizes and (variable := self._find(name)) is not None:
                chunks = variable.chunking()
                if isinstance(chunks, list) and not described.is_text:
                    axis = list(described.sizes).index(dimension)
                    whole = [-(-size // chunk) * chunk for size, chunk in zip(variable.shape, chunks, strict=True)]
                    row = math.prod(whole) // whole[axis] * chunks[axis] * variable.dtype.itemsize
                    variable.set_var_chunk_cache(size=2 * row)

    def _find(self, name: str) -> netCDF4.Variable | None:
        path, _, leaf = name.rpartition("/")
        if path not in self._finders:
            group = self._group(path)
            self._finders[path] = finder({} if group is None else group.variables)
        return self._finders[path](leaf)

    def _group(self, path: str) -> netCDF4.Dataset | None:
        group = self._file
        for name in filter(None, path.split("/")):
            if (group := finder(group.groups)(name)) is None:
                break
        return group


def _walk(group: netCDF4.Dataset, prefix: str = "") -> Iterator[str]:
    yield from (prefix + name for name in group.variables)
    for name, child in group.groups.items():
        yield from _walk(child, f"{prefix}{name}/")


def _describe(variable: netCDF4.Variable, name: str) -> Variable:
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    # Plain HDF5 does not name its dimensions.
    names = (None if each.startswith("phony_dim_") else each for each in variable.dimensions)
    sizes = dimension_sizes(names, variable.shape)
    characters = variable.dtype == "S1"
    spelt_out = characters and len(sizes) > 1 and not _ends_on_data(variable)
    if spelt_out:
        sizes.popitem()
    about = netcdf.attributes(variable)

    def load(index: Any) -> np.ndarray:
        return np.asarray(variable[(*index, ...)])

    def load_text(index: Any) -> np.ndarray:
        encoding = str(about.get("_Encoding", "utf-8"))
        try:
            stored = load(index)
            if characters:
                return join_characters(stored if spelt_out else stored[..., None], about.get("_FillValue"), encoding)
        except LookupError:
            raise DataError(f"{name} has the _Encoding {encoding!r}, which is not known") from None
        return np.where(stored == about.get("_FillValue", ""), "", stored)

    is_text = characters or variable.dtype is str
    return Variable(name, sizes, {"_default_fill": True} | about, load_text if is_text else load, is_text)


def _ends_on_data(characters: netCDF4.Variable) -> bool:
    """Whether numbers lie along the last dimension too. Each character is then a flag, and not part of a word."""
    others = characters.group().variables.values()
    return any(characters.dimensions[-1] in other.dimensions and other.dtype != "S1" for other in others)
