"""A folder, glob or URL that is listed again and again."""

import math
from collections.abc import Iterator, Set

from stream.feeds.seen import Seen
from stream.feeds.sources import Lister, Source
from stream.formats.urls import is_url
from stream.ledger import retention
from stream.ledger.books.summaries import SummaryBook
from stream.ledger.tasks import OutputError
from stream.runs.driver import Driver
from stream.runs.live.feed import Feed, note_reach


class PolledFeed(Feed):
    """Lists all that is at one place, done or not, but for the spent inputs that the ledger has summarised."""

    def __init__(self, place: str, lister: Lister, driver: Driver) -> None:
        self.name = place
        self._lister = lister
        self._driver = driver
        self._summaries = SummaryBook(driver.ledger)
        self._seen = Seen()
        self.interval = 10.0 if is_url(place) else 0.5

    @property
    def can_glance(self) -> bool:
        return not is_url(self.name) and not self._driver.tally.unlisted

    @property
    def needs_tidying(self) -> bool:
        return self._summaries.is_outdated

    def poll(self) -> Iterator[Source]:
        """The listing ends early while the feed is out of reach, as when a mount or the network is down."""
        self._seen = Seen()
        try:
            yield from self._summaries.sift(self._lister.list(self.name, self._seen))
        except OutputError:
            raise
        except OSError as error:
            note_reach(self._driver.tally, str(error) or type(error).__name__)
        else:
            note_reach(self._driver.tally, None)

    def glance(self, unfinished: Set[str]) -> Iterator[Source]:
        """A file that a summary may hold is left to the next listing, unless the last one found it unfinished."""
        found = self._lister.glance(self.name, self._seen, unfinished)
        return (source for source in found if source.path in unfinished or not self._summaries.may_hold(source))

    def tidy(self) -> None:
        """Put summaries in place of the rows of spent inputs."""
        retain = self._driver.settings.feed.retain
        if self.needs_tidying or (retain and retention.spent_inputs(self._driver.ledger)):
            try:
                self._summaries.rewrite(self.name, self._lister.list(self.name), retain or math.inf)
            except OutputError:
                raise
            except OSError:
                pass  # the next poll tells that the feed is out of reach
