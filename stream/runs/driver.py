"""Keeps the workers busy, and alone publishes what they make."""

import collections
import concurrent.futures as futures
import contextlib
import errno
import functools
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from kernelcore.errors import UsageError
from stream.feeds.sources import Source
from stream.formats.urls import is_url
from stream.ledger import folder, retention
from stream.ledger.books.expired import Listing, forget_oldest
from stream.ledger.books.granules import GranuleBook
from stream.ledger.books.held import HeldBook
from stream.ledger.books.inputs import InputBook
from stream.ledger.books.windows import Window, WindowBook
from stream.ledger.opening import OpenFolder, open_folder
from stream.ledger.status import inputs_not_in_windows
from stream.ledger.tasks import (
    ChangedError,
    ForecastLateError,
    GranuleTask,
    LostPiecesError,
    OutputError,
    Thinned,
    WindowTask,
)
from stream.parallel.cluster.errors import ClusterError
from stream.runs.forecast_wait import ForecastWait
from stream.runs.losses import Losses
from stream.runs.tally import Tally
from stream.runs.workers import Workers, open_workers
from stream.settings import Settings
from stream.settings.products import ErrorUse, refuse_other_units
from stream.windows.calendar import Calendar

_FULL = (errno.ENOSPC, errno.EDQUOT)
_LONGEST_PAUSE = 30.0
_WINDOW_RETRY = 60.0
# Results are entered in the order of their inputs, so that the same one of two namesakes gets the plain name every
# time. A slow granule holds up the later ones for this many seconds only.
_DAEMON_PATIENCE = 1.0
_REPLAY_PATIENCE = 30.0
_BATCH = 0.2  # seconds for which results gather, so that they share a transaction and its syncs
_MAX_HELD = 200  # finished results, beyond the workers' capacity
_ABANDONED = 86_400.0  # the age of a temporary file that nobody is waiting for

Report = Callable[[], None]  # tells the tally of something, once the ledger has it


@dataclass(eq=False)
class Job:
    """A task that a worker has, or has finished."""

    subject: Source | Window
    future: futures.Future = field(default_factory=futures.Future)
    started: float = field(default_factory=time.monotonic)

    def discard(self) -> None:
        """Remove whichever of its temporary files have not been moved."""
        for path in () if self.future.exception() else self.future.result().temporaries:
            with contextlib.suppress(OSError):
                path.unlink()


class Driver:
    """Used from one thread. Each task in flight has a thread of its own, which only waits for a worker."""

    def __init__(self, output: OpenFolder, workers: Workers, tally: Tally, *, live: bool) -> None:
        self.ledger = output.ledger
        self.settings = output.settings
        self.tally = tally
        calendar = Calendar.of(self.settings.windows)
        self.windows = calendar and WindowBook(self.ledger, self.settings, calendar, live=live)
        self.inputs = InputBook(self.ledger, self.settings.feed)
        self.granules = GranuleBook(self.ledger, self.inputs, self.windows)
        self.before_publishing: Callable[[float], None] = lambda observation_time: None
        self._lock = output.lock
        self._workers = workers
        self._live = live
        self._waiting: collections.OrderedDict[str, Source] = collections.OrderedDict()
        self._held = HeldBook(self.ledger)
        self._held.sweep()
        self._forecast_wait = ForecastWait(self._held, self.settings)
        self._jobs: list[Job] = []
        self._finished = threading.Event()
        self._failed_windows: dict[Window, float] = {}
        self._losses = Losses(self.ledger, self.granules, self.windows)
        self._pause = self._paused_until = self._last_commit = 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, root: Path, settings: Settings, tally: Tally, *, live: bool) -> Iterator[Self]:
        """Take an output folder and start workers. At the end of the block, what is in flight is published."""
        with open_folder(root, settings) as output, open_workers(output.settings, eagerly=live) as workers:
            if settings.windows.length:
                (root / folder.WINDOWS).mkdir(exist_ok=True)
            tally.carry_on(output.ledger.rows("SELECT name, published, observed FROM products"), settings.products)
            driver = cls(output, workers, tally, live=live)
            driver.offer(driver._losses.new_inputs(are_named=True))  # by the run that found them
            yield driver
            driver._finish()

    @property
    def backlog(self) -> int:
        """Granules that wait for a worker or are in flight."""
        return len(self._waiting) + sum(isinstance(job.subject, Source) for job in self._jobs)

    @property
    def is_idle(self) -> bool:
        """Whether nothing waits and nothing is in flight."""
        return not self._waiting and not self._jobs and not self._forecast_wait

    @property
    def in_flight(self) -> set[str]:
        """The paths of the inputs that workers have."""
        return {job.subject.path for job in self._jobs if isinstance(job.subject, Source)}

    def is_queued(self, path: str) -> bool:
        """Whether an input waits for a worker."""
        return path in self._waiting

    def is_waiting(self, path: str) -> bool:
        """Whether an input waits, for a worker or for a forecast."""
        return self.is_queued(path) or self._forecast_wait.has_queue(path)

    def offer(self, sources: Iterable[Source]) -> None:
        """Have inputs thinned, in this order. Those that wait for a forecast have their turn when they are due."""
        in_flight = self.in_flight
        for source in sources:
            if source.path not in in_flight and not self._forecast_wait.get(source):
                self._waiting[source.path] = source

    def withdraw(self, *paths: str) -> None:
        """Take out what came of inputs that their producer has deleted. None may be waiting or in flight."""
        with self.ledger.transaction():
            withdrawn = [(path, stem) for path in paths for stem in self.granules.withdraw(path)]
        for path, stem in withdrawn:
            self.tally.withdrawal(path, stem)
        self.ledger.make_moves()

    def tidy(self, is_listed: Callable[[Source], bool], listing: Listing) -> None:
        """Apply `feed.retain`, and remove abandoned files. `is_listed` tells whether the feed still has a URL."""

        def is_there(source: Source) -> bool:
            return is_listed(source) or (not is_url(source.path) and os.path.lexists(source.path))

        if retain := self.settings.feed.retain:
            with self.ledger.transaction():
                expired = retention.expire(self.ledger, self.windows, retain, is_there)
                forget_oldest(self.ledger, listing)
            self.tally.expiry(expired)
        self.ledger.make_moves()
        folder.sweep(self.ledger.root, older_than=_ABANDONED)
        self._held.sweep(older_than=_ABANDONED)

    def check_windows(self) -> None:
        """Once all the inputs have had their turn: tell of the granules that no window can take."""
        if self.windows:
            self.tally.windows_lack(inputs_not_in_windows(self.ledger))

    def due_windows(self, clock: float) -> list[Window]:
        """The windows that can be started now, when observation time has reached `clock`."""
        if not self.windows or self._losses.remaking:
            return []
        now = time.monotonic()
        self._failed_windows = {
            window: at for window, at in self._failed_windows.items() if not self._live or now < at + _WINDOW_RETRY
        }
        busy = {(job.subject.series, job.subject.end) for job in self._jobs if isinstance(job.subject, Window)}
        due = self.windows.due(clock, len(busy) + len(self._failed_windows) + self._workers.capacity)
        return [each for each in due if (each.series, each.end) not in busy and each not in self._failed_windows]

    def advance(self, timeout: float, clock: float | None = None) -> None:
        """Start what there is room for, with the windows that `clock` makes due, and publish what finishes in time."""
        if self._live:
            self._forecast_wait.look(is_needed=bool(self._waiting))
        if due := self._forecast_wait.due():
            busy_paths = self.in_flight | self._waiting.keys()
            self._waiting.update((source.path, source) for source in due if source.path not in busy_paths)
        self.tally.waiting_for_forecast = len(self._forecast_wait)
        self._workers.expect(self.backlog)
        if time.monotonic() >= self._paused_until:
            self._lock.renew()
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
        running = sum(not job.future.done() for job in self._jobs)
        capacity = self._workers.capacity
        room = 0 if len(self._jobs) - running > _MAX_HELD + capacity else capacity - running
        if room > 0 and self.windows and clock is not None:
            for window in self.due_windows(clock)[:room]:
                self._start(window, self.windows.task(window))
                room -= 1
        backlog = self.backlog
        for _ in range(min(room, len(self._waiting))):
            source = next(iter(self._waiting.values()))
            self._start(source, self._granule_task(source, backlog))
            del self._waiting[source.path]

    def _granule_task(self, source: Source, backlog: int) -> GranuleTask:
        held = self._forecast_wait.get(source)
        may_wait = self._live and self._forecast_wait.deadline(source) > time.time()
        return GranuleTask(
            source=source,
            settings=self.settings,
            folder=self.ledger.root,
            known=self.granules.known_digests(source),
            backlog=backlog,
            name_used_until=self.granules.name_used_until(source),
            forecasts=self.granules.forecasts_used(source),
            live=self._live or bool(held),  # which a replay must not fail, since the copy may be all that is left
            may_wait=may_wait and source.path not in self._losses.remaking,
            settled=self._forecast_wait.settled,
            copy=held.copy if held else None,
            is_behind=not held and self._forecast_wait.has_queue(source.path),
        )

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
        """The finished jobs, but for granules behind one that is still worth waiting for."""
        patience = _DAEMON_PATIENCE if self._live else _REPLAY_PATIENCE
        finished = []
        remaining = []
        is_held_up = False
        for job in self._jobs:
            is_granule = isinstance(job.subject, Source)
            if job.future.done() and not (is_held_up and is_granule):
                finished.append(job)
            else:
                remaining.append(job)
                is_held_up |= is_granule and time.monotonic() < job.started + patience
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
            if jobs or (self._pause and not self._waiting and not self._jobs):
                if self._pause:
                    self.ledger.make_moves()
                    self._pause = 0.0
                    self.tally.resume()
                self._remake_losses()

    def _commit(self, jobs: list[Job]) -> None:
        self._last_commit = time.monotonic()
        try:
            self._lock.renew()
            with self.ledger.transaction():
                reports = [self._enter(job) for job in jobs]
        except (OutputError, UsageError):
            self._put_back(jobs)
            raise
        self._forecast_wait.follow_ledger()
        results = [job.future.result() for job in jobs if not job.future.exception()]
        times = {part.temporary: part.middle for each in results if isinstance(each, Thinned) for part in each.parts}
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

    def _enter(self, job: Job) -> Report:
        """Write a result into the ledger."""
        if isinstance(job.subject, Window):
            return self._enter_window(job.subject, job)
        source = job.subject
        error = job.future.exception() or self._refuse_general_error(job.future.result())
        if isinstance(error, ForecastLateError):
            return self._enter_waiting(source, job, error)
        if error and not isinstance(error, ChangedError):
            attempt = self.inputs.fail(source, str(error))
            self._held.fail(source, self.settings.feed.attempts)
            return functools.partial(self.tally.failure, source, error, attempt)
        entry = None if error else self.granules.enter(source, job.future.result())
        if error or entry:
            self._held.remove(source)
        if entry is None:
            return functools.partial(self.tally.change, source)
        return lambda: self.tally.granule(source, job.future.result(), entry, time.monotonic() - job.started)

    def _enter_window(self, window: Window, job: Job) -> Report:
        assert self.windows
        error = job.future.exception()
        if not error:
            assembled = job.future.result()
            file = self.windows.enter(window, assembled.temporary, assembled.suffix)
            return functools.partial(self.tally.window, file, assembled.rows)
        if self.windows.has_changed(window):  # a reissue took a piece away from under it
            return lambda: None
        if isinstance(error, LostPiecesError):
            self.granules.lose(error.pieces)
            return lambda: None
        self._failed_windows[window] = time.monotonic()
        return functools.partial(self.tally.window_failure, window, str(error))

    def _enter_waiting(self, source: Source, job: Job, late: ForecastLateError) -> Report:
        wait = self._forecast_wait
        is_new = not wait.get(source)
        if not (is_new and wait.has_queue(source.path)):  # one that is behind another has yet to be tried
            wait.note_attempt(source, job.started)
        self._held.add(source, late.copy)
        if not is_new:
            return lambda: None
        self.inputs.start_waiting(source)
        return lambda: self.tally.wait(source, wait.deadline(source), late.reason)

    def _refuse_general_error(self, thinned: Thinned) -> UsageError | None:
        """Hold the folder to the units that the general error first served. A replay stops, and a daemon goes on."""
        if not thinned.error_use:
            return None
        if not (first := self.ledger.fact("general error")):
            self.ledger.keep_fact("general error", thinned.error_use)
            return None
        try:
            refuse_other_units(ErrorUse(*first), thinned.error_use)
        except UsageError as error:
            if not self._live:
                raise
            return error
        return None

    def _remake_losses(self) -> None:
        self.offer(self._losses.new_inputs())
        for loss in self._losses.given_up(lambda path: path in self._waiting or path in self.in_flight):
            self.tally.loss(loss)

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
