"""Sharing the steps around the fits among threads.

The fits go to any executor. Searches and sums are too short to be sent anywhere, so they are shared only if the
executor has threads in this process, as that of a cluster has too. Work is cut by the data alone, so no result depends
on the number of threads.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeVar

import numpy as np

from kernelcore.jit.lanes import WIDTH

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_PART = 1 << 16  # the most points whose passing results are held at once, so that these reuse the same memory
_SMALLEST_PART = 8192  # points; fewer are not worth waking a thread for
_USUAL_PARTS = 4
_PARTS_AT_ONCE = 16


class Threads(Protocol):
    """An executor with threads that share this process's memory."""

    def share(self, function: Callable[[Any], Any], items: Sequence[Any], /) -> list[Any]:
        """The function's result for each item, in order, worked out by the executor's threads."""


_threads: ContextVar[Threads | None] = ContextVar("threads", default=None)


def has_threads(executor: object) -> bool:
    """Whether an executor is one of `Threads`."""
    return hasattr(executor, "share")


@contextlib.contextmanager
def shared_with(executor: Any, rows: int) -> Iterator[None]:
    """Meanwhile, the functions of this module use the executor's threads, if it has any and so many rows need them."""
    token = _threads.set(executor if has_threads(executor) and rows >= _SMALLEST_PART else None)
    try:
        yield
    finally:
        _threads.reset(token)


def for_each(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """The function's result for each item. The calls may run at the same time."""
    threads = _threads.get()
    return threads.share(function, items) if threads and len(items) > 1 else [function(item) for item in items]


def a_few_at_a_time(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """As `for_each`, for results that would take too much memory together."""
    step = _PARTS_AT_ONCE if _threads.get() else 1
    for first in range(0, len(items), step):
        yield from for_each(function, items[first : first + step])


def parts(count: int, cost: int = 1) -> list[slice]:
    """`range(count)` in about equal runs, at least one. An item is as much work as `cost` points."""
    number = max(min(count * cost // _SMALLEST_PART, _USUAL_PARTS), -(-count * cost // _LARGEST_PART), 1)
    size = -(-count // (number * WIDTH)) * WIDTH  # whole vectors
    return [slice(first, min(first + size, count)) for first in range(0, count, size)] if count else [slice(0, 0)]


def whole_runs(starts: np.ndarray) -> list[tuple[int, int]]:
    """As `parts`, for points that come in runs such as cells, which begin at `starts`: the first and the end run."""
    firsts = {int(starts.searchsorted(part.start)) for part in parts(int(starts[-1]))}
    return list(itertools.pairwise(sorted({*firsts, len(starts) - 1})))
