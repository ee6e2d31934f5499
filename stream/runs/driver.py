"""Keeps the workers busy, and alone publishes what they make."""

import collections
import concurrent.futures as futures
import contextlib
import errno
import logging
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stream.feeds.sources import Source
from stream.ledger import folder
from stream.ledger.granule_book import GranuleBook
from stream.ledger.ledger import Ledger
from stream.ledger.tasks import ChangedError, GranuleTask, OutputError, WindowTask
from stream.ledger.window_book import Window, WindowBook
from stream.parallel.cluster.errors import ClusterError
from stream.runs.tally import Tally
from stream.runs.workers import Workers, open_workers
from stream.settings import Settings
from stream.windows.calendar import Calendar

log = logging.getLogger(__name__)

_FULL = (errno.ENOSPC, errno.EDQUOT)
_LONGEST_PAUSE = 30.0
_WINDOW_RETRY = 60.0
# Results are entered in the order of their inputs, so that the same one of two namesakes gets the plain name every
# time. A slow granule holds up the later ones for this many seconds only: in a daemon, and in a replay.
_PATIENCE = {True: 1.0, False: 30.0}
_BATCH = 0.2  # seconds for which results gather, so that they share a transaction and its syncs
_MAX_HELD = 200  # finished results, beyond the workers' capacity


@dataclass(eq=False)
class Job:
    subject: Source | Window
    future: futures.Future = field(default_factory=futures.Future)
    started: float = field(default_factory=time.monotonic)

    def discard(self) -> None:
        for path in () if self.future.exception() else self.future.result().temporaries:
            with contextlib.suppress(OSError):
                path.unlink()


class Driver:
    """Used from one thread. Each task in flight has a thread of its own, which only waits for a worker."""

    def __init__(self, ledger: Ledger, workers: Workers, settings: Settings, tally: Tally, *, live: bool) -> None:
        self.ledger, self.tally = ledger, tally
        self._workers, self._settings, self._live = workers, settings, live
        calendar = Calendar.of(settings.windows)
        self.windows = calendar and WindowBook(ledger, settings, calendar, live=live)
        self.granules = GranuleBook(ledger, settings, self.windows)
        self.before_publishing: Callable[[float], None] = lambda observation_time: None
        self.reopened = False  # whether a reissue has made files that were skipped worth a second look
        self._waiting: collections.OrderedDict[str, Source] = collections.OrderedDict()
        self._jobs: list[Job] = []
        self._finished = threading.Event()
        self._failed_windows: dict[Window, float] = {}
        self._pause = self._paused_until = self._last_commit = 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, root: Path, settings: Settings, tally: Tally, *, live: bool) -> Iterator[Self]:
        with Ledger.open(root, settings) as ledger, open_workers(settings, eagerly=live) as workers:
            if settings.windows.length:
                (root / folder.WINDOWS).mkdir(exist_ok=True)
            driver = cls(ledger, workers, settings, tally, live=live)
            yield driver
            driver._finish()

    @property
    def backlog(self) -> int:
        """Granules that wait or are in flight."""
        return len(self._waiting) + sum(isinstance(job.subject, Source) for job in self._jobs)

    @property
    def is_idle(self) -> bool:
        return not self._waiting and not self._jobs

    @property
    def in_flight(self) -> set[str]:
        return {job.subject.path for job in self._jobs if isinstance(job.subject, Source)}

    def is_waiting(self, path: str) -> bool:
        return path in self._waiting

    def offer(self, sources: Iterable[Source]) -> None:
        in_flight = self.in_flight
        self._waiting.update((source.path, source) for source in sources if source.path not in in_flight)

    def due_windows(self, clock: float) -> list[Window]:
        if not self.windows:
            return []
        now = time.monotonic()
        self._failed_windows = {
            window: at for window, at in self._failed_windows.items() if not self._live or now < at + _WINDOW_RETRY
        }
        busy = {job.subject[:2] for job in self._jobs if isinstance(job.subject, Window)}
        due = self.windows.due(clock, len(busy) + len(self._failed_windows) + self._workers.capacity)
        return [window for window in due if window[:2] not in busy and window not in self._failed_windows]

    def advance(self, timeout: float, clock: float | None = None) -> None:
        """Start what there is room for, with the windows that `clock` makes due, and publish what finishes in time."""
        self._workers.expect(self.backlog)
        if time.monotonic() >= self._paused_until:
            self._start_jobs(clock)
        self._finished.wait(timeout)
        self._finished.clear()
        busy = self._waiting or not all(job.future.done() for job in self._jobs)
        if time.monotonic() >= max(self._paused_until, self._last_commit + _BATCH if busy else 0):
            self._publish(self._take_finished())

    @contextlib.contextmanager
    def outlasting(self) -> Iterator[None]:
        """Turn a full disk, and for a daemon any failure of the output or the cluster, into a pause."""
        try:
            yield
        except (OutputError, ClusterError) as error:
            if not self._live and error.errno not in _FULL:
                raise
            self._pause = min(max(2 * self._pause, 0.5), _LONGEST_PAUSE)
            self._paused_until = time.monotonic() + self._pause
            self.tally.pause(str(error))

    def _start_jobs(self, clock: float | None) -> None:
        running, capacity = sum(not job.future.done() for job in self._jobs), self._workers.capacity
        room = 0 if len(self._jobs) - running > _MAX_HELD + capacity else capacity - running
        if room > 0 and self.windows and clock is not None:
            for window in self.due_windows(clock)[:room]:
                pieces = self.windows.pieces(window)
                self._start(window, WindowTask(window.series, window.end, pieces, self._settings, self.ledger.root))
                room -= 1
        backlog = self.backlog
        for _ in range(min(room, len(self._waiting))):
            source = self._waiting.popitem(last=False)[1]
            known = self.granules.namesakes(source)
            self._start(source, GranuleTask(source, self._settings, self.ledger.root, known, backlog))

    def _start(self, subject: Source | Window, task: GranuleTask | WindowTask) -> None:
        job = Job(subject)

        def wait_for_worker() -> None:
            try:
                job.future.set_result(self._workers.run(task))
            except BaseException as error:
                job.future.set_exception(error)
            self._finished.set()

        self._jobs.append(job)
        threading.Thread(target=wait_for_worker, name="task", daemon=True).start()

    def _take_finished(self) -> list[Job]:
        finished, remaining, held = [], [], False
        for job in self._jobs:
            if job.future.done() and not (held and isinstance(job.subject, Source)):
                finished.append(job)
            else:
                remaining.append(job)
                held |= isinstance(job.subject, Source) and time.monotonic() < job.started + _PATIENCE[self._live]
        self._jobs = remaining
        return finished

    def _publish(self, jobs: list[Job]) -> None:
        with self.outlasting():
            stopped = [job for job in jobs if _is_outage(job.future.exception())]
            self._put_back(stopped)
            if jobs := [job for job in jobs if job not in stopped]:
                self._commit(jobs)
            for job in stopped:
                error: Any = job.future.exception()
                raise error if isinstance(error, OutputError | ClusterError) else OutputError(*error.args)
            if self._pause and (jobs or self.is_idle):
                self.ledger.make_moves()
                self._pause = 0.0
                self.tally.resume()

    def _commit(self, jobs: list[Job]) -> None:
        reports: list[Callable[[], None]] = []
        self._last_commit = time.monotonic()
        try:
            with self.ledger.transaction():
                reports += [self._enter(job) for job in jobs]
        except OutputError:
            self._put_back(jobs)
            raise
        results = [job.future.result() for job in jobs if not job.future.exception()]
        times = {part.temporary: part.middle for result in results for part in getattr(result, "parts", ())}
        try:
            self.ledger.make_moves(lambda path: self._wait_for(times.get(path)))
            for job in jobs:
                job.discard()  # whatever was not wanted
        finally:
            for report in reports:
                report()

    def _wait_for(self, observation_time: float | None) -> None:
        if observation_time is not None:
            self.before_publishing(observation_time)

    def _enter(self, job: Job) -> Callable[[], None]:
        """Write a result into the ledger. Returns what to tell once that has lasted."""
        subject, error, tally = job.subject, job.future.exception(), self.tally
        if isinstance(subject, Window):
            assert self.windows
            if not error:
                file = self.windows.enter(subject, job.future.result().temporary)
                return lambda: tally.window(file, job.future.result().rows)
            if self.windows.has_changed(subject):  # a reissue took a piece away from under it
                return lambda: None
            self._failed_windows[subject] = time.monotonic()
            return lambda: tally.window_failure(subject, str(error))
        if error and not isinstance(error, ChangedError):
            attempts = self.granules.fail(subject, str(error))
            return lambda: tally.failure(subject, error, attempts)
        entry = None if error else self.granules.enter(subject, job.future.result())
        if entry is None:
            return lambda: tally.change(subject)
        self.reopened |= entry.reopened
        return lambda: tally.granule(subject, job.future.result(), entry, time.monotonic() - job.started)

    def _put_back(self, jobs: list[Job]) -> None:
        for job in reversed(jobs):
            job.discard()
            if isinstance(job.subject, Source):
                self._waiting[job.subject.path] = job.subject
                self._waiting.move_to_end(job.subject.path, last=False)

    def _finish(self) -> None:
        """Publish what is in flight. What only waits is left to the next run."""
        self._workers.hurry()
        futures.wait([job.future for job in self._jobs])
        with contextlib.suppress(OutputError, ClusterError):
            self._publish(self._take_finished())
            self.ledger.make_moves()
            folder.sweep(self.ledger.root)


def _is_outage(error: BaseException | None) -> bool:
    return isinstance(error, OutputError | ClusterError) or (isinstance(error, OSError) and error.errno in _FULL)
