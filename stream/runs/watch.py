"""Thinning a live feed."""

import contextlib
import glob
import logging
import math
import threading
import time
from collections.abc import Iterable
from pathlib import Path

from kernelcore.errors import UsageError
from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Lister, Source, normalise
from stream.feeds.wis2.subscription import Broker, is_broker
from stream.formats.urls import is_url
from stream.runs.driver import Driver
from stream.runs.inputs import open_lister
from stream.runs.live.announced import AnnouncedFeed
from stream.runs.live.feed import Feed
from stream.runs.live.polled import PolledFeed
from stream.runs.live.wis2 import Wis2Feed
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

    The feed is a folder, glob or fsspec URL to poll; the URL of a WIS2 broker, with `feed.topics` in the settings; or
    an iterable of paths, whose end also ends the run. Pass a `tally` to follow the run from another thread. Events go
    to the logger `stream`, with their facts as `extra`.

    Examples
    --------
    >>> import stream
    >>> stream.write(stream.simulate(duration="3min", grid_step=50), "granule.nc")
    >>> settings = stream.Settings.load(overrides={"feed.settle": 0})
    >>> stream.watch(["granule.nc"], "thinned", settings).events["thinned"]
    1
    """
    settings = settings or Settings()
    tally = tally or Tally()
    lister = open_lister(output, settings)
    place = _checked(feed, settings, lister)
    with contextlib.ExitStack() as stack:
        if settings.feed.metrics_port is not None:
            from stream.runs.metrics import serving

            stack.enter_context(serving(tally, settings.feed))
        driver = stack.enter_context(Driver.open(Path(output).resolve(), settings, tally, live=True))
        followed: Feed
        if isinstance(place, Broker):
            followed = stack.enter_context(Wis2Feed.open(place, driver))
        elif isinstance(place, str):
            followed = PolledFeed(place, lister, driver)
        else:
            followed = AnnouncedFeed(place, lister, driver)
        log.info("started", extra={"feed": followed.name, "output": str(driver.ledger.root)})
        _Daemon(followed, driver).run(stop or threading.Event())
    log.info("stopped")
    return tally


def _checked(feed: str | Path | Iterable[str], settings: Settings, lister: Lister) -> Broker | str | Iterable[str]:
    """Refuse a wrong feed before anything is written."""
    if isinstance(feed, str) and is_broker(feed):
        return Broker.checked(feed, settings.feed.topics)
    if settings.feed.topics:
        raise UsageError("topics are asked of a WIS2 broker; name one as the feed, as in mqtts://HOST")
    if not isinstance(feed, str | Path):
        return feed
    lister.refuse_own(place := normalise(feed))
    if not (is_url(place) or glob.has_magic(place) or Path(place).is_dir()):
        raise UsageError(f"{place} is not a folder; name a folder, glob or URL, or - for paths on standard input")
    return place


class _Cost:
    """What a turn of a recurring job has taken since this was made."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self._cpu_before = time.thread_time()

    def next_turn(self, interval: float, share: float) -> float:
        """When to do the job again, so that it takes at most half of the time and this share of a core."""
        cpu = time.thread_time() - self._cpu_before
        return self.started + max(interval, cpu / share, 2 * (time.monotonic() - self.started))


class _Daemon:
    """The main loop: poll the feed, hand what is ready to the driver, and tell it when windows are due."""

    def __init__(self, feed: Feed, driver: Driver) -> None:
        self._feed = feed
        self._driver = driver
        self._settings = driver.settings.feed
        self._interval = self._settings.poll or feed.interval
        settle = self._settings.settle if feed.needs_settling else 0.0
        self._arrivals = Arrivals(settle, driver.inputs.next_attempt)
        self._last_poll = self._next_poll = self._next_glance = self._next_tidy = 0.0
        # What is in the feed at the start belongs in the first windows.
        self._hold_windows_until = time.monotonic() + settle + _WINDOW_HOLD
        self._has_settled = False
        self._settled_by = math.inf  # when the files that were in the feed at the start, or after an outage, are ready
        self._arrears: set[str] = set()  # those of them that are not done
        self._has_caught_up = False

    def run(self, stop: threading.Event) -> None:
        driver = self._driver
        while not stop.is_set():
            with driver.outlasting():
                self._feed.listen()
                if time.monotonic() >= self._next_poll:
                    self._poll()
                    if self._feed.has_ended and self._is_finished():
                        self._tidy()
                        return
                elif time.monotonic() >= self._next_glance and self._feed.can_glance:
                    self._glance()
                if time.monotonic() >= self._next_tidy and self._has_caught_up and not driver.tally.paused:
                    self._tidy()
            clock = None
            with driver.outlasting():
                clock = self._window_clock()
            with driver.outlasting():
                driver.advance(min(max(self._next_poll - time.monotonic(), 0.0), _TICK), clock)
            driver.tally.backlog = driver.backlog + self._arrivals.settling + self._feed.pending
            driver.tally.heartbeat = time.monotonic()

    def _poll(self) -> None:
        """List the whole feed. By default that takes at most a tenth of a core, however large the feed is."""
        cost = _Cost()
        self._next_poll = self._next_glance = cost.started + self._interval
        self._take(self._feed.poll(), cost.started, is_whole=True)
        self._next_poll = cost.next_turn(self._interval, share=1.0 if self._settings.poll else 0.1)

    def _glance(self) -> None:
        """Keep up with new names while the polls of a large feed are far apart."""
        cost = _Cost()
        self._next_glance = cost.started + self._interval
        unfinished = {path for path in self._arrivals.unfinished if not self._driver.is_queued(path)}
        self._take(self._feed.glance(unfinished), cost.started, is_whole=False)
        self._next_glance = cost.next_turn(self._interval, share=0.25 if self._arrivals.settling else 0.1)

    def _take(self, listing: Iterable[Source], started: float, *, is_whole: bool) -> None:
        driver = self._driver
        # A waiting file that has changed is found out by its worker.
        not_waiting = (source for source in listing if not driver.is_queued(source.path))
        with driver.ledger.transaction():
            ready = self._arrivals.ready(not_waiting, is_whole=is_whole)
        driver.offer(ready)
        self._catch_up(ready, started)
        self._has_settled |= not self._arrivals.settling

    def _catch_up(self, ready: list[Source], polled: float) -> None:
        """Retention waits for what arrived during an outage, or it would delete the windows that this belongs in."""
        driver = self._driver
        if driver.tally.unlisted:
            self._settled_by = math.inf
            self._has_caught_up = False
        elif not self._has_caught_up:
            if self._settled_by == math.inf:
                self._settled_by = time.monotonic() + self._settings.settle
            if self._feed.pending:
                self._settled_by = max(self._settled_by, time.monotonic() + _TICK)
            if self._last_poll < self._settled_by:
                self._arrears.update(source.path for source in ready)
            in_flight = driver.in_flight
            self._arrears = {path for path in self._arrears if path in in_flight or driver.is_waiting(path)}
            self._has_caught_up = polled >= self._settled_by and not self._arrears
            if self._has_caught_up:
                driver.check_windows()
        self._last_poll = polled

    def _is_finished(self) -> bool:
        return self._driver.is_idle and not self._arrivals.settling and not self._driver.due_windows(time.time())

    def _window_clock(self) -> float | None:
        """The time up to which windows are due, or None while they wait for a backlog."""
        driver = self._driver
        windows = driver.windows
        if not windows:
            return None
        if self._has_settled and not driver.backlog and not self._feed.pending:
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
        cost = _Cost()
        interval = min(_TIDY_EVERY, self._settings.retain or _TIDY_EVERY)
        self._next_tidy = cost.started + interval
        self._driver.tidy(self._arrivals.is_listed, self._feed.lasting_files)
        self._feed.tidy()
        self._driver.ledger.shrink()
        self._next_tidy = cost.next_turn(interval, share=0.25)
