"""A folder, glob or URL that is listed again and again."""

from collections.abc import Iterator

from stream.feeds.sources import Lister, Source
from stream.formats.urls import is_url
from stream.runs.live.feed import Feed, note_reach
from stream.runs.tally import Tally


class PolledFeed(Feed):
    """Lists all that is at one place, done or not."""

    def __init__(self, place: str, lister: Lister, tally: Tally) -> None:
        self.name = place
        self._lister = lister
        self._tally = tally
        self.interval = 10.0 if is_url(place) else 0.5

    def poll(self) -> Iterator[Source]:
        """The listing ends early while the feed is out of reach, as when a mount or the network is down."""
        try:
            yield from self._lister.list(self.name)
        except OSError as error:
            note_reach(self._tally, str(error) or type(error).__name__)
        else:
            note_reach(self._tally, None)
