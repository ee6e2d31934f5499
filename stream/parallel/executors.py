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
    """Dask's threaded scheduler, which opens no socket. The compiled fits release the GIL.

    The calling thread is one of the `workers`, and the pool of `helpers` holds the others.
    """

    def __init__(self, helpers: ThreadPoolExecutor, workers: int) -> None:
        self._helpers = helpers
        self.workers = workers

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        """A batch takes about a millisecond, so each thread gets one task, which takes batches until none is left."""
        import dask.local

        work = _Work(function, list(items))
        takers = [*[self._helpers] * (min(self.workers, len(work.results)) - 1), dask.local.SynchronousExecutor()]
        graph = {("fit", number): (work.do,) for number in range(len(takers))}
        dask.local.get_async(lambda *task: takers.pop(0).submit(*task), len(graph), graph, list(graph), chunksize=1)
        return work.results

    def share(self, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        """As `map`, for steps that are too short for a scheduler. The calling thread takes the first item."""
        work = _Work(function, items)
        first = work.take()
        helping = [self._helpers.submit(work.do) for _ in range(min(self.workers, len(items)) - 1)]
        work.do(first)
        for helper in helping:
            if not helper.cancel():
                helper.result()
        return work.results


class _Work:
    """Items that any number of threads take in turn."""

    def __init__(self, function: Callable[[Any], Any], items: Sequence[Any]) -> None:
        self._function = function
        self._waiting = collections.deque(enumerate(items))
        self.results: list[Any] = [None] * len(items)

    def take(self) -> tuple[int, Any] | None:
        """The next item, after its number."""
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def do(self, taken: tuple[int, Any] | None = None) -> None:
        """Work on an item that was taken, and on until none is left. An error or Ctrl-C drops those not yet begun."""
        try:
            while taken := taken or self.take():
                number, item = taken
                self.results[number], taken = self._function(item), None
        finally:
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
        with ThreadPoolExecutor(max(workers - 1, 1), thread_name_prefix="fit") as helpers:
            yield Threads(helpers, workers)
