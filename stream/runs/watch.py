"""Thinning a live feed."""

import contextlib
import glob
import logging
import math
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from kernelcore.errors import UsageError
from stream.feeds.announcements import Announcements
from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Lister, Source, look_at, normalise
from stream.formats.urls import is_url
from stream.runs.driver import Driver
from stream.runs.inputs import open_lister
from stream.runs.tally import Tally
from stream.settings import Settings

log = logging.getLogger(__name__)

_TICK = 0.1
_WINDOW_HOLD = 5.0  # seconds for which windows wait for a backlog, so as not to be published after every granule
_TIDY_EVERY = 600.0


def watch(
    feed: str | Path | Iterable[str],
    output: str | Path,
    settings: Settings | None = None,
    *,
    stop: threading.Event | None = None,
    tally: Tally | None = None,
) -> Tally:
    """Thin the granules of a feed as they arrive, until `stop` is set.

    The feed is a folder, glob or fsspec URL to poll, or an iterable of paths, whose end also ends the run. Pass a
    `tally` to follow the run from another thread. Events go to the logger `stream`, with their facts as `extra`.
    """
    settings, stop, tally = settings or Settings(), stop or threading.Event(), tally or Tally()
    lister = open_lister(output, settings)
    if isinstance(feed, str | Path):
        lister.refuse_own(feed := normalise(feed))
        if not (is_url(feed) or glob.has_magic(feed) or Path(feed).is_dir()):
            raise UsageError(f"{feed} is not a folder; name a folder, glob or URL, or - for paths on standard input")
    with contextlib.ExitStack() as stack:
        if settings.feed.metrics_port is not None:
            from stream.runs.metrics import serving

            stack.enter_context(serving(tally, settings.feed))
        driver = stack.enter_context(Driver.open(Path(output).resolve(), settings, tally, live=True))
        source = _Polled(feed, lister, tally) if isinstance(feed, str) else _Announced(feed, lister, driver)
        log.info("started", extra={"feed": feed if isinstance(feed, str) else "-", "output": str(driver.ledger.root)})
        _Daemon(source, driver, settings).run(stop)
    log.info("stopped")
    return tally


class _Polled:
    ended = False

    def __init__(self, place: str, lister: Lister, tally: Tally) -> None:
        self._place, self._lister, self._tally = place, lister, tally
        self.interval = 10.0 if is_url(place) else 0.5

    def list(self) -> Iterator[Source]:
        """Ends early while the feed is out of reach, as when a mount or the network is down."""
        try:
            yield from self._lister.list(self._place)
        except OSError as error:
            if not self._tally.unlisted:
                log.error("cannot list the feed", extra={"reason": str(error)})
            self._tally.unlisted = str(error)
        else:
            self._tally.unlisted = None


class _Announced:
    """A path is announced once, so it is kept in the ledger until it is done."""

    interval = _TICK

    def __init__(self, lines: Iterable[str], lister: Lister, driver: Driver) -> None:
        self._announcements, self._lister, self._driver = Announcements(lines), lister, driver
        self._unrecorded: list[str] = []

    @property
    def ended(self) -> bool:
        return self._announcements.ended and not self._unrecorded

    def list(self) -> Iterator[Source]:
        driver, in_flight = self._driver, self._driver.in_flight
        for line in self._announcements.take():
            try:
                self._lister.refuse_own(path := normalise(line))
                self._unrecorded.append(path)
            except ValueError as error:
                log.error("ignored", extra={"reason": str(error)})
        # The result of a granule in flight would strike off the announcement of its next version.
        with driver.ledger.transaction():
            for path in self._unrecorded:
                if path not in in_flight:
                    driver.inputs.announce(path)
        self._unrecorded = [path for path in self._unrecorded if path in in_flight]
        paths = (path for path in driver.inputs.announced() if path not in in_flight and not driver.is_waiting(path))
        return map(_look_or_leave_to_worker, paths)


def _look_or_leave_to_worker(path: str) -> Source:
    """The worker meets the same error, and it is then recorded against the granule."""
    try:
        return look_at(path)
    except (OSError, ValueError):
        return Source(path, "")


class _Daemon:
    def __init__(self, feed: _Polled | _Announced, driver: Driver, settings: Settings) -> None:
        self._feed, self._driver, self._settings = feed, driver, settings.feed
        self._arrivals = Arrivals(settings.feed.settle, driver.inputs.next_attempt)
        self._last_poll = self._next_poll = self._next_tidy = 0.0
        # What is in the feed at the start belongs in the first windows.
        self._hold_windows_until = time.monotonic() + settings.feed.settle + _WINDOW_HOLD
        self._has_settled = False
        self._settled_by = math.inf  # when the files that were in the feed at the start, or after an outage, are ready
        self._arrears: set[str] = set()  # those of them that are not done
        self._has_caught_up = False

    def run(self, stop: threading.Event) -> None:
        driver = self._driver
        while not stop.is_set():
            with driver.outlasting():
                if time.monotonic() >= self._next_poll:
                    self._poll()
                    if self._feed.ended and self._is_finished():
                        self._tidy()
                        return
                if time.monotonic() >= self._next_tidy and self._has_caught_up and not driver.tally.paused:
                    self._tidy()
            clock = None
            with driver.outlasting():
                clock = self._window_clock()
            with driver.outlasting():
                driver.advance(min(max(self._next_poll - time.monotonic(), 0.0), _TICK), clock)
            driver.tally.backlog = driver.backlog + self._arrivals.settling
            driver.tally.heartbeat = time.monotonic()

    def _poll(self) -> None:
        started, driver = time.monotonic(), self._driver
        interval = self._settings.poll or self._feed.interval
        self._next_poll = started + interval
        listing = self._feed.list()
        with driver.ledger.transaction():  # a waiting file that has changed is found out by its worker
            ready = self._arrivals.ready(source for source in listing if not driver.is_waiting(source.path))
        driver.offer(ready)
        self._catch_up(ready, started)
        self._has_settled |= not self._arrivals.settling
        # However large the folder, listing it takes at most half of the time.
        self._next_poll = started + max(interval, 2 * (time.monotonic() - started))

    def _catch_up(self, ready: list[Source], polled: float) -> None:
        """Retention waits for what arrived during an outage, or it would delete the windows that this belongs in."""
        driver = self._driver
        if driver.tally.unlisted:
            self._settled_by = math.inf
            self._has_caught_up = False
        elif not self._has_caught_up:
            if self._settled_by == math.inf:
                self._settled_by = time.monotonic() + self._settings.settle
            if self._last_poll < self._settled_by:
                self._arrears.update(source.path for source in ready)
            in_flight = driver.in_flight
            self._arrears = {path for path in self._arrears if path in in_flight or driver.is_waiting(path)}
            self._has_caught_up = polled >= self._settled_by and not self._arrears
        self._last_poll = polled

    def _is_finished(self) -> bool:
        return self._driver.is_idle and not self._arrivals.settling and not self._driver.due_windows(time.time())

    def _window_clock(self) -> float | None:
        driver, windows = self._driver, self._driver.windows
        if not windows:
            return None
        if self._has_settled and not driver.backlog:
            self._hold_windows_until = time.monotonic() + _WINDOW_HOLD
        elif time.monotonic() < self._hold_windows_until:
            return None
        elif not driver.due_windows(time.time()):
            self._hold_windows_until = time.monotonic() + _WINDOW_HOLD
        if not driver.tally.paused:
            with driver.ledger.transaction():
                for series, end in windows.missed_by_clock():
                    windows.add_empty(series, end)
        return time.time()

    def _tidy(self) -> None:
        self._next_tidy = time.monotonic() + min(_TIDY_EVERY, self._settings.retain or _TIDY_EVERY)
        self._driver.tidy(self._arrivals.is_listed)
