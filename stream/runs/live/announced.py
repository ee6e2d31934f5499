"""Paths that are named once, as on standard input, and so are kept in the ledger until they are done."""

import logging
from collections.abc import Iterable, Iterator

from stream.feeds.announcements import Announcements
from stream.feeds.sources import Lister, Source, look_at, normalise
from stream.runs.driver import Driver
from stream.runs.live.feed import Feed

log = logging.getLogger(__name__)


class AnnouncedFeed(Feed):
    """Lists the paths that have been named and are not done yet."""

    name = "-"
    interval = 0.1

    def __init__(self, lines: Iterable[str], lister: Lister, driver: Driver) -> None:
        self._announcements = Announcements(lines)
        self._lister = lister
        self._driver = driver
        self._unrecorded: list[str] = []

    @property
    def has_ended(self) -> bool:
        return self._announcements.ended and not self._unrecorded

    def poll(self) -> Iterator[Source]:
        driver = self._driver
        in_flight = driver.in_flight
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
        paths = (path for path in driver.inputs.announced() if path not in in_flight and not driver.is_queued(path))
        return map(_look_or_leave_to_worker, paths)


def _look_or_leave_to_worker(path: str) -> Source:
    """The worker meets the same error, and it is then recorded against the granule."""
    try:
        return look_at(path)
    except (OSError, ValueError):
        return Source(path, "")
