"""The template: a process that loads the libraries and solvers once, and of which every child is a forked copy.

It opens no input and starts no Python thread, which makes it safe to fork. All the runs of a process share one. This
module imports little, since a command starts the template before it does anything else.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle

from stream.parallel.process import Process

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_ENVIRONMENT = {
    **ONE_THREAD,
    "PYTHONSAFEPATH": "1",  # the present folder may be a feed, which must not supply modules
    "PYTHONFAULTHANDLER": "",  # a crash is reported in one line, by the caller
    # glibc would hand the arrays of each granule back to the kernel, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(128 << 20),
}
_INSIDE = "stream.parallel.in_template"
_SECONDS_TO_ANSWER = 15.0
_SECONDS_TO_END = 5.0


class Template(Process):
    """A new Python process, which begins by importing `modules`."""

    def __init__(self, *modules: str) -> None:
        calls, their_calls = Pipe()
        lifeline, their_lifeline = Pipe()
        super().__init__(calls, lifeline)
        self._is_starting = True  # which can take any time on a network disk
        theirs = (their_calls.fileno(), their_lifeline.fileno())
        command = [sys.executable, "-c", f"from {_INSIDE} import main; main()", *map(str, theirs), *modules]
        environment = os.environ | _ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
        with their_calls, their_lifeline, _deaf_to_stop_signals():
            self._process = subprocess.Popen(command, env=environment, cwd=_usable_folder(), pass_fds=theirs)

    def share_surroundings(self) -> None:
        """Give it this process's environment and folder as they are now, for the next child to inherit."""
        timeout = None if self._is_starting else _SECONDS_TO_ANSWER
        self.call(f"{_INSIDE}:adopt", os.environ | _ENVIRONMENT, _usable_folder(), timeout=timeout)
        self._is_starting = False

    def fork(self, calls: Connection, lifeline: Connection, scratch: str) -> int:
        """Have a child made with these ends of its connections and this temporary folder. Gives its process number."""
        self._send(f"{_INSIDE}:fork", scratch)
        for end in (calls, lifeline):
            send_handle(self._calls, end.fileno(), self._process.pid)
        return self._receive(_SECONDS_TO_ANSWER)

    def close(self) -> None:
        """End it, and with it its children."""
        with contextlib.suppress(OSError):
            self._lifeline.send(None)
        self._lifeline.poll(_SECONDS_TO_END)
        self._process.kill()
        self._process.wait()


_shared: Template | None = None
_turn = threading.Lock()


def start_template(*modules: str) -> None:
    """Start the shared template ahead of need, so that it imports `modules` while this process gets ready."""
    global _shared
    with _turn, contextlib.suppress(OSError):  # whoever needs it tries again, and reports the error
        _shared = _shared or Template(*modules)


@contextlib.contextmanager
def borrow_template() -> Iterator[Template]:
    """The shared template, for one thread at a time. A new one takes the place of one that has died."""
    global _shared
    with _turn:
        if _shared and not _shared.is_usable:
            end_template()
        _shared = template = _shared or Template()
        template.share_surroundings()
        yield template


@atexit.register
def end_template() -> None:
    """End the shared template, if there is one."""
    global _shared
    if template := _shared:
        _shared = None
        template.close()


def _forget_template() -> None:
    """A fork of this process must not talk to the same template."""
    global _shared, _turn
    _shared = None
    _turn = threading.Lock()


os.register_at_fork(after_in_child=_forget_template)


def _usable_folder() -> str:
    """The present folder, unless it is deleted or closed to us, as after sudo, and so serves no path anyway."""
    with contextlib.suppress(OSError):
        if os.access(folder := os.getcwd(), os.X_OK):  # noqa: PTH109
            return folder
    return "/"


@contextlib.contextmanager
def _deaf_to_stop_signals() -> Iterator[None]:
    """Children inherit this. Ctrl-C and a service manager signal every process, but the caller says when to stop."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
