"""A folder, glob or URL that is listed again and again."""

from collections.abc import Iterator, Set

from stream.feeds.seen import Seen
from stream.feeds.sources import Lister, Source
from stream.formats.urls import is_url
from stream.runs.driver import Driver
from stream.runs.live.feed import Feed, note_reach


class PolledFeed(Feed):
    """Lists all that is at one place, done or not."""

    def __init__(self, place: str, lister: Lister, driver: Driver) -> None:
        self.name = place
        self._lister = lister
        self._driver = driver
        self._seen = Seen()
        self.interval = 10.0 if is_url(place) else 0.5

    @property
    def can_glance(self) -> bool:
        return not is_url(self.name) and not self._driver.tally.unlisted

    def poll(self) -> Iterator[Source]:
        """The listing ends early while the feed is out of reach, as when a mount or the network is down."""
        self._seen = Seen()
        try:
            yield from self._lister.list(self.name, self._seen)
        except OSError as error:
            note_reach(self._driver.tally, str(error) or type(error).__name__)
        else:
            note_reach(self._driver.tally, None)

    def glance(self, unfinished: Set[str]) -> Iterator[Source]:
        return self._lister.glance(self.name, self._seen, unfinished)

    def lasting_files(self) -> list[Source] | None:
        try:
            return list(self._lister.list(self.name)) or None  # a feed that is not mounted may look empty
        except OSError:
            return None
