"""The granules that a daemon holds back because the forecast for their times has not come, or is not whole."""

import time
from typing import NamedTuple

from stream.feeds.arrivals import Arrivals
from stream.feeds.sources import Source
from stream.settings import Settings

_LOOK_EVERY = 2.0  # seconds between listings of the forecast, unless `feed.poll` says otherwise


class _Held(NamedTuple):
    source: Source
    tried: float  # when its last attempt began, on the monotonic clock
    deadline: float  # in seconds since 1970


class ForecastWait:
    """A granule is let go when the forecast's files have changed since it was tried, or when its time is up.

    Like a granule, a file of the forecast is `settled` once it has stood still for `feed.settle`.
    """

    def __init__(self, settings: Settings) -> None:
        self._places = settings.forecast_places()
        self._interval = settings.feed.poll or _LOOK_EVERY
        self._held: dict[str, _Held] = {}
        self._arrivals = Arrivals(settings.feed.settle, lambda source: 0.0)
        self._listing: frozenset[Source] | None = None
        self.settled: frozenset[Source] = frozenset()
        self._changed = 0.0  # when the listing was last found to differ
        self._next_look = 0.0

    def __len__(self) -> int:
        return len(self._held)

    def __contains__(self, path: str) -> bool:
        return path in self._held

    def hold(self, source: Source, tried: float, deadline: float) -> None:
        """Keep back a granule for which the forecast was found late."""
        self._held[source.path] = _Held(source, tried, deadline)

    def release(self) -> list[Source]:
        """Let go of the granules that are worth another attempt."""
        now = time.time()
        paths = [path for path, held in self._held.items() if held.tried < self._changed or held.deadline <= now]
        return [self._held.pop(path).source for path in paths]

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
