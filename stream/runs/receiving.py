"""What a worker does with an input before thinning it: tell it by its content, and read it if it is not known."""

import contextlib
import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import xarray as xr

from kernelcore.errors import DataError, UsageError
from stream.all_rows import read_all_rows
from stream.forecast import ForecastChangedError
from stream.formats.files import plain_file
from stream.formats.stores import store_digest
from stream.ledger.extents import TO_COMPARE, extent_of
from stream.ledger.identity import Extent
from stream.ledger.tasks import ForecastLateError, GranuleTask
from stream.loading import Loaded, load
from thinning.observations import REJECTED


class Received(NamedTuple):
    """An input that has been looked at. If its content was known, there are only the digests."""

    digests: tuple[str, ...]
    granule: Loaded | None = None
    extent: Extent | None = None
    reach: Extent | None = None


def receive(task: GranuleTask, path: Path) -> Received:
    """Look at the local copy of a task's input."""
    with _unpacked(path, task.settings.input.max_unpacked_mb) as plain:
        digests = tuple(_digest(each) for each in dict.fromkeys([plain, path]))
        if any(map(task.knows, digests)):
            return Received(digests)
        granule = _load(task, plain, digests)
        return Received(digests, granule, *_extents(task, granule, plain))


def _load(task: GranuleTask, path: Path, digests: tuple[str, ...]) -> Loaded:
    """Read a granule with its forecast. One that is being made again gets the forecast it had, if that is there."""
    for digest in task.forecasts.keys() & digests:
        with contextlib.suppress(ForecastChangedError):
            return load(path, task.settings, forecast_files=task.forecasts[digest], live=task.live)
    granule = load(path, task.settings, live=task.live)
    if task.may_wait and (granule.forecast_is_late or not task.settled.issuperset(granule.forecast_files)):
        raise ForecastLateError
    return granule


@contextlib.contextmanager
def _unpacked(path: Path, max_mb: int) -> Iterator[Path]:
    """The input, or if it is gzipped its content under the same name, so that it is unpacked only once."""
    with contextlib.nullcontext(path) if path.is_dir() else plain_file(path, max_mb) as plain:
        if plain == path:
            yield path
            return
        with tempfile.TemporaryDirectory() as folder:
            (named := Path(folder, path.name)).symlink_to(plain)
            try:
                yield named
            except (DataError, UsageError) as error:
                raise type(error)(str(error).removeprefix(f"{named}: ")) from None


def _digest(path: Path) -> str:
    if path.is_dir():
        return store_digest(path)
    with path.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _extents(task: GranuleTask, granule: Loaded, path: Path) -> tuple[Extent, Extent | None]:
    """The granule's extent and, if it may replace an earlier granule of its name, its reach.

    The reach counts the rejected rows, since a correction may withdraw a row by flagging it. So does the extent of a
    granule that has no other rows.
    """
    layers = granule.settings.thinning
    extent = extent_of(granule.observations, layers)
    may_replace = bool(extent.stretches) and extent.first <= task.name_used_until
    if not (may_replace or extent.is_empty):
        return extent, None
    rows = _with_rejected_rows(granule, path)
    return extent_of(rows, layers) if extent.is_empty else extent, extent_of(rows, layers, TO_COMPARE)


def _with_rejected_rows(granule: Loaded, path: Path) -> xr.Dataset:
    if any(name.startswith(REJECTED) for name in granule.observations.attrs):
        with contextlib.suppress(DataError):
            return read_all_rows(path, granule.settings.input)
    return granule.observations
