"""Sending several quick calls as one task, since Dask spends about as much on a task as on a small granule."""

import threading
import time
from collections.abc import Callable, Sized
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, TypeVar

from kernelcore.errors import DataError
from stream.parallel.cluster.remote import Reply, attempt

_SECONDS = 0.4  # of work in a bundle
_MOST = 8
_GATHERING = 0.05  # seconds for which a bundle waits to be filled
_TASKS_PER_THREAD = 3  # so that one can travel while another runs, and a slow worker can be relieved
_MOST_BYTES = 32 << 20  # of a task, unless one call is larger

Pickled = TypeVar("Pickled", bound=Sized)
Send = Callable[[Callable[[Any], Any], Any], Any]


def deal(calls: list[Pickled], threads: int) -> list[list[Pickled]]:
    """Cut pickled calls, in their order, into a few tasks of about one size for each thread of the workers."""
    limit = min(sum(map(len, calls)) / (_TASKS_PER_THREAD * max(threads, 1)), _MOST_BYTES)
    tasks: list[list[Pickled]] = []
    size = 0
    for call in calls:
        if not tasks or size + len(call) > limit:
            tasks.append([])
            size = 0
        tasks[-1].append(call)
        size += len(call)
    return tasks


@dataclass
class _Bundle:
    calls: list[tuple[Callable[[Any], Any], Any]] = field(default_factory=list)
    full: threading.Event = field(default_factory=threading.Event)
    outcomes: Future = field(default_factory=Future)


class Bundler:
    """Many threads call it, and each gets its own result or error. The first of a bundle sends it."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._lock = threading.Lock()
        self._open = _Bundle()
        self.worthwhile = 1  # the calls that make a bundle, going by how long the latest took

    def call(self, function: Callable[[Any], Any], item: Any, size: int) -> Any:
        with self._lock:
            bundle = self._open
            place = len(bundle.calls)
            bundle.calls.append((function, item))
            if len(bundle.calls) >= size:
                self._open = _Bundle()
                bundle.full.set()
        if place == 0:
            self._dispatch(bundle)
        try:
            result, error = bundle.outcomes.result()[place]
        except DataError:
            if len(bundle.calls) == 1:
                raise
            return self._send(function, item)  # one of them killed its worker, and must fail alone
        if error:
            raise error
        return result

    def _dispatch(self, bundle: _Bundle) -> None:
        bundle.full.wait(_GATHERING)
        with self._lock:
            if self._open is bundle:
                self._open = _Bundle()
        try:
            outcomes, seconds = self._send(_call_all, bundle.calls)
        except BaseException as error:
            bundle.outcomes.set_exception(error)
            return
        worked = sum(error is None for _, error in outcomes)  # a refusal is quick, and says nothing of the work
        self.worthwhile = int(min(max(_SECONDS * worked / max(seconds, 1e-6), 1), _MOST))
        bundle.outcomes.set_result(outcomes)


def _call_all(calls: list[tuple[Callable[[Any], Any], Any]]) -> tuple[list[Reply], float]:
    started = time.monotonic()
    return [attempt(*call) for call in calls], time.monotonic() - started
