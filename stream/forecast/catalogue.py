"""Finding the files of a forecast, and remembering for the life of the process what they hold."""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable, Iterator

from kernelcore.errors import DataError
from stream.feeds.sources import Lister, Source, look_at, normalise
from stream.forecast.fields import Entry
from stream.forecast.files import cf, content
from stream.forecast.files.arrays import Header, netcdf_header, zarr_header
from stream.forecast.files.conventions import in_cf_terms, model_of
from stream.forecast.files.planes import is_position
from stream.formats.files import naming
from stream.formats.netcdf3 import SIGNATURES
from stream.formats.secret_urls import hide, lacks_secret
from stream.formats.stores import is_store
from stream.formats.urls import is_url, remote
from stream.settings.feed import FeedSettings
from stream.settings.forecast_model import ForecastModel
from stream.settings.input import InputSettings

_FILES_REMEMBERED = 4096
_INVENTORIES = ("*.idx", "*.index", "*.inv", "*.ctl")
_GRIB = re.compile(rb"GRIB...[\x01\x02]", re.DOTALL)  # after a bulletin heading, if any
_HEAD_BYTES = 1024


class ForecastChangedError(DataError):
    """A forecast file is no longer what it was when it was listed."""


class NotAForecastError(DataError):
    """A file is of another kind, which in a folder is no fault."""


def list_forecast(places: Iterable[str], *, missing_ok: bool = False) -> list[Source]:
    """The files that some files, folders, globs or URLs stand for, in order. None is opened."""
    lister = Lister(FeedSettings(exclude=_INVENTORIES))
    sources: set[Source] = set()
    for place in places:
        try:
            found = list(lister.list(normalise(place)))
        except FileNotFoundError:
            found = []
        if not found and not missing_ok:
            raise DataError(f"{hide(place)}: there is no forecast there")
        sources.update(found)
    return sorted(sources)


def refuse_changed(source: Source) -> None:
    """A URL is trusted, since a store may describe a file in one way when listing and in another when asked."""
    if lacks_secret(source.path) or (not is_url(source.path) and look_at(source.path) != source):
        raise ForecastChangedError(f"{source.path}: this forecast file has changed or gone since it was listed")


def entry_reader(settings: InputSettings) -> Callable[[Source], tuple[Entry, ...]]:
    """`entries_of` under some settings. A bad grid file is an error at once, and not one of each forecast file."""
    grid_files = tuple(list_forecast(settings.forecast_grid))
    _read_grid_files(grid_files, settings.max_unpacked_mb, settings.forecast_model)
    return lambda source: entries_of(source, settings.max_unpacked_mb, grid_files, settings.forecast_model)


@functools.lru_cache(_FILES_REMEMBERED)
def entries_of(
    source: Source, max_mb: int, grid_files: tuple[Source, ...] = (), models: tuple[ForecastModel, ...] = ()
) -> tuple[Entry, ...]:
    """What one file holds. `grid_files` have the positions that it may lack, and `models` are the user's own."""
    grid = _read_grid_files(grid_files, max_mb, models)
    with reading(source):
        if (kind := _format_of(source, max_mb)) == "grib":
            from stream.forecast.files import grib

            return tuple(grib.list_entries(source, grid, max_mb))
        with (zarr_header if kind == "zarr" else netcdf_header)(source, max_mb) as header:
            return tuple(cf.list_entries(source, header, grid, models, max_mb))


@functools.lru_cache(8)
def _read_grid_files(sources: tuple[Source, ...], max_mb: int, models: tuple[ForecastModel, ...]) -> Header | None:
    """What the files of `--forecast-grid` hold together. DWD gives latitudes and longitudes in a file each."""
    together = Header({}, {})
    for source in sources:
        with reading(source):
            if (kind := _format_of(source, max_mb)) == "grib":
                from stream.forecast.files.grib import grib_header as read_header
            else:
                read_header = zarr_header if kind == "zarr" else netcdf_header
            with read_header(source, max_mb) as stored:
                header = in_cf_terms(stored, model_of(stored, models))
            positions = [name for name, array in header.arrays.items() if is_position(array)]
            if not positions:
                raise DataError("has no latitudes or longitudes, which --forecast-grid is for")
            if repeated := [name for name in positions if name in together.arrays]:
                raise DataError(f"has {repeated[0]}, as another file of --forecast-grid has; that takes only one grid")
        together.attributes.update(header.attributes)
        together.arrays.update(header.arrays)
    return together if sources else None


def _format_of(source: Source, max_mb: int) -> str:
    if _is_zarr(source):
        return "zarr"
    with content.opened(source, max_mb) as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith((*SIGNATURES, b"\x89HDF")):
        return "netcdf"
    if _GRIB.search(head):
        return "grib"
    raise NotAForecastError("is not a forecast in GRIB, netCDF or Zarr" if head else "the file is empty")


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    """Errors name the file. Neither a result nor an error counts if the file moved under the reader."""
    try:
        with naming(source.path):
            yield
    finally:
        refuse_changed(source)


def _is_zarr(source: Source) -> bool:
    if not is_url(source.path):
        return is_store(source.path)
    with remote(source.path) as (system, path):
        return path.rstrip("/").endswith(".zarr") or system.info(path)["type"] == "directory"
