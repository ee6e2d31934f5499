"""Forecasts in netCDF and Zarr, described by the CF conventions."""

import contextlib
import dataclasses
import functools
import hashlib
import math
import mmap
import warnings
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cachetools
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream import netcdf
from stream.feeds.sources import Source
from stream.forecast import content
from stream.forecast.fields import (
    DEPTH,
    HEIGHT,
    LARGEST_VALUE,
    PRESSURE,
    SEA_TEMPERATURE,
    SURFACE,
    TIME_TYPE,
    Decoded,
    Entry,
    as_field_values,
)
from stream.forecast.grids import Grid, ProjectedGrid, RegularGrid
from stream.formats.cf.mappings import read_mapping
from stream.formats.cf.roles import players, usually_named
from stream.formats.cf.vertical import metres_in, vertical_kind
from stream.formats.netcdf3 import SIGNATURES, refuse_truncated
from stream.formats.units import convert
from thinning.observations import WIND

Reader = Callable[[str, tuple], np.ndarray]  # gives part of a variable, with NaN where it is masked

_ALONG_GRID = {"x_wind": WIND[0], "grid_eastward_wind": WIND[0], "y_wind": WIND[1], "grid_northward_wind": WIND[1]}
# What converters from GRIB and reanalyses call the fields, often without a standard name.
_TEN_METRE_WINDS = dict.fromkeys(("u10", "10u", "u10m", "uas", "ugrd10m", "ugrd_10maboveground"), WIND[0])
_TEN_METRE_WINDS |= dict.fromkeys(("v10", "10v", "v10m", "vas", "vgrd10m", "vgrd_10maboveground"), WIND[1])
_WINDS_ON_LEVELS = dict.fromkeys(("u", "ua", "ugrd", "ugrdprs", "uwnd"), WIND[0])
_WINDS_ON_LEVELS |= dict.fromkeys(("v", "va", "vgrd", "vgrdprs", "vwnd"), WIND[1])
_SEA_TEMPERATURES = dict.fromkeys(("sst", "tos", "analysed_sst", SEA_TEMPERATURE), SEA_TEMPERATURE)
_RANGE_AND_PACKING = {"valid_range", "valid_min", "valid_max", "scale_factor", "add_offset"}
_SLABS_BYTES = 256 << 20
_OPEN: dict[Source, netCDF4.Dataset] = {}


class _Plane(NamedTuple):
    """The two horizontal dimensions of a variable, and the coordinates along them."""

    dimensions: tuple[Hashable, ...]  # in the variable's own order
    y: xr.Variable
    x: xr.Variable
    mapping: dict[str, Any] | None = None  # the attributes of a map projection, if y and x are on one

    @property
    def size(self) -> int:
        return math.prod({**self.y.sizes, **self.x.sizes}.values())


def list_netcdf_entries(source: Source, max_mb: int) -> list[Entry]:
    """An entry for each gridded variable of a file. No values are read."""

    def read(name: str, index: tuple) -> np.ndarray:
        with _open_netcdf(source, max_mb) as file:
            variable = file[name]
            variable.set_auto_mask(_needs_masking(variable))
            return np.ma.filled(variable[index].astype(np.float32, copy=False), np.nan)

    with _open_netcdf(source, max_mb) as file, _decoding():
        store = xr.backends.NetCDF4DataStore(file)
        dataset = xr.open_dataset(store, decode_timedelta=False, create_default_indexes=False)
        entries = _entries(dataset, source, read, max_mb)
    return [dataclasses.replace(entry, keep_open=lambda: _open_netcdf(source, max_mb)) for entry in entries]


def _needs_masking(variable: netCDF4.Variable) -> bool:
    """Masking takes longer than reading, and plain floats need none if `as_field_values` knows their fill values."""
    about = netcdf.attributes(variable)
    if variable.dtype.kind != "f" or about.keys() & _RANGE_AND_PACKING:
        return True
    fills = (np.ravel(about[key]) for key in ("_FillValue", "missing_value") if key in about)
    return not all(fill.dtype.kind == "f" and not (np.abs(fill) <= LARGEST_VALUE).any() for fill in fills)


def list_zarr_entries(source: Source, max_mb: int) -> list[Entry]:
    """The same for a store. Only the chunks of the fields that are used will be fetched."""
    from stream.formats.zarr.store import ZarrStore

    def read(name: str, index: tuple) -> np.ndarray:
        return dataset.variables[name][index].values

    with _decoding():
        dataset = xr.decode_cf(ZarrStore(source.path, max_mb).as_dataset(), decode_timedelta=False)
        return _entries(dataset, source, read, max_mb)


@contextlib.contextmanager
def _open_netcdf(source: Source, max_mb: int) -> Iterator[netCDF4.Dataset]:
    """A file that this thread has open already is not opened again."""
    with netcdf.LOCK:
        if source in _OPEN:
            yield _OPEN[source]
            return
        try:
            with _open_afresh(source, max_mb) as _OPEN[source]:
                yield _OPEN[source]
        finally:
            _OPEN.pop(source, None)


@contextlib.contextmanager
def _open_afresh(source: Source, max_mb: int) -> Iterator[netCDF4.Dataset]:
    if not content.is_copied(source):
        with netcdf.reading(Path(source.path)) as file:
            yield file
        return
    with content.opened(source, max_mb) as copy:
        if copy.read(4) in SIGNATURES:
            refuse_truncated(copy)
        try:
            with netCDF4.Dataset("copy", memory=mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)) as file:
                yield file
        except (OSError, RuntimeError) as error:
            raise DataError(f"cut short or damaged ({error})") from None


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    """xarray's complaints about a file become one error, and its remarks are dropped."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (DataError, UsageError):
        raise
    except (ValueError, KeyError, OverflowError) as error:
        raise DataError(f"its coordinates cannot be decoded: {str(error).partition('. ')[0]}") from None


def _read_field(read: Reader, name: str, variable: xr.Variable, places: dict[Any, Any], size: int) -> np.ndarray:
    """One field, at some places along the other dimensions.

    A chunk is unpacked whole, so the other fields in the same chunks are read with it, as a slab that is kept.
    """
    depths = {each: variable.encoding.get("preferred_chunks", {}).get(each, 1) for each in places}
    if not 1 < math.prod(depths.values()) <= _SLABS_BYTES // (16 * size):
        return read(name, tuple(int(places[each]) if each in places else slice(None) for each in variable.dims))
    starts = {each: place - place % depths[each] for each, place in places.items()}
    bounds = tuple((starts[each], starts[each] + depths[each]) if each in places else (None,) for each in variable.dims)
    within = tuple(places[each] - starts[each] if each in places else slice(None) for each in variable.dims)
    return _read_slab(read, name, bounds)[within].copy()


@cachetools.cached(cachetools.LRUCache(_SLABS_BYTES, getsizeof=lambda slab: slab.nbytes), lock=netcdf.LOCK)
def _read_slab(read: Reader, name: str, bounds: tuple) -> np.ndarray:
    return read(name, tuple(slice(*each) for each in bounds))


def _entries(dataset: xr.Dataset, source: Source, read: Reader, max_mb: int) -> list[Entry]:
    entries = (_describe(str(name), dataset, source, read, max_mb) for name in dataset.data_vars)
    return [entry for entry in entries if entry]


def _describe(name: str, dataset: xr.Dataset, source: Source, read: Reader, max_mb: int) -> Entry | None:
    """None for a variable that is not a stack of fields on a grid."""
    variable = dataset.variables[name]
    if variable.ndim < 2 or variable.dtype.kind not in "fiu" or not variable.size:
        return None
    beside = {
        str(key): other
        for key, other in dataset.variables.items()
        if key != name and set(other.dims) <= set(variable.dims) and (key in dataset.coords or other.ndim < 3)
    }
    if (plane := _find_plane(variable, beside, dataset)) is None:
        return None
    beside = {key: other for key, other in beside.items() if set(other.dims).isdisjoint(plane.dimensions)}
    valid, run = _find_times(beside, dataset.attrs)
    stacked = [dimension for dimension in variable.dims if dimension not in (*plane.dimensions, *valid.dims)]
    level_kind, levels = _find_levels(variable, stacked, beside)

    def decode(time_index: int, level_index: int) -> Decoded:
        places = dict(zip(valid.dims, np.unravel_index(time_index, valid.shape), strict=True))
        places |= zip(stacked, np.unravel_index(level_index, [variable.sizes[each] for each in stacked]), strict=True)
        if 8 * plane.size > max_mb << 20:
            raise DataError(f"a field unpacks to more than {max_mb:,} MB; the limit is input.max_unpacked_mb")
        return Decoded(grid(), as_field_values(_read_field(read, name, variable, places, plane.size)))

    grid = functools.cache(lambda: _grid(plane))
    stated = str(variable.attrs.get("standard_name", "")).replace("unknown", "")
    aliases = {name, stated, *(str(variable.attrs.get(f"GRIB_{key}", "")) for key in ("shortName", "paramId"))}
    is_along_grid = stated in _ALONG_GRID or variable.attrs.get("GRIB_uvRelativeToGrid") == 1
    usual = _SEA_TEMPERATURES | _TEN_METRE_WINDS | (_WINDS_ON_LEVELS if level_kind == PRESSURE else {})
    standard_name = _ALONG_GRID.get(stated) or stated or usual.get(name.lower(), "")
    entry = Entry(
        source=source,
        name=name,
        aliases=frozenset(alias.lower() for alias in aliases),
        standard_name=standard_name,
        units=str(variable.attrs.get("units", "")),
        level_kind=level_kind,
        levels=levels,
        valid_times=valid.values.ravel(),
        run_times=run.values.ravel(),
        decode=decode,
        follows_grid=is_along_grid and standard_name in WIND and bool(plane.mapping or plane.x.ndim == 2),
    )
    if name.lower() in _TEN_METRE_WINDS and len(levels) == 1:
        return dataclasses.replace(entry, level_kind=HEIGHT, levels=np.array([10.0]))
    return entry


def _named(beside: dict[str, xr.Variable], role: str) -> xr.Variable | None:
    """The variable that shows the surest sign of a role."""
    found = next(filter(None, players(role, beside, lambda name, key: str(beside[name].attrs.get(key, "")))), None)
    return beside[usually_named(role, found)[0]] if found else None


def _find_plane(variable: xr.Variable, beside: dict[str, xr.Variable], dataset: xr.Dataset) -> _Plane | None:
    def plane(y: xr.Variable | None, x: xr.Variable | None, mapping: dict[str, Any] | None = None) -> _Plane | None:
        if y is None or x is None or x.ndim != y.ndim or len({*y.dims, *x.dims}) != 2:
            return None
        return _Plane(tuple(each for each in variable.dims if each in (*y.dims, *x.dims)), y.load(), x.load(), mapping)

    mapping = dataset.variables.get(str(variable.attrs.get("grid_mapping")))
    if mapping is not None and mapping.attrs.get("grid_mapping_name") != "latitude_longitude":
        y, x = _named(beside, "y"), _named(beside, "x")
        if x is not None and x.ndim == 1 and (projected := plane(y, x, mapping.attrs)):
            return projected
    return plane(_named(beside, "lat"), _named(beside, "lon"))


def _find_times(beside: dict[str, xr.Variable], attributes: dict[Any, Any]) -> tuple[xr.Variable, xr.Variable]:
    """The valid times and the starts of their runs, on the same dimensions.

    A file that does not say when its run began is taken to begin with its first valid time.
    """
    times = {key: other for key, other in beside.items() if "since" in str(other.encoding.get("units"))}
    run = _named(times, "run")
    others = {key: other for key, other in times.items() if other is not run}
    if "valid_time" in others and "time" in others and run is None:
        run = others["time"]
    valid = others.get("valid_time", _named(others, "time"))
    if valid is None:
        valid = next(iter(others.values()), run)
    if valid is None:
        if (undecoded := beside.get("valid_time", _named(beside, "time"))) is not None and undecoded.size > 1:
            raise DataError("its times have no units such as 'hours since 2024-01-01'")
        return (xr.Variable((), np.array("NaT", TIME_TYPE)),) * 2
    step = _named(beside, "step")
    if step is not None and (valid is run or not set(step.dims) <= set(valid.dims)):
        run = valid
        lengths = pd.to_timedelta(step.values.ravel(), step.attrs.get("units", "hours")).to_numpy()
        valid = _as_times(valid) + xr.Variable(step.dims, lengths.reshape(step.shape))
    valid = _as_times(valid)
    if run is None:
        stated = pd.to_datetime(str(attributes.get("forecast_reference_time")), utc=True, errors="coerce")
        run = valid.min() if pd.isna(stated) else xr.Variable((), stated.tz_localize(None).to_datetime64())
    sizes = {**run.sizes, **valid.sizes}
    return _as_times(valid.set_dims(sizes)), _as_times(run.set_dims(sizes))


def _as_times(variable: xr.Variable) -> xr.Variable:
    """The dates of a model's own calendar are taken as they are written."""
    values = variable.values
    if values.dtype == object:
        values = np.array([time.isoformat() for time in values.ravel()], TIME_TYPE).reshape(values.shape)
    # To the nearest millisecond, since days in floating point may fall just short of the hour.
    return xr.Variable(variable.dims, (values + np.timedelta64(500, "us")).astype(TIME_TYPE))


def _find_levels(
    variable: xr.Variable, stacked: list[Hashable], beside: dict[str, xr.Variable]
) -> tuple[str, np.ndarray]:
    """The kind of a variable's levels, and one level for each place along its `stacked` dimensions."""
    long = [dimension for dimension in stacked if variable.sizes[dimension] > 1]
    listed = str(variable.encoding.get("coordinates", "")).split()
    for key, other in beside.items():
        is_own = other.dims == (key,) or key in listed
        if not is_own or other.dtype.kind not in "fiu" or [each for each in other.dims if each in long] != long:
            continue
        units = str(other.attrs.get("units", ""))
        levels = other.values.astype(float).ravel()
        kind = vertical_kind(key, other.attrs)
        if kind == PRESSURE:
            return kind, convert(levels, units, "Pa")
        if kind in (DEPTH, HEIGHT) and units:
            return kind, levels * metres_in(key, units)
    if len(long) == 1 and (own := beside.get(str(long[0]))) is not None and own.dtype.kind in "fiu":
        return str(long[0]), own.values.astype(float)
    return " and ".join(map(str, long)) or SURFACE, np.arange(
        np.prod([variable.sizes[each] for each in long], dtype=float)
    )


def _grid_key(plane: _Plane) -> Hashable:
    """Files on one grid share it, so that positions are located in it once."""
    digest = hashlib.sha256(plane.y.values.tobytes() + plane.x.values.tobytes()).digest()
    return digest, plane.dimensions, plane.y.dims, plane.y.shape, str(plane.x.attrs.get("units")), str(plane.mapping)


@cachetools.cached(cachetools.LRUCache(8), key=_grid_key, lock=netcdf.LOCK)
def _grid(plane: _Plane) -> Grid:
    y, x = (np.asarray(axis.values, float) for axis in (plane.y, plane.x))
    if x.ndim == 2:
        from stream.forecast.curvilinear import CurvilinearGrid

        lat, lon = (axis.transpose(*plane.dimensions).values.astype(float) for axis in (plane.y, plane.x))
        return CurvilinearGrid(lat, lon)
    strides = (len(x), 1) if plane.y.dims[0] == plane.dimensions[0] else (1, len(y))
    if plane.mapping is None:
        return RegularGrid(y, x, strides)
    crs, x_factor, y_factor = read_mapping(plane.mapping, *(axis.attrs.get("units", "") for axis in (plane.x, plane.y)))
    return ProjectedGrid(crs, y * y_factor, x * x_factor, strides)
