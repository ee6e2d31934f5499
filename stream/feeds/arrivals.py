"""Deciding which files of a live feed are ready."""

import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from stream.feeds.sources import Source


class _Unfinished(NamedTuple):
    stamp: str
    still_since: float  # on the monotonic clock; infinite while its next attempt is not due
    is_settling: bool


class Arrivals:
    """A file is ready when it has not changed for `settle` seconds of our own clock. Its own times prove nothing."""

    def __init__(self, settle: float, next_attempt: Callable[[Source], float | None]) -> None:
        """`next_attempt` gives the time from which a file is to be thinned, or None if it is finished."""
        self._settle = settle
        self._next_attempt = next_attempt
        self._finished: set[int] = set()  # hashes, which take less memory
        self._unfinished: dict[str, _Unfinished] = {}
        self.settling = 0

    @property
    def unfinished(self) -> list[str]:
        """The paths of the files that are listed and not finished."""
        return list(self._unfinished)

    def ready(self, listing: Iterable[Source], *, is_whole: bool = True) -> list[Source]:
        """The files of a listing that are to be thinned now. What a whole listing lacks is forgotten."""
        finished = set() if is_whole else self._finished
        unfinished = {} if is_whole else self._unfinished
        ready = []
        for source in listing:
            if (key := hash(source)) in self._finished or (due := self._next_attempt(source)) is None:
                finished.add(key)
                unfinished.pop(source.path, None)
            elif due > time.time():
                unfinished[source.path] = _Unfinished(source.stamp, math.inf, is_settling=False)
            else:
                now = time.monotonic()
                before = self._unfinished.get(source.path)
                since = min(before.still_since, now) if before and before.stamp == source.stamp else now
                is_settling = now - since < self._settle
                unfinished[source.path] = _Unfinished(source.stamp, since, is_settling)
                if not is_settling:
                    ready.append(source)
        self._finished = finished
        self._unfinished = unfinished
        self.settling = sum(file.is_settling for file in unfinished.values())
        return sorted(ready)

    def is_listed(self, source: Source) -> bool:
        """Whether this version of a file is in the feed, as far as the listings tell."""
        unfinished = self._unfinished.get(source.path)
        return unfinished.stamp == source.stamp if unfinished else hash(source) in self._finished
