"""Where the batches of cells are fitted: on Dask's threaded scheduler, or on a `distributed` cluster."""

import collections
import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from stream.settings.cluster import ClusterSettings

if TYPE_CHECKING:
    from thinning.tessellation.batches import Executor


class Threads:
    """Dask's threaded scheduler, which opens no socket. The compiled fits release the GIL."""

    def __init__(self, pool: ThreadPoolExecutor, workers: int) -> None:
        self._pool = pool
        self.workers = workers

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        """A batch takes about a millisecond, so each thread gets one task, which takes batches until none is left."""
        import dask.local

        work = _Work(function, list(items))
        graph = {("fit", thread): (work.do,) for thread in range(min(self.workers, len(work.results)))}
        with contextlib.closing(work):
            if len(graph) > 1:
                dask.local.get_async(self._pool.submit, self.workers, graph, list(graph), chunksize=1)
            else:
                dask.local.get_sync(graph, list(graph))
        return work.results

    def share(self, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        """As `map`, for steps that are too short for a scheduler. The calling thread takes part."""
        work = _Work(function, items)
        helpers = [self._pool.submit(work.do) for _ in range(min(self.workers, len(items)) - 1)]
        work.do()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
        return work.results


class _Work:
    """Items that any number of threads take in turn."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function = function
        self._waiting = collections.deque(enumerate(items))
        self.results: list[Any] = [None] * len(items)

    def do(self) -> None:
        while True:
            try:
                number, item = self._waiting.popleft()
            except IndexError:
                return
            try:
                self.results[number] = self._function(item)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        """Drop what no thread has begun, so that an error or Ctrl-C need not wait for it."""
        self._waiting.clear()


def local_cores(settings: ClusterSettings) -> int:
    """The number of workers that was asked for, or the cores that the affinity mask and the control group allow."""
    if settings.workers:
        return settings.workers
    from loky import cpu_count  # Dask has one too, but the driver of a run would import Dask for that alone

    return cpu_count()


@contextlib.contextmanager
def open_executor(settings: ClusterSettings | None = None) -> Iterator["Executor"]:
    """The executor that the [cluster] table asks for, to be passed to `thinning.thin`.

    Examples
    --------
    >>> import stream, thinning
    >>> with stream.open_executor() as executor:
    ...     kept = thinning.thin(stream.simulate(duration="3min", grid_step=50), executor=executor)
    >>> kept.sizes["obs"] > 0
    True
    """
    settings = settings or ClusterSettings()
    if settings.is_distributed:
        from stream.parallel.cluster.connection import Connection

        with Connection(settings) as connection:
            connection.wait()
            yield connection
    else:
        workers = local_cores(settings)
        with ThreadPoolExecutor(workers, thread_name_prefix="fit") as pool:
            yield Threads(pool, workers)
