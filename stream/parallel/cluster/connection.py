"""Calling functions on a `distributed` cluster that may lose its workers or its scheduler."""

import concurrent.futures
import contextlib
import logging
import pickle
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import dask.config
from distributed import Client, KilledWorker

from kernelcore.errors import DataError
from stream.parallel.cluster import history, remote
from stream.parallel.cluster.bundles import deal
from stream.parallel.cluster.errors import ClusterError
from stream.parallel.cluster.link import Link, credentials
from stream.settings.cluster import ClusterSettings

_TIMEOUT = 120.0  # seconds to wait for a running cluster
_QUEUE_TIMEOUT = 12 * 3600.0  # and for jobs in a batch queue
_LOOK_UP = 0.5  # seconds between looks at the cluster while a task runs
_FETCH_TIMEOUT = 600.0
_NOISY = ("distributed", "distributed.client", "dask_jobqueue")


class Connection:
    """An executor for `thinning.thin`. Tasks are submitted again until they are done, so they must be repeatable."""

    def __init__(self, settings: ClusterSettings) -> None:
        self._timeout = settings.timeout or (_QUEUE_TIMEOUT if settings.jobs else _TIMEOUT)
        self._gate = _Gate()
        self._backlog = self._spread = 0
        with contextlib.ExitStack() as stack:
            stack.enter_context(_quiet_dask())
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
        calls = [pickle.dumps((function, item), pickle.HIGHEST_PROTOCOL) for item in items]
        self._spread = len(calls)
        with self._gate.shared():
            outcomes = self._outcomes(calls)
        self._spread = 0
        for number, (_, error) in enumerate(outcomes):
            if isinstance(error, KilledWorker):
                # Dask blames every task that was on a worker when it died, so each call is run again alone.
                with self._gate.alone():
                    (outcomes[number],) = self._outcomes([calls[number]])
                error = outcomes[number].error
            if isinstance(error, KilledWorker):
                raise DataError("it killed every worker that ran it, perhaps for lack of memory")
            if error:
                raise error
        return [outcome.result for outcome in outcomes]

    def _outcomes(self, calls: list[bytes]) -> list[remote.Reply]:
        outcomes: list[remote.Reply] = []
        while len(outcomes) < len(calls):
            client = self.wait()
            tasks = deal(calls[len(outcomes) :], self.workers)
            futures = []
            try:
                for task in tasks:
                    # The scheduler remembers each group of tasks, and a key that is not a tuple is its own group.
                    key = "tsvr", uuid.uuid4().hex
                    with history.in_our_span():
                        futures.append(client.submit(remote.run_calls, remote.identity(), pickle.dumps(task), key=key))
                for task, future in zip(tasks, futures, strict=True):
                    outcomes += self._replies(client, future, len(task))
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
    """Dask logs tracebacks for what is handled here, and warns of arrays that are meant to travel."""
    levels = {logger: logger.level for logger in map(logging.getLogger, _NOISY)}
    try:
        for logger in levels:
            logger.setLevel(logging.CRITICAL)
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1TB"}):
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)
