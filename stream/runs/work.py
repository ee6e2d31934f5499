"""What a child does with a task. It writes temporary files only, so a task can be run twice or not to its end.

A granule takes two calls. `stage_one` reads and plans it, and it then waits in the child for `stage_two`. For the
driver of a cluster it is only read: its `unthinned` chunks are thinned elsewhere, and handed to `write_fitted`.
"""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import xarray as xr

import thinning
from stream import pipeline
from stream.feeds.fetching import fetched
from stream.feeds.sources import Source, look_at
from stream.formats.publish import sync
from stream.formats.urls import is_url
from stream.ledger import folder
from stream.ledger.tasks import LARGE, ChangedError, ForecastLateError, GranuleTask, LargeError, OutputError, Thinned
from stream.loading import Loaded
from stream.parallel.executors import open_executor
from stream.runs.receiving import Received, receive
from stream.runs.results import write_granule
from stream.settings.cluster import ClusterSettings
from thinning.observations import DIMENSION, POOL_WIDTH
from thinning.tessellation.batches import Executor


class _Planned(NamedTuple):
    task: GranuleTask
    received: Received
    chunks: list[pipeline.Chunk]


_between_stages: list[_Planned] = []  # at most one


def warm_up(settings: thinning.Settings, rare_paths: bool) -> None:
    """Load or compile the solvers, so that the first granule does not wait for that."""
    thinning.warm_up(settings, rare_paths=rare_paths)


def stage_one(task: GranuleTask) -> Thinned | None:
    """Fetch, read and plan a granule. Gives a result only if the granule is known, and so needs no stage two."""
    _between_stages.clear()
    settings = task.settings
    received = _receive_or_hold(task)
    if (granule := received.granule) is None:
        return Thinned(received.digests)
    if settings.windows.length:
        pipeline.times_of(granule.observations)
    # Reading is most of a pooled image's work, and the driver would have to do that again.
    if task.place == "worker" and _is_worth_spreading(task, granule) and POOL_WIDTH not in granule.observations.attrs:
        raise LargeError
    if task.place == "driver":  # a plan is four times as large as its observations, so those travel
        chunks = list(pipeline.chunks_of(granule, settings.feed.chunk))
    else:
        with _threads(task) as threads:
            chunks = list(pipeline.plan(granule, settings.feed.chunk, threads))
    _between_stages.append(_Planned(task, received, chunks))
    return None


def stage_two() -> Thinned:
    """Fit the planned granule, and write it."""
    (planned,) = _between_stages
    with _threads(planned.task) as threads:
        return write_fitted([pipeline.fit(chunk, threads) for chunk in planned.chunks])


def unthinned() -> tuple[list[tuple[xr.Dataset, thinning.Settings]], bool]:
    """Each chunk with its settings, and whether their cells should be spread over the workers of a cluster."""
    ((task, received, chunks),) = _between_stages
    granule = received.granule
    assert granule
    spread = _is_worth_spreading(task, granule) and len(chunks) < task.cores
    return [(chunk.observations, granule.parts[chunk.part].settings.thinning) for chunk in chunks], spread


def write_fitted(thinned: list[xr.Dataset]) -> Thinned:
    """Write the planned granule, given the kept rows of each chunk."""
    return write_granule(*_between_stages.pop(), thinned)


def _receive_or_hold(task: GranuleTask) -> Received:
    """Look at a task's input, or at its copy. One that is to wait and has no copy gets one."""
    max_mb = task.settings.input.max_unpacked_mb
    if task.copy:
        with fetched(Source(str(task.copy), ""), max_mb) as path:
            return receive(task, path)
    with _unchanged(task.source), fetched(task.source, max_mb) as path:
        try:
            if task.is_behind:
                raise ForecastLateError("an earlier version of it waits")
            return receive(task, path)
        except ForecastLateError as late:
            raise ForecastLateError(late.reason, _copy_to_hold(path, task.folder)) from None


def _copy_to_hold(path: Path, root: Path) -> Path | None:
    """Copy a file or a Zarr store under its own name, and sync it. A download of ours needs none."""
    if path.is_relative_to(root / folder.DOWNLOADS):
        return None
    place = root / folder.HELD / secrets.token_hex(8)
    try:
        place.mkdir(parents=True)
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, place / path.name)
        for written in (*place.rglob("*"), place, place.parent):
            sync(written)
    except OSError as error:
        shutil.rmtree(place, ignore_errors=True)
        raise OutputError(error.errno, error.strerror, str(place.parent)) from None
    return place / path.name


def _threads(task: GranuleTask) -> contextlib.AbstractContextManager[Executor]:
    """Dask's threads, as many as the granule has cores to itself."""
    return open_executor(ClusterSettings(workers=task.local_cores))


def _is_worth_spreading(task: GranuleTask, granule: Loaded) -> bool:
    return task.cores > 1 and granule.observations.sizes[DIMENSION] >= LARGE


@contextlib.contextmanager
def _unchanged(source: Source) -> Iterator[None]:
    """Neither a result nor an error counts if the file moved under the reader, or since it was listed.

    A store may describe a file in one way when listing and in another when asked, so a URL is left to the next listing.
    """
    try:
        yield
    finally:
        if not is_url(source.path) and look_at(source.path) != source:
            raise ChangedError
