"""The parent's end: children that are started when needed and replaced when they die."""

import contextlib
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from multiprocessing.connection import Pipe
from typing import TYPE_CHECKING, Any

from kernelcore.errors import DataError
from stream.parallel.cluster.errors import ClusterError
from stream.parallel.executors import ONE_THREAD
from thinning.settings import Settings

if TYPE_CHECKING:
    from thinning.tessellation.batches import Executor

log = logging.getLogger(__name__)

_GRACE = 5.0  # for a child that its own alarm did not end


class _Server:
    """One for the life of this process, so that only the first run pays for the imports."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen | None = None

    def start(self) -> None:
        with self._lock:
            if self._process and self._process.poll() is None:
                return
            self._control, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [
                        sys.executable,
                        "-P",
                        "-m",
                        "stream.parallel.isolation.server",
                        str(theirs.fileno()),
                        str(os.getpid()),
                    ],
                    pass_fds=[theirs.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.DEVNULL,
                    env=os.environ | ONE_THREAD,
                    process_group=0,  # out of the reach of Ctrl-C
                )

    def fork(self, descriptor: int) -> None:
        self.start()
        socket.send_fds(self._control, [b"."], [descriptor])


SERVER = _Server()


class _Child:
    def __init__(self, settings: Settings) -> None:
        self.pipe, theirs = Pipe()
        try:
            with theirs:
                SERVER.fork(theirs.fileno())
            self.pipe.send((dict(os.environ), settings))
            while (message := self.pipe.recv())[0] == "note":
                log.warning(message[1])
        except (EOFError, ConnectionError):
            self.pipe.close()
            # No fault of the task, so a daemon pauses as it does for a cluster without workers.
            raise ClusterError("could not start a child process, perhaps for lack of memory") from None
        if message[0] == "error":
            self.pipe.close()
            raise message[1]
        self._pid, self._scratch = message[1]

    def ask(self, message: Any, timeout: float) -> tuple[str, Any]:
        started = time.monotonic()
        with contextlib.suppress(EOFError, ConnectionError):
            self.pipe.send(message)
            if self.pipe.poll(min(timeout + _GRACE, 1e6)):
                return self.pipe.recv()
            with contextlib.suppress(ProcessLookupError):
                os.kill(self._pid, signal.SIGKILL)
        if time.monotonic() - started >= timeout:
            raise DataError(f"hung, or took more than {timeout:g} s (feed.timeout)")
        raise ChildProcessError("its process crashed or was killed, perhaps for lack of memory")

    def close(self) -> None:
        self.pipe.close()
        shutil.rmtree(self._scratch, ignore_errors=True)


class Pool:
    """Runs each task in a child of its own. Any number of threads may call it, and `turns` of them fit at a time."""

    def __init__(self, settings: Settings, turns: int) -> None:
        self._settings = settings
        self._turns = threading.Semaphore(turns)
        self._idle: list[_Child] = []

    def start(self) -> None:
        """Have one child ready, which takes as long as the imports and any compiling."""
        self._idle.append(self._take())

    def run(self, task: Any, timeout: float, cluster: "Executor | None" = None) -> Any:
        child = self._take()
        try:
            with contextlib.ExitStack() as turn:
                kind, content = child.ask((task, timeout), timeout)
                while kind not in ("result", "error"):
                    answer = (
                        list(cluster.map(*content)) if cluster and kind == "map" else turn.enter_context(self._turns)
                    )
                    kind, content = child.ask(answer, timeout)
        except BaseException:
            child.close()
            raise
        if kind == "error":
            child.close()  # a C library that has met a damaged file may have leaked it, or worse
            raise content
        self._idle.append(child)
        return content

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> _Child:
        with contextlib.suppress(IndexError):
            while (child := self._idle.pop()).pipe.poll():  # an idle child says nothing, unless it has died
                child.close()
            return child
        return _Child(self._settings)
