"""What a child does with a task. It writes temporary files only, so a task can be run twice or not to its end."""

import contextlib
from collections.abc import Iterator

import xarray as xr

import thinning
from stream import pipeline
from stream.feeds.fetching import digest_of, fetched
from stream.feeds.sources import Source, is_url, look_at
from stream.ledger.tasks import LARGE, Assembled, ChangedError, GranuleTask, LargeError, Thinned, WindowTask
from stream.loading import load
from stream.parallel.executors import open_executor
from stream.parallel.isolation.child import Parent
from stream.runs.results import write_granule, write_window
from stream.settings.cluster import ClusterSettings
from thinning.observations import DIMENSION


def perform(task: GranuleTask | WindowTask, parent: Parent) -> Thinned | Assembled:
    return write_window(task) if isinstance(task, WindowTask) else _thin_granule(task, parent)


def _thin_granule(task: GranuleTask, parent: Parent) -> Thinned:
    settings = task.settings
    with _unchanged(task.source), fetched(task.source, settings.input.max_unpacked_mb) as path:
        digest = digest_of(path)
        if digest in task.known:
            return Thinned(digest)
        granule = load(path, settings)
    if settings.windows.length:
        pipeline.times_of(granule.observations)
    spread = task.cores > 1 and granule.observations.sizes[DIMENSION] >= LARGE
    if spread and task.place == "worker":
        raise LargeError
    chunks = list(pipeline.plan(granule, settings.feed.chunk))
    return write_granule(task, digest, granule, chunks, _fit(chunks, task, parent, spread))


def _fit(chunks: list[pipeline.Chunk], task: GranuleTask, parent: Parent, spread: bool) -> list[xr.Dataset]:
    if task.place == "driver":
        # A small granule travels once, whole. The cells of a large one go to all the workers, round by round.
        if spread and len(chunks) < task.cores:
            return [pipeline.fit(chunk, parent) for chunk in chunks]
        return list(parent.map(thinning.fit, [chunk.plan for chunk in chunks]))
    parent.take_turn()
    with open_executor(ClusterSettings(workers=task.cores if task.place == "local" else 1)) as threads:
        return [pipeline.fit(chunk, threads) for chunk in chunks]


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
