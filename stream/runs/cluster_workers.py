"""Placing the tasks of a run on a cluster so that little data moves."""

import contextlib
import functools
import logging
import math
import threading
import time
from typing import Any

from stream.feeds.sources import is_url, look_at
from stream.ledger.folder import RECORD
from stream.ledger.tasks import GranuleTask, LargeError, UnseenError, WindowTask
from stream.parallel.cluster.bundles import Bundler
from stream.parallel.cluster.connection import Connection
from stream.parallel.isolation.pool import Pool
from thinning.settings import Settings

log = logging.getLogger(__name__)

_IN_FLIGHT_PER_CORE = 3  # tasks: one running, one queued on the worker, and one on its way there or back
_MAX_IN_FLIGHT = 2048
_LOOK_AGAIN = 300.0  # seconds; a network file system may be slow to show a new file
_pool_lock = threading.Lock()


class ClusterWorkers:
    """A task runs whole on a worker that sees the files. Otherwise the driver reads and writes, and arrays travel."""

    def __init__(self, connection: Connection, pool: Pool, children: int, shared_files: bool | None) -> None:
        self._connection, self._pool, self._shared = connection, pool, shared_files
        # A child that waits for the cluster uses memory and no core.
        self._children = threading.Semaphore(4 * children)
        self._unseen_until = math.inf if shared_files is False else 0.0
        self._bundler, self._backlog = Bundler(connection.call), 0
        self.hurry = connection.hurry

    def expect(self, backlog: int) -> None:
        self._backlog = backlog
        self._connection.expect(backlog)

    @property
    def capacity(self) -> int:
        return min(self._slots * self._bundle_size, _MAX_IN_FLIGHT)

    @property
    def _slots(self) -> int:
        return _IN_FLIGHT_PER_CORE * max(self._connection.workers, 1)

    @property
    def _bundle_size(self) -> int:
        """Granules share a task only while there are enough to keep every core busy."""
        return max(1, min(self._bundler.worthwhile, min(self._backlog, _MAX_IN_FLIGHT) // self._slots))

    def run(self, task: GranuleTask | WindowTask) -> Any:
        self._connection.wait()
        cores, unseen = self._connection.workers, False
        if time.monotonic() >= self._unseen_until:
            try:
                with contextlib.suppress(LargeError):
                    return self._bundler.call(_run_on_worker, task.sharing(cores, "worker"), self._bundle_size)
            except UnseenError:
                unseen = True
        with self._children:
            result = self._pool.run(task.sharing(cores, "driver"), task.settings.feed.timeout, self._connection)
        if unseen and self._shared is None:
            if not self._unseen_until:
                log.warning("the workers do not see the files, so the driver reads and writes them")
            self._unseen_until = time.monotonic() + _LOOK_AGAIN
        return result


def _run_on_worker(task: GranuleTask | WindowTask) -> Any:
    """In a child of the worker: a bad file then cannot kill it, and its threads share no netCDF library."""
    if not look_at(str(task.folder / RECORD)).stamp:
        raise UnseenError
    if isinstance(task, GranuleTask) and not is_url(task.source.path) and look_at(task.source.path) != task.source:
        raise UnseenError
    with _pool_lock:
        pool = _worker_pool(task.settings.thinning)
    try:
        return pool.run(task, task.settings.feed.timeout)
    except ChildProcessError:
        raise
    except OSError as error:
        # No credentials, no route or a read-only mount here. If the fault is real, the driver will meet it too.
        raise UnseenError from error


@functools.lru_cache(maxsize=1)
def _worker_pool(settings: Settings) -> Pool:
    return Pool(settings, turns=_MAX_IN_FLIGHT)  # the worker's threads are the limit
