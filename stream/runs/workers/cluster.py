"""Placing the tasks of a run on a cluster so that little data moves."""

import contextlib
import functools
import logging
import math
import threading
import time
from typing import Any

import thinning
from stream.feeds.sources import Lister, look_at, normalise
from stream.formats.urls import is_url
from stream.ledger.folder import RECORD
from stream.ledger.tasks import GranuleTask, LargeError, UnseenError, WindowTask
from stream.parallel.children import Child, Children
from stream.parallel.cluster.bundles import Bundler
from stream.parallel.cluster.connection import Connection
from stream.runs.workers.local import WORK, on_disk, perform, thinnings, warm_children
from stream.settings.feed import FeedSettings
from thinning.settings import Settings

log = logging.getLogger(__name__)

_IN_FLIGHT_PER_CORE = 3  # tasks: one running, one queued on the worker, and one on its way there or back
_MAX_IN_FLIGHT = 2048
_LOOK_AGAIN = 300.0  # seconds; a network file system may be slow to show a new file
_worker_lock = threading.Lock()


class ClusterWorkers:
    """A task runs whole on a worker that sees the files. Otherwise the driver reads and writes, and arrays travel."""

    def __init__(self, connection: Connection, children: Children, cores: int, shared_files: bool | None) -> None:
        """`cores` are the driver's own."""
        self._connection = connection
        self._children = children
        self._shared = shared_files
        self._own_cores = cores
        self._head_start: threading.Thread | None = None  # starts a child here while a worker starts its own
        # A child that waits for the cluster uses memory and no core.
        self._in_children = threading.Semaphore(2 * cores + 2)
        self._unseen_until = math.inf if shared_files is False else 0.0
        self._bundler = Bundler(connection.call)
        self._backlog = 0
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
        cores = self._connection.workers
        unseen = False
        if time.monotonic() >= self._unseen_until:
            try:
                with contextlib.suppress(LargeError):
                    return self._run_whole(task, cores)
            except UnseenError:
                unseen = True
        if self._head_start:
            self._head_start.join()
        with self._in_children:
            result = perform(task.sharing(cores, "driver"), self._children, self._fit_on_cluster)
        if unseen and self._shared is None:
            if not self._unseen_until:
                log.warning("the workers do not see the files, so the driver reads and writes them")
            self._unseen_until = time.monotonic() + _LOOK_AGAIN
        return on_disk(result)

    def _run_whole(self, task: GranuleTask | WindowTask, cores: int) -> Any:
        """A worker hands back a large granule if it has cores to spare, which it finds out only by reading it."""
        # The driver reads and plans all that is spread, so it must have a core for each granule too.
        may_spread = isinstance(task, GranuleTask) and task.backlog <= min(cores // 2, self._own_cores)
        if may_spread and not self._head_start:
            (thread := threading.Thread(target=self._start_child, name="head-start", daemon=True)).start()
            self._head_start = thread
        return self._bundler.call(_run_on_worker, task.sharing(cores if may_spread else 1, "worker"), self._bundle_size)

    def _start_child(self) -> None:
        with contextlib.suppress(Exception):  # a task that needs a child will meet the error again, and report it
            self._children.start_one()

    def _fit_on_cluster(self, child: Child, timeout: float) -> Any:
        """A small granule travels once, whole. The cells of a large one are spread over all the workers."""
        chunks, spread = child.call(f"{WORK}:unthinned", timeout=timeout)
        if spread:
            thinned = [thinning.thin(*chunk, executor=self._connection) for chunk in chunks]
        else:
            thinned = self._connection.map(_thin, chunks)
        return child.call(f"{WORK}:write_fitted", thinned, timeout=timeout)


def _thin(chunk: tuple[Any, Settings]) -> Any:
    return thinning.thin(*chunk)


def _run_on_worker(task: GranuleTask | WindowTask) -> Any:
    """In a child of the worker: a bad file then cannot kill it, and its threads share no netCDF library."""
    if not _sees_files(task):
        raise UnseenError
    with _worker_lock:
        children = _children_of_worker(thinnings(task.settings))
    try:
        return on_disk(perform(task, children))
    except ChildProcessError:
        raise
    except OSError as error:
        # No credentials, no route or a read-only mount here. If the fault is real, the driver will meet it too.
        raise UnseenError from error


def _sees_files(task: GranuleTask | WindowTask) -> bool:
    """Whether this machine has the task's output folder, its input, and its forecast."""
    if not look_at(str(task.folder / RECORD)).stamp:
        return False
    if isinstance(task, WindowTask):
        return True
    if not task.copy and not is_url(task.source.path) and look_at(task.source.path) != task.source:
        return False
    lister = Lister(FeedSettings())
    try:
        return all(is_url(place) or any(lister.list(normalise(place))) for place in task.settings.forecast_places())
    except OSError:
        return False


@functools.lru_cache(maxsize=1)
def _children_of_worker(ways: tuple[Settings, ...]) -> Children:
    """They stay with the worker for the next run, and end when one with other settings has taken their place."""
    return warm_children(ways)
