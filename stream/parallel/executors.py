"""Where the batches of cells are fitted: on Dask's threaded scheduler, or on a `distributed` cluster."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from stream.settings.cluster import ClusterSettings

if TYPE_CHECKING:
    from thinning.tessellation.batches import Executor

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


class Threads:
    """Dask's threaded scheduler, which opens no socket. The compiled fits release the GIL."""

    def __init__(self, pool: ThreadPoolExecutor, workers: int) -> None:
        self._pool = pool
        self.workers = workers

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        import dask.local

        # Bound in a partial, an item is opaque to Dask, which would otherwise search its tuples and lists for keys.
        graph = {("fit", number): (functools.partial(function, item),) for number, item in enumerate(items)}
        if self.workers == 1 or len(graph) == 1:
            return dask.local.get_sync(graph, list(graph))
        # Twice as many tasks as threads are handed out, so that no thread waits for the scheduler between two.
        return dask.local.get_async(self._pool.submit, 2 * self.workers, graph, list(graph))


def local_cores(settings: ClusterSettings) -> int:
    """The number of workers that was asked for, or the cores that the affinity mask and the control group allow."""
    from loky import cpu_count  # Dask has one too, but the driver of a run would import Dask for that alone

    return settings.workers or cpu_count()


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
