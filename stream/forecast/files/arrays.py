"""The arrays of a netCDF file or a Zarr store, described without reading them, and read a field at a time."""

import contextlib
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import cachetools
import netCDF4
import numpy as np
import xarray as xr

from stream import netcdf
from stream.feeds.sources import Source
from stream.forecast.fields import LARGEST_VALUE, without_fills
from stream.forecast.files.opening import open_netcdf
from stream.formats.cf.roles import players, usually_named

Places = Mapping[str, int]  # along some dimensions, by their names
Load = Callable[[tuple], np.ndarray]
_RANGE_AND_PACKING = {"valid_range", "valid_min", "valid_max", "scale_factor", "add_offset"}
# A slab is a block of fields that are read together. WRF's winds aloft need 16: four variables at two times, in halves.
_SLAB_VALUES = 40_000_000
_SLABS_BYTES = 512 << 20
_MOST_SLABS = 32


@dataclass(frozen=True, eq=False)
class Array:
    """A variable that has not been read yet."""

    name: str
    origin: Hashable  # the file and the stored variable that its values come from
    sizes: dict[str, int]
    attributes: dict[str, Any]
    kind: str  # NumPy's letter for its type, with U for any text
    read: Callable[[Places], np.ndarray]  # along the dimensions that are left; unpacked, with NaN where it is masked
    is_derived: bool = False  # from the fields of others, whose fill values are gone already

    @property
    def is_numeric(self) -> bool:
        return self.kind in "fiu"

    def text(self, attribute: str) -> str:
        """An attribute as text, which is empty if there is none."""
        return str(self.attributes.get(attribute, "")).strip()

    def field(self, places: Places) -> np.ndarray:
        """As `read`, without the fill values that the file does not declare."""
        values = self.read(places)
        if self.is_derived:
            return values
        return without_fills(values, f"{self.name} {self.text('standard_name')}", self.text("units"))


class Header(NamedTuple):
    """What a file holds."""

    attributes: dict[str, Any]
    arrays: dict[str, Array]


def playing(role: str, arrays: Iterable[Array]) -> Array | None:
    """The first array that shows the surest sign of a role, such as the latitude."""
    by_name = {array.name: array for array in arrays}
    found = next(filter(None, players(role, by_name, lambda name, key: by_name[name].text(key))), None)
    return by_name[usually_named(role, found)[0]] if found else None


@contextlib.contextmanager
def netcdf_header(source: Source, max_mb: int) -> Iterator[Header]:
    """The file stays open meanwhile, and is opened again for any later read."""

    def describe(name: str, variable: netCDF4.Variable) -> Array:
        about = netcdf.attributes(variable)
        sizes = dict(zip(variable.dimensions, variable.shape, strict=True))
        is_spelt_out = variable.dtype == "S1" and bool(sizes)
        kind = "U" if variable.dtype in (str, "S1") else np.dtype(variable.dtype).kind
        chunking = variable.chunking()
        chunks = dict(zip(variable.dimensions, chunking, strict=True)) if isinstance(chunking, list) else {}
        if is_spelt_out:
            sizes.popitem()

        def load(index: tuple) -> np.ndarray:
            with open_netcdf(source, max_mb) as file, warnings.catch_warnings(action="ignore"):
                file[name].set_auto_mask(kind != "U" and _needs_masking(kind, about))
                file[name].set_auto_chartostring(False)
                values = file[name][(*index, ...)]
            if kind == "U":
                return netCDF4.chartostring(values, "latin-1") if is_spelt_out else np.asarray(values, str)
            return np.ma.filled(values if values.dtype.kind == "f" else values.astype(float), np.nan)

        return Array(name, (source, name), sizes, about, kind, _reader(load, sizes, chunks))

    with open_netcdf(source, max_mb) as file:
        arrays = {name: describe(name, variable) for name, variable in file.variables.items()}
        yield Header(netcdf.attributes(file), arrays)


@contextlib.contextmanager
def zarr_header(source: Source, max_mb: int) -> Iterator[Header]:
    """Only the chunks of the fields that are used will be fetched."""
    from stream.formats.zarr.store import ZarrStore

    def describe(name: str, variable: xr.Variable) -> Array:
        sizes = {str(dimension): size for dimension, size in variable.sizes.items()}
        kind = "U" if variable.dtype.kind in "SOT" else variable.dtype.kind
        low, high = np.ravel(variable.attrs.get("valid_range", [-np.inf, np.inf]))[[0, -1]]
        low, high = variable.attrs.get("valid_min", low), variable.attrs.get("valid_max", high)
        has_range = kind == "f" and "scale_factor" not in variable.encoding and (low, high) != (-np.inf, np.inf)

        def load(index: tuple) -> np.ndarray:
            values = variable[index].values
            return np.where((values < low) | (values > high), np.nan, values) if has_range else values

        chunks = variable.encoding.get("preferred_chunks", {})
        return Array(name, (source, name), sizes, variable.attrs, kind, _reader(load, sizes, chunks))

    with warnings.catch_warnings(action="ignore"):
        stored = ZarrStore(source.path, max_mb).as_dataset()
        store = xr.decode_cf(stored, decode_times=False, decode_coords=False, decode_timedelta=False)
    yield Header(store.attrs, {str(name): describe(str(name), each) for name, each in store.variables.items()})


def _needs_masking(kind: str, about: dict[str, Any]) -> bool:
    """Masking takes longer than reading, and plain floats need none if their fill values are beyond any true one."""
    if kind != "f" or about.keys() & _RANGE_AND_PACKING:
        return True
    fills = (np.ravel(about[key]) for key in ("_FillValue", "missing_value") if key in about)
    return not all(fill.dtype.kind == "f" and not (np.abs(fill) <= LARGEST_VALUE).any() for fill in fills)


def _reader(load: Load, sizes: dict[str, int], chunks: Mapping[str, int]) -> Callable[[Places], np.ndarray]:
    """Fields that share chunks, or whose values are interleaved as MPAS's levels are, are read together as a slab."""

    def read(places: Places) -> np.ndarray:
        whole = [dimension for dimension in sizes if dimension not in places]
        interleaved = list(sizes)[list(sizes).index(whole[0]) :] if whole else []
        depths = {each: chunks.get(each, sizes[each] if each in interleaved else 1) for each in sizes if each in places}
        while math.prod(depths.values()) > max(_SLAB_VALUES // max(math.prod(map(sizes.__getitem__, whole)), 1), 1):
            deepest = max(depths, key=depths.__getitem__)
            depths[deepest] = -(-depths[deepest] // 2)
        if math.prod(depths.values()) == 1 or not whole:
            return load(tuple(places.get(each, slice(None)) for each in sizes))
        starts = {each: places[each] - places[each] % depth for each, depth in depths.items()}
        bounds = tuple((starts[each], starts[each] + depths[each]) if each in places else (None,) for each in sizes)
        within = tuple(places[each] - starts[each] if each in places else slice(None) for each in sizes)
        return _read_slab(load, bounds)[within].copy()

    return read


@cachetools.cached(
    cachetools.LRUCache(_SLABS_BYTES, getsizeof=lambda slab: max(slab.nbytes, _SLABS_BYTES // _MOST_SLABS)),
    lock=netcdf.LOCK,
)
def _read_slab(load: Load, bounds: tuple) -> np.ndarray:
    return load(tuple(slice(*each) for each in bounds))


def forget_slabs() -> None:
    """For the end of an ensemble's member, so that the members do not pile up in memory."""
    _read_slab.cache_clear()
