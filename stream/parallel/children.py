"""Child processes, so that a file that crashes or hangs a C library costs one granule.

Each child is a loky executor of one process. A pool of several would lose all its tasks when one process dies.
"""

import contextlib
import functools
import math
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import loky
from loky.backend import resource_tracker

from kernelcore.errors import DataError
from stream.parallel import in_child
from stream.parallel.cluster.errors import ClusterError
from stream.parallel.environment import ONE_THREAD

# The present folder may be a feed, which must not supply modules.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}
_CHILD_ENVIRONMENT = {
    **ONE_THREAD,
    **_SAFE_PATH,
    "PYTHONFAULTHANDLER": "",  # a crash is reported in one line, by the parent
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # or loky replaces a child that holds a large granule between two calls
    # glibc would hand the arrays of each granule back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
_LOOK_EVERY = 0.25  # seconds between looks at whether a child's time counts
_MOST_SPARES = 3
_spares: list["Child"] = []  # left by earlier runs of this process, so that the next need not wait for the imports
_starting = threading.Lock()
os.register_at_fork(after_in_child=_spares.clear)  # the threads that talk to them are not forked


class HungError(DataError):
    """A call did not end in its time."""


class Child:
    """One process. Functions are named as "module:function", so that the parent need not import their libraries."""

    def __init__(self) -> None:
        self._is_sound = True
        self._lifeline, their_end = multiprocessing.Pipe()
        with _starting, their_end:
            _leave_unusable_folder()
            # A Dask nanny makes its worker a daemon, which Python allows no children for fear of orphans.
            multiprocessing.current_process().daemon = False
            _start_cleaners()
            self._executor = loky.ProcessPoolExecutor(
                1, initializer=in_child.end_with_parent, initargs=(their_end,), env=_CHILD_ENVIRONMENT
            )
            with _deaf_to_stop_signals():
                self._executor.submit(os.getpid)  # which starts the process
        self._scratch = tempfile.mkdtemp(prefix="tsvr-")
        resource_tracker.register(self._scratch, "folder")  # which removes it even after kill -9
        # Also called when this process exits, before multiprocessing waits for its children.
        self.close = multiprocessing.util.Finalize(
            self, _end, (self._executor, self._lifeline, self._scratch), exitpriority=30
        )

    @property
    def is_usable(self) -> bool:
        """Nothing is ever sent on the lifeline, so it is readable only once the child has died."""
        return self._is_sound and not self._lifeline.closed and not self._lifeline.poll()

    def call(self, function: str, *arguments: Any, timeout: float | None = None) -> Any:
        """Give the result of a function, or raise its error."""
        self._is_sound = False
        try:
            outcome = self._wait(self._executor.submit(in_child.run, function, arguments), timeout)
        except loky.BrokenProcessPool:
            raise ChildProcessError("its process crashed or was killed, perhaps for lack of memory") from None
        self._is_sound = outcome.is_sound
        if outcome.error:
            raise outcome.error
        return outcome.result

    def share_surroundings(self) -> None:
        """Give the child this process's environment and folder as they are now."""
        _leave_unusable_folder()
        environment = os.environ | _CHILD_ENVIRONMENT
        self.call(f"{in_child.__name__}:adopt", environment, Path.cwd(), Path(self._scratch))

    def _wait(self, future: Future, timeout: float | None) -> in_child.Outcome:
        left = timeout or math.inf
        while left > 0:
            with contextlib.suppress(TimeoutError):
                return future.result(min(left, _LOOK_EVERY))
            if not Path(self._scratch, in_child.UNTIMED).exists():
                left -= min(left, _LOOK_EVERY)
        raise HungError(f"hung, or took more than {timeout:g} s (feed.timeout)")


class Children:
    """Lends children to any number of threads. One is started, and passed to `warm_up`, when none is idle."""

    def __init__(self, warm_up: Callable[[Child], None]) -> None:
        self._warm_up = warm_up
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._is_closed = False

    @contextlib.contextmanager
    def borrow(self) -> Iterator[Child]:
        if self._is_closed:
            raise ClusterError("the run has ended")
        child = _take_usable(self._idle) or self._new_child()
        self._busy.add(child)
        try:
            yield child
        finally:
            self._busy.discard(child)
            if child.is_usable and not self._is_closed:
                self._idle.append(child)
            else:
                child.close()

    def start_one(self) -> None:
        """Have a child ready for the next borrower."""
        with self.borrow():
            pass

    def close(self) -> None:
        """End the children, whatever they are doing, except a few idle ones that become spares."""
        self._is_closed = True
        while self._idle and len(_spares) < _MOST_SPARES:
            _spares.append(self._idle.pop())
        for child in (*self._idle, *self._busy):
            child.close()

    def _new_child(self) -> Child:
        with contextlib.ExitStack() as on_failure:
            try:
                self._busy.add(child := _take_usable(_spares) or Child())
                on_failure.callback(self._busy.discard, child)
                on_failure.callback(child.close)
                child.share_surroundings()
                self._warm_up(child)
            except OSError as error:
                # No fault of the task, so a daemon pauses as it does for a cluster without workers.
                raise ClusterError(f"could not start a child process: {error}") from None
            on_failure.pop_all()
        return child


def _take_usable(children: list[Child]) -> Child | None:
    with contextlib.suppress(IndexError):
        while not (child := children.pop()).is_usable:
            child.close()
        return child
    return None


def _end(executor: loky.ProcessPoolExecutor, lifeline: Connection, scratch: str) -> None:
    executor.shutdown(kill_workers=True)
    lifeline.close()
    resource_tracker.maybe_unlink(scratch, "folder")


def _leave_unusable_folder() -> None:
    """A child must enter the present folder. One that is deleted or closed to us, as after sudo, serves no path."""
    with contextlib.suppress(OSError):
        if os.access(Path.cwd(), os.X_OK):
            return
    os.chdir("/")


@functools.cache
def _start_cleaners() -> None:
    """Start the two small processes that clean up after a kill. They can be configured only through our environment."""
    ours = os.environ.copy()
    theirs = _SAFE_PATH | {"PYTHONWARNINGS": "ignore"}
    os.environ.update(theirs)
    try:
        resource_tracker.ensure_running()
        multiprocessing.resource_tracker.ensure_running()
    finally:
        for name in theirs:
            del os.environ[name]
        os.environ.update(ours)


@contextlib.contextmanager
def _deaf_to_stop_signals() -> Iterator[None]:
    """A child inherits this. Ctrl-C and a service manager signal every process, but the parent says when to stop."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
