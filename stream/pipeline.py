"""The two-stage pipeline: the next chunks are fetched, decoded and tessellated while the current one is fitted."""

import queue
import threading
from collections.abc import Generator, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import xarray as xr

import thinning
from kernelcore.errors import DataError
from stream.settings.feed import FeedSettings
from stream.windows.coverage import coverage_attributes
from thinning.observations import DIMENSION, REJECTED
from thinning.settings import Settings
from thinning.tessellation.batches import Executor

Item = TypeVar("Item")
MAX_CHUNKS = 10_000
_END = object()


def thin_stream(
    granules: Iterable[xr.Dataset],
    settings: Settings | None = None,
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
    settings, overrides, executor
        As for `thinning.thin`.
    chunk
        Cut the granules into stretches of this length, such as "3min", and thin each alone.
    ahead
        How many planned chunks may wait for the fit. A faster source is made to wait.
    """
    settings = (settings or Settings()).replacing(**overrides)
    seconds = FeedSettings.checked({"chunk": chunk}).chunk
    plans = (thinning.plan(rows, settings) for granule in granules for _, rows in cut(granule, seconds))
    return _fit_each(_drawn_ahead(plans, max(ahead, 1)), executor)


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
    if "time" not in observations.variables:
        raise DataError("has no times, which chunks and windows need; name them with --time")
    return observations["time"].values


def _fit_each(plans: Generator[Any, None, None], executor: Executor | None) -> Generator[xr.Dataset, None, None]:
    try:
        for plan in plans:
            yield thinning.fit(plan, executor=executor)
    finally:
        plans.close()


def _drawn_ahead(items: Iterator[Item], ahead: int) -> Generator[Item, None, None]:
    """Run an iterator in a thread of its own, at most `ahead` items in front of its consumer."""
    ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
    room, abandoned = threading.Semaphore(ahead), threading.Event()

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
