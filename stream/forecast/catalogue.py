"""Finding the files of a forecast, and remembering for the life of the process what has been read from them."""

import contextlib
import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

import cachetools

from kernelcore.errors import DataError
from stream import netcdf
from stream.feeds.sources import Lister, Source, look_at, normalise
from stream.forecast import content
from stream.forecast.fields import Decoded, Entry, Field
from stream.formats.files import naming
from stream.formats.netcdf3 import SIGNATURES
from stream.formats.secret_urls import hide, lacks_secret
from stream.formats.stores import is_store
from stream.formats.urls import is_url, remote
from stream.settings.feed import FeedSettings

FIELDS_BYTES = 1 << 30  # about 250 global fields at a quarter of a degree
_FIELDS: cachetools.LRUCache = cachetools.LRUCache(FIELDS_BYTES, getsizeof=lambda field: field.values.nbytes)
_MOST_AHEAD = 16  # of more fields, such as those of many levels, the rows may need only some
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


@functools.lru_cache(_FILES_REMEMBERED)
def entries_of(source: Source, max_mb: int) -> tuple[Entry, ...]:
    """What one file holds."""
    with _reading(source):
        if _is_zarr(source):
            from stream.forecast.cf import list_zarr_entries

            return tuple(list_zarr_entries(source, max_mb))
        with content.opened(source, max_mb) as file:
            head = file.read(_HEAD_BYTES)
        if head.startswith((*SIGNATURES, b"\x89HDF")):
            from stream.forecast.cf import list_netcdf_entries

            return tuple(list_netcdf_entries(source, max_mb))
        if _GRIB.search(head):
            from stream.forecast.grib import list_entries

            return tuple(list_entries(source, max_mb))
        raise NotAForecastError("is not a forecast in GRIB, netCDF or Zarr" if head else "the file is empty")


@cachetools.cached(_FIELDS, key=lambda field: field, lock=netcdf.LOCK)
def decoded(field: Field) -> Decoded:
    """A field's values. Those that were used last stay in memory, so a worker decodes each once."""
    with _reading(field.entry.source):
        return field.entry.decode(field.time_index, field.level_index)


def decode_ahead(fields: Sequence[Field]) -> None:
    """Decode a few fields with one opening of each file, since opening costs more than reading a field."""
    if len(fields) > _MOST_AHEAD:
        return
    missing = sorted({field for field in fields if field not in _FIELDS}, key=lambda field: field.entry.source)
    for source, group in itertools.groupby(missing, lambda field: field.entry.source):
        of_file = list(group)
        with _reading(source), of_file[0].entry.keep_open():
            values = {field: field.entry.decode(field.time_index, field.level_index) for field in of_file}
        with netcdf.LOCK, contextlib.suppress(ValueError):  # a field that is larger than the whole cache
            _FIELDS.update(values)


@contextlib.contextmanager
def _reading(source: Source) -> Iterator[None]:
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
