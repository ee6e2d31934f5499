"""The granules that a daemon holds back because the forecast for their times has not come, or cannot be used."""

import math
import shutil
import time

from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Source
from stream.ledger.books.held import Held, HeldBook
from stream.settings import Settings

_LOOK_EVERY = 2.0  # seconds between listings of the forecast, unless `feed.poll` says otherwise
_TRY_EVERY = 300.0  # seconds; a fault such as a broken connection may pass without any change to the listing


class ForecastWait:
    """A granule is tried again when the forecast's files have changed since it was tried, or when its time is up.

    The versions of one path wait in a queue, so that an earlier one is never taken for a correction of a later.
    Like a granule, a file of the forecast is `settled` once it has stood still for `feed.settle`.
    """

    def __init__(self, book: HeldBook, settings: Settings) -> None:
        self._book = book
        self._places = settings.forecast_places()
        self._interval = settings.feed.poll or _LOOK_EVERY
        self._longest_wait = settings.feed.forecast_wait
        self._held: dict[Source, Held] = {}
        self._firsts: dict[str, Held] = {}  # of each path's queue
        self._tried: dict[Source, float] = {}  # when the last attempt began, on the monotonic clock
        self._arrivals = Arrivals(settings.feed.settle, lambda source: 0.0)
        self._listing: frozenset[Source] | None = None
        self.settled: frozenset[Source] = frozenset()
        self._changed = 0.0  # when the listing was last found to differ
        self._next_look = 0.0
        self.follow_ledger()

    def __len__(self) -> int:
        return len(self._held)

    def get(self, source: Source) -> Held | None:
        """What is held of this very version of an input."""
        return self._held.get(source)

    def has_queue(self, path: str) -> bool:
        """Whether any version of a path is held."""
        return path in self._firsts

    def deadline(self, source: Source) -> float:
        """When an input's wait ends, or would if it began now."""
        return (held.since if (held := self.get(source)) else time.time()) + self._longest_wait

    def follow_ledger(self) -> None:
        """After a transaction: take over what the ledger holds, and delete the copies that it has let go of."""
        before, self._held = self._held, {held.source: held for held in self._book.all()}
        self._firsts = {held.source.path: held for held in reversed(self._held.values())}
        for source in before.keys() - self._held.keys():
            self._tried.pop(source, None)
            if copy := before[source].copy:
                shutil.rmtree(copy.parent, ignore_errors=True)

    def note_attempt(self, source: Source, started: float) -> None:
        """The forecast was found wanting by an attempt that began then, on the monotonic clock."""
        self._tried[source] = started

    def due(self) -> list[Source]:
        """The first version of each path, if it is worth another attempt."""
        outdated = max(self._changed, time.monotonic() - _TRY_EVERY)
        firsts = (source for source, held in self._held.items() if self._firsts[source.path] is held)
        return [
            source
            for source in firsts
            if self._tried.get(source, -math.inf) < outdated or self.deadline(source) <= time.time()
        ]

    def look(self, *, is_needed: bool) -> None:
        """List the forecast if it is time to: at the start, while granules are held, and when it `is_needed`."""
        if self._places and (is_needed or self._held or self._listing is None) and time.monotonic() >= self._next_look:
            self._list()

    def _list(self) -> None:
        from stream.forecast import list_forecast

        started = time.monotonic()
        try:
            listing = frozenset(list_forecast(self._places, missing_ok=True))
        except OSError:
            listing = frozenset()  # out of reach, which is as good as late
        finished = time.monotonic()
        settled = frozenset(self._arrivals.ready(listing))
        if listing != self._listing or settled != self.settled:
            self._listing = listing
            self.settled = settled
            self._changed = finished
        self._next_look = finished + max(self._interval, finished - started)
