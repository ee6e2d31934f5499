"""Deciding which files of a live feed are ready."""

import time
from collections.abc import Callable, Iterable

from stream.feeds.sources import Source


class Arrivals:
    """A file is ready when it has not changed for `settle` seconds of our own clock. Its own times prove nothing."""

    def __init__(self, settle: float, next_attempt: Callable[[Source], float | None]) -> None:
        """`next_attempt` gives the time from which a file is to be thinned, or None if it is finished."""
        self._settle = settle
        self._next_attempt = next_attempt
        self._listed: set[int] = set()
        self._finished: set[int] = set()
        self._first_seen: dict[Source, float] = {}
        self.settling = 0

    def ready(self, listing: Iterable[Source]) -> list[Source]:
        """The files of a listing that are to be thinned now. Only this listing is remembered, not the history."""
        listed = set()
        finished = set()
        first_seen = {}
        ready = []
        for source in listing:
            listed.add(key := hash(source))
            if key in self._finished or (due := self._next_attempt(source)) is None:
                finished.add(key)
            elif due <= time.time():
                now = time.monotonic()
                first_seen[source] = self._first_seen.get(source, now)
                if now - first_seen[source] >= self._settle:
                    ready.append(source)
        self._listed = listed
        self._finished = finished
        self._first_seen = first_seen
        self.settling = len(first_seen) - len(ready)
        return sorted(ready)

    def is_listed(self, source: Source) -> bool:
        """Whether this version of a file was in the latest listing."""
        return hash(source) in self._listed
