"""The function that every task runs. The scheduler imports it too, so it imports little."""

import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple, Self

import threadpoolctl

from stream.parallel.cluster.errors import ClusterError
from stream.parallel.environment import ONE_THREAD


class Reply(NamedTuple):
    """What a call on a worker returned or raised."""

    result: Any = None
    error: Exception | None = None


class Parcel:
    """A pickled value, which the scheduler passes on unopened. Its arrays are not copied until it is opened."""

    def __init__(self, pickled: bytes, buffers: list[Any]) -> None:
        self._pickled = pickled
        self._buffers = [pickle.PickleBuffer(buffer) for buffer in buffers]

    @classmethod
    def of(cls, value: Any) -> Self:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL, buffer_callback=buffers.append)
        return cls(pickled, [buffer.raw() for buffer in buffers])

    def __len__(self) -> int:
        return len(self._pickled) + sum(buffer.raw().nbytes for buffer in self._buffers)

    def __reduce__(self) -> tuple[type, tuple]:
        return Parcel, (self._pickled, self._buffers)

    def open(self) -> Any:
        # In a message, buffers are not aligned.
        return pickle.loads(self._pickled, buffers=[bytearray(buffer) for buffer in self._buffers])


@functools.cache
def identity() -> str:
    """The version, and a digest of the code, since checkouts that differ share a version."""
    root = Path(__file__).parents[3]
    files = (path for name in ("kernelcore", "thinning", "stream") for path in sorted((root / name).rglob("*")))
    code = b"".join(path.read_bytes() for path in files if path.suffix in (".py", ".toml"))
    return f"{metadata.version('tsvr')} ({hashlib.sha256(code).hexdigest()[:8]})"


def refuse_other(driver: str, worker: str, name: str = "a worker") -> None:
    """Raise a `ClusterError` if the `identity` of a worker is not the driver's."""
    if worker != driver:
        raise ClusterError(f"{name} runs tsvr {worker} and this is {driver}; install the same on all")


def open_parcels(driver: str, parcels: list[Parcel]) -> list[Any]:
    """What a driver has sent, if its `identity` is this worker's."""
    refuse_other(driver, identity())  # also here, for workers that join later
    return [parcel.open() for parcel in parcels]


def run_calls(driver: str, calls: list[Parcel], held: list[Any] | None = None) -> list[Reply]:
    """Make calls, each a function and its arguments, and give the result or the error of each.

    An error that is raised and not returned is therefore the cluster's, and never the data's. `held` has a first
    argument for each call, which an earlier task has left.
    """
    opened = open_parcels(driver, calls)
    if held:
        opened = [(function, first, *others) for first, (function, *others) in zip(held, opened, strict=True)]
    _use_one_thread()
    return [attempt(*call) for call in opened]


def attempt(function: Callable[..., Any], *arguments: Any) -> Reply:
    """Call a function, and give its result or its error."""
    try:
        return Reply(function(*arguments))
    except Exception as error:
        return Reply(error=error)


@functools.cache
def _use_one_thread() -> None:
    """The worker's own threads fill its cores. Libraries that are loaded later read the environment."""
    os.environ.update(ONE_THREAD)
    threadpoolctl.threadpool_limits(1)
