"""The trip that every granule makes: `load` and `plan` are stage one, and `fit` and `write` are stage two.

`thin_file` takes one granule through them. `thin_stream` overlaps the stages of many granules with a thread, and
`stream.runs` does so with processes.
"""

import collections
import contextlib
import itertools
import math
import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError
from stream.all_rows import mark_rows
from stream.formats.publish import publishing
from stream.loading import Loaded
from stream.originals import Originals
from stream.parallel.executors import open_executor
from stream.settings import Settings
from stream.settings.feed import FeedSettings
from stream.windows.coverage import coverage_attributes
from stream.writers import formats
from thinning.observations import DIMENSION, REJECTED
from thinning.tessellation.batches import Executor

Item = TypeVar("Item")
MAX_CHUNKS = 10_000
_END = object()

Progress = Callable[[float], object]


class Chunk(NamedTuple):
    """A granule, or one stretch of time of it, that is cut into cells and waits for its fits."""

    start: int | None  # in seconds since 1970; None for a whole granule
    observations: xr.Dataset
    plan: thinning.Plan | None  # None until it is planned, and if it is thinned in another process
    part: int = 0  # which of the granule's kinds of observation


class Output(NamedTuple):
    """What goes into one file: a chunk of each kind of observation, and what was kept of it."""

    start: int | None
    chunks: list[Chunk]
    kept: list[xr.Dataset]
    originals: Originals


def chunks_of(granule: Loaded, chunk_seconds: float | None = None) -> Iterator[Chunk]:
    """Cut a granule into chunks, if a length is given. They have no plans yet."""
    for number, part in enumerate(granule.parts):
        for start, observations in cut(part.observations, chunk_seconds):
            yield Chunk(start, observations, None, number)


def plan(granule: Loaded, chunk_seconds: float | None = None, executor: Executor | None = None) -> Iterator[Chunk]:
    """Cut a granule into chunks, and each chunk into cells."""
    for chunk in chunks_of(granule, chunk_seconds):
        settings = granule.parts[chunk.part].settings.thinning
        yield chunk._replace(plan=thinning.plan(chunk.observations, settings, executor=executor))


def fit(chunk: Chunk, executor: Executor, progress: Progress | None = None) -> xr.Dataset:
    """Fit the cells of a chunk on an executor, and give the rows that are kept."""
    assert chunk.plan
    return thinning.fit(chunk.plan, executor=executor, progress=progress)


def outputs(granule: Loaded, chunks: list[Chunk], thinned: list[xr.Dataset]) -> Iterator[Output]:
    """Sort the thinned chunks into files. A record that passes through goes with the last chunk to start before it."""
    starts: list[int | None] = [*sorted({chunk.start for chunk in chunks if chunk.start is not None})] or [None]
    edges = [-math.inf, *(start - 1 for start in starts[1:] if start is not None), math.inf]
    members = collections.defaultdict(list)
    for number, chunk in enumerate(chunks):
        members[chunk.start].append(number)
    for start, (begin, end) in zip(starts, itertools.pairwise(edges), strict=True):
        originals = {key: original.during(begin, end) for key, original in granule.originals.items()}
        yield Output(start, [chunks[i] for i in members[start]], [thinned[i] for i in members[start]], originals)


def write(granule: Loaded, output: Output, path: Path) -> None:
    """Write straight to `path`. The caller publishes the file."""
    parts = []
    for chunk, kept in zip(output.chunks, output.kept, strict=True):
        part = granule.parts[chunk.part]
        parts.append((kept if part.every_row is None else mark_rows(kept, part.every_row), part.settings.output))
    formats.write_in_place(parts, path, output.originals)


def thin_file(granule: Loaded, target: Path, progress: Progress | None = None) -> list[xr.Dataset]:
    """Thin one granule into a file, on all the workers that its settings ask for. Returns each kind's kept rows."""
    with open_executor(granule.settings.cluster) as executor:
        chunks = list(plan(granule, executor=executor))
        thinned = [fit(chunk, executor, progress) for chunk in chunks]
    (output,) = outputs(granule, chunks, thinned)
    with publishing(target) as temporary:
        write(granule, output, temporary)
    return thinned


def thin_stream(
    granules: Iterable[xr.Dataset],
    settings: thinning.Settings | Settings | None = None,
    *,
    chunk: str | float | None = None,
    executor: Executor | None = None,
    ahead: int = 2,
    **overrides: Any,
) -> Generator[xr.Dataset, None, None]:
    """Thin each dataset as `thinning.thin` would, in order, while a second thread draws and plans the next.

    Parameters
    ----------
    granules
        Datasets of observations. Pass a lazy iterable, such as `map(stream.read, paths)`, to overlap the reading too.
        An error that it raises is raised here, after the results that came before it.
    settings, overrides
        As for `thinning.thin`. Of a whole `stream.Settings`, the tables [thinning], [products] and [cluster] count.
    executor
        Where the cells are fitted; by default on Dask's threads, one for each core.
    chunk
        Cut the granules into stretches of this length, such as "3min", and thin each alone.
    ahead
        How many planned chunks may wait for the fit. A faster source is made to wait.

    Examples
    --------
    >>> import stream
    >>> granule = stream.simulate(duration="6min", grid_step=50)
    >>> len(list(stream.thin_stream([granule], chunk="3min", keep=0.2)))
    2
    """
    run = settings if isinstance(settings, Settings) else Settings(thinning=settings or thinning.Settings())
    run.thinning.replacing(**overrides)  # a wrong one is refused now, and not with the first result
    seconds = FeedSettings.checked({"chunk": chunk}).chunk

    def chunks() -> Iterator[Chunk]:
        for observations in granules:
            own = run.for_product(observations.attrs.get("product"))
            own = own.model_copy(update={"thinning": own.thinning.replacing(**overrides)})
            yield from plan(Loaded(observations, own), seconds)

    workers = contextlib.nullcontext(executor) if executor else open_executor(run.cluster)
    return _fit_each(_drawn_ahead(chunks(), max(ahead, 1)), workers)


def cut(observations: xr.Dataset, seconds: float | None) -> Iterator[tuple[int | None, xr.Dataset]]:
    """The chunks `[start, start + seconds)` that hold data, each with its start in seconds since 1970."""
    if seconds is None or not observations.sizes.get(DIMENSION):
        yield None, observations
        return
    time = times_of(observations)
    starts = time.astype("datetime64[s]").astype(np.int64) // int(seconds) * int(seconds)
    order = np.argsort(starts, kind="stable")
    edges = np.flatnonzero(np.diff(starts[order])) + 1
    if len(edges) >= MAX_CHUNKS:
        raise DataError(f"would be cut into {len(edges) + 1:,} chunks, and the limit is {MAX_CHUNKS:,}")
    attributes = observations.attrs
    for rows in np.split(order, edges):
        part = observations.isel({DIMENSION: rows})
        part.attrs = attributes | coverage_attributes(time[rows])
        yield int(starts[rows[0]]), part
        # Rejected rows may have no time. The first chunk carries their counts, so that sums over chunks are right.
        attributes = {name: 0 if name.startswith(REJECTED) else value for name, value in attributes.items()}


def times_of(observations: xr.Dataset) -> np.ndarray:
    """The time of each row. Observations without times are refused."""
    if "time" not in observations.variables:
        raise DataError("has no times, which chunks and windows need; name them with --time")
    return observations["time"].values


def _fit_each(
    chunks: Generator[Chunk, None, None], workers: contextlib.AbstractContextManager[Executor]
) -> Generator[xr.Dataset, None, None]:
    with contextlib.closing(chunks), workers as executor:
        for chunk in chunks:
            yield fit(chunk, executor)


def _drawn_ahead(items: Iterator[Item], ahead: int) -> Generator[Item, None, None]:
    """Run an iterator in a thread of its own, at most `ahead` items in front of its consumer."""
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room = threading.Semaphore(ahead)
    abandoned = threading.Event()

    def draw() -> None:
        item = None
        while item is not _END and room.acquire() and not abandoned.is_set():
            try:
                ready.put((item := next(items, _END), None))
            except BaseException as error:
                ready.put((item := _END, error))

    # A daemon thread, because a live source may block for ever.
    threading.Thread(target=draw, name="stage-one", daemon=True).start()
    try:
        while True:
            item, error = ready.get()
            if error:
                raise error
            if item is _END:
                return
            room.release()
            yield item
    finally:
        abandoned.set()
        room.release()
