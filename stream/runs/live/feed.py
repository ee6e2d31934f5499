"""What a daemon asks of its feed."""

import abc
import logging
from collections.abc import Iterable, Set

from stream.feeds.sources import Source
from stream.runs.tally import Tally

log = logging.getLogger(__name__)


class Feed(abc.ABC):
    """Where a daemon's granules come from. It is polled from the main loop."""

    name: str  # for the log
    interval: float  # seconds between polls, unless `feed.poll` is set
    needs_settling = True  # whether a file may be listed before it is whole
    pending = 0  # granules that are known of, and cannot be listed yet

    @abc.abstractmethod
    def poll(self) -> Iterable[Source]:
        """The granules that are there now. Those that are done may be among them."""

    def listen(self) -> None:  # noqa: B027 - most feeds can wait
        """At every turn of the main loop: take in what a sender would drop if it had to wait for the next poll."""

    @property
    def can_glance(self) -> bool:
        """Whether `glance` is of use now."""
        return False

    def glance(self, unfinished: Set[str]) -> Iterable[Source]:
        """Between slow polls: the new granules that are quick to find, and the `unfinished` paths as they are now."""
        return ()

    def lasting_files(self) -> Iterable[Source] | None:
        """The files that the feed will list again although they are done, or None if that cannot be told now."""
        return ()

    @property
    def has_ended(self) -> bool:
        """Whether nothing more will be announced."""
        return False

    def tidy(self) -> None:  # noqa: B027 - most feeds keep nothing
        """Remove what the feed has kept for long enough."""


def note_reach(tally: Tally, trouble: str | None) -> None:
    """Tell the health check why the feed is out of reach, or that it is not. An outage is logged once."""
    if trouble and not tally.unlisted:
        log.error("cannot list the feed", extra={"reason": trouble})
    tally.unlisted = trouble
