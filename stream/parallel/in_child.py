"""What runs inside a child process around the calls that it is sent."""

import atexit
import contextlib
import copy
import fcntl
import functools
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from kernelcore.errors import DataError, UsageError

UNTIMED = "untimed"  # while the scratch folder of a child holds a file of this name, its deadline stands still


class Outcome(NamedTuple):
    """What a call in a child returned or raised."""

    result: Any = None
    error: Exception | None = None
    is_sound: bool = True  # whether the child may be used again


def end_with_parent(lifeline: Connection) -> None:
    """Have the kernel send SIGIO when the parent's end closes, which ends even a child that hangs with the GIL."""
    descriptor = os.dup(lifeline.fileno())
    if sys.platform != "linux":  # where the signal is ignored by default
        signal.signal(signal.SIGIO, lambda *_: os._exit(1))
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        os._exit(1)
    atexit.register(os._exit, 0)  # the parent waits for the end, and a child has nothing to clear up


def adopt(environment: dict[str, str], folder: Path, scratch: Path) -> None:
    """Take on the parent's environment and present folder, and keep temporary files where the parent clears up."""
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    tempfile.tempdir = str(scratch)


@functools.cache
def stop_the_clock_while_compiling() -> None:
    """From now on, the time that Numba takes to compile counts against no deadline. It is no fault of a file's."""
    from numba.core import event

    class Marker(event.Listener):
        depth = 0  # compiling one function compiles those that it calls

        def on_start(self, _: event.Event) -> None:
            self.depth += 1
            with contextlib.suppress(OSError):
                Path(tempfile.gettempdir(), UNTIMED).touch()

        def on_end(self, _: event.Event) -> None:
            self.depth -= 1
            if not self.depth:
                Path(tempfile.gettempdir(), UNTIMED).unlink(missing_ok=True)

    event.register("numba:compile", Marker())


def run(function: str, arguments: tuple[Any, ...]) -> Outcome:
    """Call "module:function"."""
    try:
        if tempfile.tempdir:  # cleaners of /tmp remove it from under a quiet daemon
            Path(tempfile.tempdir).mkdir(mode=0o700, exist_ok=True)
        return Outcome(pkgutil.resolve_name(function)(*arguments))
    except Exception as error:
        failure = _portable(error)
    # A C library that has met a damaged file may hold on to it, and would then misread the file once it is whole.
    inherited = (0, 1, 2)
    return Outcome(error=failure, is_sound=all(file.fd in inherited for file in psutil.Process().open_files()))


def _portable(error: Exception) -> Exception:
    """An error that holds on to nothing, and that the parent can unpickle without the library that raised it."""
    if isinstance(error, DataError | UsageError) or type(error).__module__.startswith("stream."):
        return copy.copy(error)
    if isinstance(error, OSError):
        return OSError(error.errno, error.strerror) if error.errno else OSError(str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return DataError(f"{type(error).__name__}: {error} (in {Path(place.filename).name}, line {place.lineno})")
