"""The child's end of the conversation: it runs one task at a time, under a deadline."""

import contextlib
import signal
import tempfile
import traceback
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from kernelcore.errors import DataError, UsageError


class Parent:
    """What a task may ask of the process that sent it. The deadline starts anew with each answer."""

    def __init__(self, pipe: Connection, timeout: float) -> None:
        self._pipe, self._timeout = pipe, timeout

    def take_turn(self) -> None:
        """End stage one, and wait until a core is free for stage two."""
        self._ask("turn", None)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any], /) -> Iterable[Any]:
        """Run on the parent's cluster."""
        return self._ask("map", (function, list(items)))

    def _ask(self, request: str, content: Any) -> Any:
        _set_deadline(0)
        self._pipe.send((request, content))
        answer = self._pipe.recv()
        _set_deadline(self._timeout)
        return answer


def serve(pipe: Connection) -> None:
    from stream.runs.work import perform

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task, timeout = pipe.recv()
            _set_deadline(timeout)
            try:
                Path(tempfile.gettempdir()).mkdir(mode=0o700, parents=True, exist_ok=True)
                answer: tuple[str, Any] = "result", perform(task, Parent(pipe, timeout))
            except Exception as error:
                answer = "error", _portable(error)
            _set_deadline(0)
            pipe.send(answer)


def _set_deadline(seconds: float) -> None:
    """The alarm has no handler, so it ends the process even inside a C library that holds the GIL."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def _portable(error: Exception) -> Exception:
    """An error that the parent can unpickle without importing the library that raised it."""
    if isinstance(error, DataError | UsageError) or type(error).__module__.startswith("stream."):
        return error
    if isinstance(error, OSError):
        return OSError(error.errno, error.strerror) if error.errno else OSError(str(error))
    place = traceback.extract_tb(error.__traceback__)[-1]
    return DataError(f"{type(error).__name__}: {error} (in {Path(place.filename).name}, line {place.lineno})")
