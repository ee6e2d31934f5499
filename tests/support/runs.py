"""Quick runs for tests of what is published: small tables, and a worker that needs no process of its own."""

import contextlib
import csv
import math
import sqlite3
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import stream
from stream.ledger.tasks import GranuleTask, WindowTask
from stream.runs import work
from stream.runs.results import write_window
from stream.runs.tally import Tally


class _InProcess:
    capacity = 2
    _turn = threading.Lock()

    def run(self, task: GranuleTask | WindowTask) -> Any:
        with self._turn:
            return write_window(task) if isinstance(task, WindowTask) else work.stage_one(task) or work.stage_two()

    def expect(self, backlog: int) -> None:
        pass

    def hurry(self) -> None:
        pass


def _connect_without_syncs(*words: Any, connect: Any = sqlite3.connect, **options: Any) -> sqlite3.Connection:
    connection = connect(*words, **options)
    connection.execute("PRAGMA synchronous = OFF")
    return connection


@contextlib.contextmanager
def working_in_process() -> Iterator[None]:
    """Runs do their tasks in this process, publish each result at once, and never wait for the disk.

    All else is as in a real run.
    """
    with (
        mock.patch("os.fsync"),
        mock.patch("sqlite3.connect", _connect_without_syncs),
        mock.patch("stream.runs.driver.open_workers", return_value=contextlib.nullcontext(_InProcess())),
        mock.patch("stream.runs.driver._BATCH", 0),
        mock.patch("stream.runs.watch._WINDOW_HOLD", 0.2),
    ):
        yield


def table(when: str, value: float = 20.0, lat: float = 0.0, rows: int = 12, column: str = "sst") -> str:
    """The text of a granule of one time, whose values round to `value`."""
    lines = (f"{when},{lat + n // 4:.2f},{n % 4:.2f},{value + 0.1 * math.sin(n):.3f}\n" for n in range(rows))
    return f"time,lat,lon,{column}\n" + "".join(lines)


def csv_rows(*paths: Path) -> list[dict[str, str]]:
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def values_in(folder: Path, column: str = "sst") -> dict[int, int]:
    """How many rows of the CSV files in a folder have each rounded value."""
    values = [round(float(row[column])) for row in csv_rows(*folder.glob("*.csv"))]
    return {value: values.count(value) for value in set(values)}


@contextlib.contextmanager
def watching_in_thread(feed: Path | str, output: Path, settings: stream.Settings) -> Iterator[Tally]:
    """A daemon that is stopped afterwards. Gives its tally."""
    stop, tally = threading.Event(), Tally()
    with ThreadPoolExecutor(1) as thread:
        daemon = thread.submit(stream.watch, feed, output, settings, stop=stop, tally=tally)
        try:
            yield tally
        finally:
            stop.set()
            daemon.result()
