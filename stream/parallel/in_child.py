"""What runs inside a child process around the calls that it is sent. The template answers its calls in the same way."""

import contextlib
import copy
import fcntl
import gc
import os
import pkgutil
import signal
import sys
import tempfile
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil

from kernelcore.errors import DataError, UsageError
from stream.parallel.process import Outcome

UNTIMED = "untimed"  # while the scratch folder of a child holds a file of this name, its deadline stands still


def main(calls: Connection, lifeline: Connection, scratch: str) -> None:
    """The life of a child. It keeps its temporary files in `scratch`, which others remove."""
    # Linux ends a process at this signal, even one that hangs with the GIL. Other systems would ignore it.
    signal.signal(signal.SIGIO, signal.SIG_DFL if sys.platform == "linux" else lambda *_: os._exit(1))
    end_with_caller(lifeline)
    tempfile.tempdir = scratch
    _stop_the_clock_while_compiling(Path(scratch, UNTIMED))
    gc.set_threshold(200_000)
    serve(calls, Path(scratch))
    os._exit(0)  # without waiting for the threads of libraries


def end_with_caller(lifeline: Connection) -> None:
    """Have the kernel send SIGIO when the other end is closed or written to."""
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    if lifeline.poll():
        signal.raise_signal(signal.SIGIO)


def serve(calls: Connection, scratch: Path | None = None) -> None:
    """Answer calls until the caller has gone."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            function, arguments = calls.recv()
            calls.send(_run(function, arguments, scratch))


def _stop_the_clock_while_compiling(marker: Path) -> None:
    """Some data need more than the template has compiled. That is no fault of theirs, so it counts for no deadline."""
    from numba.core import event

    class Marker(event.Listener):
        depth = 0  # compiling one function compiles those that it calls

        def on_start(self, _: event.Event) -> None:
            self.depth += 1
            with contextlib.suppress(OSError):
                marker.touch()

        def on_end(self, _: event.Event) -> None:
            self.depth -= 1
            if not self.depth:
                marker.unlink(missing_ok=True)

    event.register("numba:compile", Marker())


def _run(function: str, arguments: tuple[Any, ...], scratch: Path | None) -> Outcome:
    """Call "module:function"."""
    try:
        if scratch:  # cleaners of /tmp remove it from under a quiet daemon
            scratch.mkdir(mode=0o700, exist_ok=True)
        return Outcome(pkgutil.resolve_name(function)(*arguments))
    except Exception as error:
        failure = _portable(error)
    # A C library that has met a damaged file may hold on to it, and would then misread the file once it is whole.
    inherited = (0, 1, 2)
    return Outcome(error=failure, is_sound=all(file.fd in inherited for file in psutil.Process().open_files()))


def _portable(error: Exception) -> Exception:
    """An error that holds on to nothing, and that the caller can unpickle without the library that raised it."""
    if isinstance(error, DataError | UsageError) or type(error).__module__.startswith("stream."):
        return copy.copy(error)
    if isinstance(error, OSError):
        return OSError(error.errno, error.strerror) if error.errno else OSError(str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return DataError(f"{type(error).__name__}: {error} (in {Path(place.filename).name}, line {place.lineno})")
