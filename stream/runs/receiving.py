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

_LATE = "the forecast does not cover some or all of its times and levels"


class Received(NamedTuple):
    """An input that has been looked at. If its content was known, there are only the digests."""

    digests: tuple[str, ...]
    granule: Loaded | None = None
    extent: Extent | None = None
    reach: Extent | None = None
    forecast_fault: str | None = None  # why it has no background from the forecast, or not for every row


def receive(task: GranuleTask, path: Path) -> Received:
    """Look at the local copy of a task's input."""
    with _unpacked(path, task.settings.input.max_unpacked_mb) as plain:
        digests = tuple(_digest(each) for each in dict.fromkeys([plain, path]))
        if any(map(task.knows, digests)):
            return Received(digests)
        granule, forecast_fault = _load(task, plain, digests)
        return Received(digests, granule, *_extents(task, granule, plain), forecast_fault)


def _load(task: GranuleTask, path: Path, digests: tuple[str, ...]) -> tuple[Loaded, str | None]:
    """Read a granule, and say what is wrong with its forecast. In a daemon, that never makes a granule fail."""
    fault = task.forecast_fault
    if not fault:
        try:
            return _load_with_forecast(task, path, digests)
        except ForecastLateError:
            raise
        except Exception as error:
            if not (task.live and task.settings.forecast_places()):
                raise
            fault = str(error) or type(error).__name__
    # If this fails too, the fault is the granule's own.
    granule = load(path, task.settings, forecast_files=(), cores=task.local_cores)
    if task.may_wait:
        raise ForecastLateError(fault)
    return granule, fault


def _load_with_forecast(task: GranuleTask, path: Path, digests: tuple[str, ...]) -> tuple[Loaded, str | None]:
    """A granule that is being made again gets the forecast that it had, if that is still there."""
    for digest in task.forecasts.keys() & digests:
        with contextlib.suppress(ForecastChangedError):
            granule = load(
                path, task.settings, forecast_files=task.forecasts[digest], live=task.live, cores=task.local_cores
            )
            return granule, _LATE if granule.forecast_is_late else None
    granule = load(path, task.settings, live=task.live, cores=task.local_cores)
    if task.may_wait and (granule.forecast_is_late or not task.settled.issuperset(granule.forecast_files)):
        raise ForecastLateError(_LATE if granule.forecast_is_late else "a file of the forecast has only just changed")
    return granule, _LATE if granule.forecast_is_late else None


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
    passing = [original.passing_rows() for original in granule.originals.values()]
    extent = extent_of([*(part.observations for part in granule.parts), *passing], layers)
    may_replace = bool(extent.stretches) and extent.first <= task.name_used_until
    if not (may_replace or extent.is_empty):
        return extent, None
    rows = [*_with_rejected_rows(granule, path), *passing]
    return extent_of(rows, layers) if extent.is_empty else extent, extent_of(rows, layers, TO_COMPARE)


def _with_rejected_rows(granule: Loaded, path: Path) -> list[xr.Dataset]:
    if not granule.others and any(name.startswith(REJECTED) for name in granule.observations.attrs):
        with contextlib.suppress(DataError):
            return [read_all_rows(path, granule.settings.input)]
    return [part.observations for part in granule.parts]
