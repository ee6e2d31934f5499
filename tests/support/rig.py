"""Real parts for trying replay, watch and clusters: granules on disk, daemons, and Dask processes on loopback."""

import contextlib
import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import pandas as pd
import psutil

import stream
from stream.simulator import EPOCH

TSVR = [sys.executable, "-m", "tsvr"]


def write_granules(
    folder: Path, count: int, duration: str = "3min", grid_step: float = 50.0, start: Any = EPOCH
) -> list[Path]:
    """Consecutive synthetic granules. The default has about 500 observations."""
    paths = [folder / f"granule-{number:05}.nc" for number in range(count)]
    for number, path in enumerate(paths):
        begin = pd.Timestamp(start) + number * pd.Timedelta(duration)
        stream.write(stream.simulate(start=begin, duration=duration, grid_step=grid_step), path)
    return paths


def contents(output: Path, *subfolders: str) -> dict[str, str]:
    """A digest of every file that a user of the output folder would find, hidden ones included."""
    paths = [path for name in subfolders or ("granules", "windows") for path in sorted(output.glob(f"{name}/*"))]
    return {str(path.relative_to(output)): hashlib.sha256(path.read_bytes()).hexdigest() for path in paths}


def published(output: Path, subfolder: str = "granules") -> list[str]:
    return sorted(path.name for path in output.glob(f"{subfolder}/[!.]*"))


def wait_until(condition: Callable[[], Any], seconds: float = 120.0, pause: float = 0.02) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds:g} s")
        time.sleep(pause)
    return result


def report(claims: dict[str, bool]) -> bool:
    for claim, holds in claims.items():
        print(f"{'ok    ' if holds else 'FAILED'} {claim}", flush=True)
    return all(claims.values())


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(*words: Any, **options: Any) -> Iterator[subprocess.Popen]:
    """A process that does not outlive the block."""
    with subprocess.Popen(list(map(str, words)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


def are_gone(processes: Sequence[psutil.Process]) -> bool:
    def is_alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(map(is_alive, processes))


class DaskProcesses:
    """`dask scheduler` and `dask worker` processes that find each other through a scheduler file."""

    def __init__(self, folder: Path, options: Sequence[Any] = ()) -> None:
        self.file = folder / "scheduler.json"
        self._folder = folder
        self._options = options
        self.workers: list[subprocess.Popen] = []
        self._started: list[subprocess.Popen] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            self.kill(process)

    @property
    def address(self) -> str:
        return json.loads(self.file.read_text())["address"]

    def start_scheduler(self) -> None:
        self.file.unlink(missing_ok=True)
        self.scheduler = self._start("scheduler", "--port", 0)
        wait_until(lambda: self.file.exists() and self.file.read_text().rstrip().endswith("}"))

    def start_worker(
        self, *, nanny: bool = False, threads: int = 1, before: Sequence[Any] = (), **options: Any
    ) -> None:
        """`before` is a command that runs the worker, such as `taskset`."""
        words = ["--nthreads", threads, "--nanny" if nanny else "--no-nanny", "--local-directory", self._folder]
        self.workers.append(self._start("worker", *words, before=before, **options))

    def kill(self, process: subprocess.Popen) -> None:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _start(self, role: str, *words: Any, before: Sequence[Any] = (), **options: Any) -> subprocess.Popen:
        shared = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [*before, sys.executable, "-m", "dask", role, *shared, "--scheduler-file", self.file, *self._options]
        with (self._folder / f"{role}.log").open("a") as log:
            process = subprocess.Popen([*map(str, (*command, *words))], stderr=log, process_group=0, **options)
        self._started.append(process)
        return process
