"""The function that every task runs. The scheduler imports it too, so it imports little."""

import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import threadpoolctl

from stream.parallel.cluster.errors import ClusterError
from stream.parallel.environment import ONE_THREAD


class Reply(NamedTuple):
    """What a call on a worker returned or raised."""

    result: Any = None
    error: Exception | None = None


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


def run_calls(driver: str, calls: bytes) -> list[Reply]:
    """Make pickled calls, which are opaque to the scheduler, and give the result or the error of each.

    An error that is raised and not returned is therefore the cluster's, and never the data's.
    """
    refuse_other(driver, identity())  # also here, for workers that join later
    unpickled = [pickle.loads(call) for call in pickle.loads(calls)]
    _use_one_thread()
    return [attempt(function, item) for function, item in unpickled]


def attempt(function: Callable[[Any], Any], item: Any) -> Reply:
    """Call a function, and give its result or its error."""
    try:
        return Reply(function(item))
    except Exception as error:
        return Reply(error=error)


@functools.cache
def _use_one_thread() -> None:
    """The worker's own threads fill its cores. Libraries that are loaded later read the environment."""
    os.environ.update(ONE_THREAD)
    threadpoolctl.threadpool_limits(1)
