"""Who does the tasks of a run: children on this machine, or a cluster."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from stream.ledger.tasks import GranuleTask, WindowTask
from stream.parallel.executors import local_workers
from stream.parallel.isolation.pool import Pool
from stream.settings import Settings


class Workers(Protocol):
    @property
    def capacity(self) -> int:
        """How many tasks should be in flight."""

    def run(self, task: GranuleTask | WindowTask) -> Any:
        """Block until the task is done. Called from many threads."""

    def expect(self, backlog: int) -> None:
        """Hear how many tasks there are to do."""

    def hurry(self) -> None:
        """The run is ending, so wait for no worker that is not there."""


class LocalWorkers:
    """One child more than there are cores, so that the next granule is planned by the time that a core is free."""

    def __init__(self, pool: Pool, cores: int) -> None:
        self._pool = pool
        self._cores, self.capacity = cores, cores + 1

    def run(self, task: GranuleTask | WindowTask) -> Any:
        return self._pool.run(task.sharing(self._cores, "local"), task.settings.feed.timeout)

    def expect(self, backlog: int) -> None:
        pass

    def hurry(self) -> None:
        pass


@contextlib.contextmanager
def open_workers(settings: Settings, *, eagerly: bool = False) -> Iterator[Workers]:
    """`eagerly` gets ready for the first granule now and not when it comes."""
    cores = local_workers(settings.cluster)
    with contextlib.closing(Pool(settings.thinning, cores)) as pool:
        if settings.cluster.is_distributed:
            from stream.parallel.cluster.connection import Connection
            from stream.runs.cluster_workers import ClusterWorkers

            with Connection(settings.cluster) as connection:
                yield ClusterWorkers(connection, pool, cores + 1, settings.cluster.shared_files)
        else:
            if eagerly:
                pool.start()
            yield LocalWorkers(pool, cores)
