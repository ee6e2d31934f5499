"""The threads of this process."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from stream.settings.cluster import ClusterSettings


class Threads:
    """Dask's local scheduler on a pool of threads. It opens no socket, and the compiled fits release the GIL."""

    def __init__(self, pool: ThreadPoolExecutor, workers: int) -> None:
        self._pool = pool
        self.workers = workers

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        """The function's result for each item, which is a Dask task of its own."""
        import dask.local
        import dask.threaded

        graph = {("fit", number): (partial(function, item),) for number, item in enumerate(items)}
        get = partial(dask.threaded.get, pool=self._pool) if self.workers > 1 else dask.local.get_sync
        return list(get(graph, list(graph)))

    def share(self, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        """As `map`, for the steps around the fits, which are too short for a scheduler."""
        return list((self._pool.map if self.workers > 1 else map)(function, items))


def local_cores(settings: ClusterSettings) -> int:
    """The number of workers that was asked for, or the cores that the affinity mask and the control group allow."""
    if settings.workers:
        return settings.workers
    from loky import cpu_count  # Dask has one too, but the driver of a run would import Dask for that alone

    return cpu_count()


@contextlib.contextmanager
def open_threads(workers: int) -> Iterator[Threads]:
    """So many threads, which start when they are first needed."""
    with ThreadPoolExecutor(workers, thread_name_prefix="fit") as pool:
        yield Threads(pool, workers)
