"""Calling functions on a `distributed` cluster that may lose its workers or its scheduler."""

import concurrent.futures
import contextlib
import itertools
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import dask.config
from distributed import Client, Future, KilledWorker

from kernelcore.errors import DataError
from stream.parallel.cluster import history, remote
from stream.parallel.cluster.bundles import deal
from stream.parallel.cluster.errors import ClusterError
from stream.parallel.cluster.link import Link, credentials
from stream.parallel.cluster.remote import Parcel
from stream.parallel.threads import local_cores, open_threads
from stream.settings.cluster import ClusterSettings

_TIMEOUT = 120.0  # seconds to wait for a running cluster
_QUEUE_TIMEOUT = 12 * 3600.0  # and for jobs in a batch queue
_LOOK_UP = 0.5  # seconds between looks at the cluster while a task runs
_FETCH_TIMEOUT = 600.0
_NOISY = ("distributed", "distributed.client", "dask_jobqueue")
_DASK_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1TB", "distributed.admin.low-level-log-length": 0}


class Connection:
    """An executor for `thinning.thin`. Tasks are submitted again until they are done, so they must be repeatable."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._timeout = settings.timeout or (_QUEUE_TIMEOUT if settings.jobs else _TIMEOUT)
        self._gate = _Gate()
        self._backlog = self._spread = 0
        with contextlib.ExitStack() as stack:
            stack.enter_context(_quiet_dask())
            self._threads = stack.enter_context(open_threads(local_cores(settings)))
            address = settings.scheduler
            security = credentials(settings)
            if address and security and "://" not in address:
                address = f"tls://{address}"
            if settings.jobs:
                from stream.parallel.cluster.jobs import batch_cluster

                cluster = batch_cluster(settings.jobs, lambda: max(self._backlog, self._spread))
                address, security = stack.enter_context(cluster)
            self._link = stack.enter_context(contextlib.closing(Link(settings, address, security)))
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.hurry()
        self._stack.close()

    @property
    def workers(self) -> int:
        """The threads of all the workers that are there now."""
        return self._link.threads

    def expect(self, backlog: int) -> None:
        """Hear how many tasks there are to do, which sizes an adaptive cluster."""
        self._backlog = backlog

    def hurry(self) -> None:
        """From now on, wait for no scheduler or worker that is not there."""
        self._timeout = 0.0

    def wait(self) -> Client:
        """Wait until the cluster has a worker, and no longer than the deadline."""
        with self._link.changed:
            while not ((client := self._link.client) and self._link.threads):
                self._keep_deadline()
                self._link.changed.wait(_LOOK_UP)
        return client

    def call(self, function: Callable[[Any], Any], item: Any) -> Any:
        return self.map(function, [item])[0]

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> list[Any]:
        calls = [Parcel.of((function, item)) for item in items]
        return self._results([_Task(some) for some in self._dealt(calls)], calls.__getitem__)

    def share(self, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        """As `map`, but on this process's threads, for steps that are too short to send anywhere."""
        return self._threads.share(function, items)

    @contextlib.contextmanager
    def holding(self, items: list[Any], /) -> Iterator["Held"]:
        """Items that travel once, with the first call on them, and stay on the workers until the block ends."""
        lots = [_Lot(some) for some in self._dealt([Parcel.of(item) for item in items])]
        try:
            yield Held(self._results, items, lots)
        finally:
            for lot in lots:
                lot.release()

    def _dealt(self, parcels: list[Parcel]) -> list[list[Parcel]]:
        self.wait()
        return deal(parcels, self.workers)

    def _results(self, tasks: list["_Task"], whole_call: Callable[[int], Parcel]) -> list[Any]:
        """The result of each call of the tasks. `whole_call` gives one by its number, with all its arguments."""
        self._spread = sum(len(task.calls) for task in tasks)
        with self._gate.shared():
            outcomes = self._outcomes(tasks)
        self._spread = 0
        for number, (_, error) in enumerate(outcomes):
            if isinstance(error, KilledWorker):
                # Dask blames every task that was on a worker when it died, so each call is run again alone.
                with self._gate.alone():
                    (outcomes[number],) = self._outcomes([_Task([whole_call(number)])])
                error = outcomes[number].error
            if isinstance(error, KilledWorker):
                raise DataError("it killed every worker that ran it, perhaps for lack of memory")
            if error:
                raise error
        return [outcome.result for outcome in outcomes]

    def _outcomes(self, tasks: list["_Task"]) -> list[remote.Reply]:
        outcomes: list[remote.Reply] = []
        while tasks:
            client = self.wait()
            futures = []
            try:
                for task in tasks:
                    futures.append(task.submit(client))
                for future in futures:
                    outcomes += self._replies(client, future, len(tasks[0].calls))
                    tasks = tasks[1:]
            except ClusterError:
                raise
            except Exception as error:
                lost = isinstance(error, OSError | concurrent.futures.CancelledError)
                if not lost and client is self._link.client and client.status == "running":
                    raise ClusterError(
                        f"the cluster cannot run tsvr; is it installed on every node? ({error})"
                    ) from None
                self._keep_deadline()
                time.sleep(0.1)
            finally:
                for future in futures:
                    future.release()
        return outcomes

    def _replies(self, client: Client, future: Any, count: int) -> list[remote.Reply]:
        while True:
            try:
                # Waiting and fetching are apart, because a timeout in the middle of a fetch breaks Dask's client.
                future.exception(timeout=_LOOK_UP)
                return future.result(timeout=_FETCH_TIMEOUT)
            except KilledWorker as error:
                return [remote.Reply(error=error)] * count
            except TimeoutError:
                if client is not self._link.client:
                    raise ConnectionError from None
                self._keep_deadline()

    def _keep_deadline(self) -> None:
        link = self._link
        if link.fault:
            raise ClusterError(*link.fault.args)
        if not link.threads and time.monotonic() > link.last_usable + self._timeout:
            raise ClusterError(f"{link.lack}; gave up after {self._timeout:g} s (cluster.timeout)")


class _Lot:
    """Items that lie together on one worker, as the result of a task. If the worker dies, Dask runs that again."""

    def __init__(self, parcels: list[Parcel]) -> None:
        self.parcels = parcels
        self._future: Future | None = None

    def on(self, client: Client) -> Future:
        """The items on the client's cluster. They are sent if it does not have them."""
        if not self._future or self._future.client is not client or self._future.status in ("error", "cancelled"):
            self.release()
            self._future = _submit(client, remote.open_parcels, self.parcels)
        return self._future

    def release(self) -> None:
        if self._future:
            self._future.release()


class _Task(NamedTuple):
    calls: list[Parcel]
    lot: _Lot | None = None  # the first argument of each call

    def submit(self, client: Client) -> Future:
        return _submit(client, remote.run_calls, self.calls, self.lot and self.lot.on(client))


class Held(NamedTuple):
    """Items that a `Connection` keeps on its workers."""

    results: Callable[[list[_Task], Callable[[int], Parcel]], list[Any]]
    items: list[Any]
    lots: list[_Lot]

    def map(self, function: Callable[[Any, Any], Any], others: Iterable[Any], /) -> list[Any]:
        """The function's result for each held item and the other that goes with it."""
        others = list(others)
        calls = (Parcel.of((function, other)) for other in others)
        tasks = [_Task(list(itertools.islice(calls, len(lot.parcels))), lot) for lot in self.lots]
        return self.results(tasks, lambda number: Parcel.of((function, self.items[number], others[number])))


def _submit(client: Client, function: Callable[..., Any], *arguments: Any) -> Future:
    # The scheduler remembers each group of tasks, and a key that is not a tuple is its own group.
    with history.in_our_span():
        return client.submit(function, remote.identity(), *arguments, key=("tsvr", uuid.uuid4().hex))


class _Gate:
    """Lets many through together, or one alone."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._changed = threading.Condition()
        self._inside = 0

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        with self._entrance, self._changed:
            self._inside += 1
        try:
            yield
        finally:
            with self._changed:
                self._inside -= 1
                self._changed.notify_all()

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self._entrance:
            with self._changed:
                self._changed.wait_for(lambda: not self._inside)
            yield


@contextlib.contextmanager
def _quiet_dask() -> Iterator[None]:
    """Dask logs tracebacks for what is handled here, and warns of arrays that are meant to travel, or keeps them."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _NOISY)}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with dask.config.set(_DASK_CONFIG):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
