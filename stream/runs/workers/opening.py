"""What the driver asks of its workers, and choosing them."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from stream.ledger.tasks import GranuleTask, WindowTask
from stream.parallel.threads import local_cores
from stream.runs.workers.local import LocalWorkers, thinnings, warm_children
from stream.settings import Settings


class Workers(Protocol):
    """Whatever does the tasks of a run."""

    @property
    def capacity(self) -> int:
        """How many tasks should be in flight."""

    def run(self, task: GranuleTask | WindowTask) -> Any:
        """Block until the task is done. Called from many threads."""

    def expect(self, backlog: int) -> None:
        """Hear how many tasks there are to do."""

    def hurry(self) -> None:
        """The run is ending, so wait for no worker that is not there."""


@contextlib.contextmanager
def open_workers(settings: Settings, *, eagerly: bool = False) -> Iterator[Workers]:
    """The workers that the [cluster] table asks for. `eagerly` gets ready for the first granule before it comes."""
    cores = local_cores(settings.cluster)
    with contextlib.closing(warm_children(thinnings(settings), rare_paths=eagerly)) as children:
        if settings.cluster.is_distributed:
            from stream.parallel.cluster.connection import Connection
            from stream.runs.workers.cluster import ClusterWorkers

            with Connection(settings.cluster) as connection:
                yield ClusterWorkers(connection, children, cores, settings.cluster.shared_files)
        else:
            if eagerly:
                children.start_one()
            yield LocalWorkers(children, cores)
