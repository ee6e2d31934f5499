"""Runs over very many inputs, whose workers only take the digest of each. The feed, driver and ledger are real."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import fsspec

from stream.formats.urls import is_url
from stream.ledger.identity import Extent
from stream.ledger.tasks import GranuleTask, Thinned
from tests.support.runs import working_in_process


class StubWorkers:
    """An input holds a number, which is its time of observation. It gives a granule without files."""

    capacity = 50

    def __init__(self) -> None:
        self.opened: list[str] = []
        self.fitted: list[str] = []

    def run(self, task: GranuleTask) -> Thinned:
        self.opened.append(path := task.source.path)
        content = fsspec.open(path).open().read() if is_url(path) else Path(path).read_bytes()
        digest = hashlib.sha256(content).hexdigest()
        if task.knows(digest):
            return Thinned((digest,))
        self.fitted.append(path)
        when = int(content)
        return Thinned((digest,), product="stub", extent=Extent([(when, when)], cubes=[0], cube_km=1), read=1)

    def expect(self, backlog: int) -> None:
        pass

    def hurry(self) -> None:
        pass


@contextlib.contextmanager
def stub_workers() -> Iterator[StubWorkers]:
    workers = StubWorkers()
    opening = mock.patch("stream.runs.driver.open_workers", return_value=contextlib.nullcontext(workers))
    with working_in_process(), opening:
        yield workers
