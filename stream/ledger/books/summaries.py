"""The ledger's account, in bounded space, of the inputs that stay in a feed after their granules have expired.

The feed itself holds their names, so the ledger keeps only enough to pick them out of a listing. Each has a *key*, a
hash of its path and stamp. They are put in order and cut into stretches, and a *summary* is the sketch of the keys of
one stretch. Given the files that are now listed in that stretch, the sketch gives its keys back exactly, even if some
files have come or gone. If too many have, the summary stays *unread*, and those files are treated as new: they are
opened, and told by their content. So a file is passed over only if this very version of it was done.
"""

import bisect
import collections
import hashlib
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from stream.feeds.sources import Source
from stream.ledger import retention
from stream.ledger.ledger import Ledger, storable
from stream.ledger.sketch import MOST_DIFFERENCES, recover, sketch_of

MOST_SUMMARIES = 256


class _Summary(NamedTuple):
    first: str  # the position of its first file
    last: str
    sketch: bytes


class _File(NamedTuple):
    position: str
    key: int


class SummaryBook:
    """Holds in memory the keys of the summaries that it has read, and so follows any change while it lasts."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        stored = ledger.rows("SELECT first, last, sketch FROM summaries ORDER BY first")
        self._unread = list(map(_Summary._make, stored))
        self._summarised: set[int] = set()
        self._missed = set(ledger.column("SELECT key FROM missed"))
        self.is_outdated = False  # whether the feed has changed so that the next run might not know its files

    @property
    def feed(self) -> str | None:
        """The place whose listing was summarised."""
        return self._ledger.fact("summarised feed")

    def is_in_doubt(self, source: Source) -> bool:
        """Whether a file lies in the stretch of a summary that has not been read."""
        return self._unread_around(source) is not None

    def sift(self, listing: Iterable[Source], *, is_whole: bool) -> Iterator[Source]:
        """The files of a listing, less those that are summarised.

        Those in doubt come last. They are left out if the listing breaks off or is not whole, since it proves nothing.
        """
        if not (self._unread or self._summarised or self._missed):
            yield from listing
            return
        doubtful = collections.defaultdict(list)
        found = 0
        has_come_back = False
        for source in listing:
            if (key := _key(source)) in self._summarised:
                found += 1
            elif key in self._missed:
                has_come_back |= not self.is_in_doubt(source)
            elif summary := self._unread_around(source):
                doubtful[summary].append(source)
            else:
                yield source
        if is_whole:
            for summary, sources in doubtful.items():
                others = self._read(summary, sources)
                found += len(sources) - len(others)
                yield from others
            self.is_outdated = has_come_back or 0 < found < len(self._summarised) - MOST_DIFFERENCES // 4

    def rewrite(self, feed: str, listing: list[Source], retain: float) -> None:
        """Summarise anew the files of a whole listing that are summarised or spent, and delete the rows of the spent.

        What has left the listing is remembered for `retain` seconds more, in case a mount comes back.
        """
        ledger = self._ledger
        others = set(self.sift(listing, is_whole=True))
        self.is_outdated = False
        if not listing:
            return  # a feed that is not mounted may look empty, for any length of time
        self._give_up_unread(retain)
        spent = {_key(source): source for source in retention.spent_inputs(ledger)}
        files = sorted(
            _File(_position(source), _key(source))
            for source in listing
            if (source not in others or _key(source) in spent) and not self.is_in_doubt(source)
        )
        if keys := {file.key for file in files}:
            with ledger.transaction():
                self._store(files)
                self._note_missed(keys)
                retention.drop_inputs(ledger, [source for key, source in spent.items() if key in keys])
                ledger.keep_fact("summarised feed", feed)
            self._summarised = keys
            self._missed = set(ledger.column("SELECT key FROM missed"))

    def _unread_around(self, source: Source) -> _Summary | None:
        if not self._unread:
            return None
        index = self._unread_before(position := _position(source))
        return self._unread[index - 1] if index and position <= self._unread[index - 1].last else None

    def _unread_before(self, position: str) -> int:
        """How many unread summaries begin at or before a position."""
        return bisect.bisect(self._unread, position, key=lambda summary: summary.first)

    def _read(self, summary: _Summary, sources: list[Source]) -> list[Source]:
        """Try to read a summary by the files in its stretch. Gives those that it is not known to hold."""
        keys = {source: _key(source) for source in sources}
        has_row = "SELECT 1 FROM sources WHERE path = ? AND stamp = ?"
        # Files with a row are seldom in a summary: only if they were opened while it could not be read.
        without_row = {key for source, key in keys.items() if not self._ledger.value(has_row, *source)}
        held = recover(summary.sketch, without_row) or recover(summary.sketch, set(keys.values()))
        if not held:
            return sources
        self._unread.remove(summary)
        self._summarised |= held
        return [source for source, key in keys.items() if key not in held]

    def _store(self, files: list[_File]) -> None:
        """Replace the summaries that have been read. No new stretch reaches across an unread one."""
        ledger = self._ledger
        for first in set(ledger.column("SELECT first FROM summaries")) - {summary.first for summary in self._unread}:
            ledger.rows("DELETE FROM summaries WHERE first = ?", first)
        for stretch in _stretches(files):
            for _, group in itertools.groupby(stretch, lambda file: self._unread_before(file.position)):
                part = list(group)
                sketch = sketch_of({file.key for file in part})
                ledger.insert("summaries", first=part[0].position, last=part[-1].position, sketch=sketch)

    def _note_missed(self, listed: set[int]) -> None:
        for key in self._summarised - listed:
            self._ledger.insert("missed", key=key, since=time.time())
        for key in self._missed & listed:
            self._ledger.rows("DELETE FROM missed WHERE key = ?", key)

    def _give_up_unread(self, retain: float) -> None:
        """Delete the summaries that have been unread for `retain` seconds."""
        ledger = self._ledger
        now = time.time()
        with ledger.transaction():
            for summary in self._unread:
                ledger.rows("UPDATE summaries SET unread = coalesce(unread, ?) WHERE first = ?", now, summary.first)
                ledger.rows("DELETE FROM summaries WHERE first = ? AND unread < ?", summary.first, now - retain)
        stored = set(ledger.column("SELECT first FROM summaries"))
        self._unread = [summary for summary in self._unread if summary.first in stored]


def _stretches(files: list[_File]) -> Iterator[list[_File]]:
    """Feeds are cleaned from the old end, so half of the stretches lie there and are short enough to lose any part."""
    start = 0
    for left in range(MOST_SUMMARIES, 0, -1):
        share = 0 if left > MOST_SUMMARIES // 2 else math.ceil((len(files) - start) / left)
        length = max(share, MOST_DIFFERENCES)
        yield files[start : start + length]
        start += length


def _position(source: Source) -> str:
    """Orders files by when they last changed, so that new ones lie beyond every stretch, and URLs by name."""
    return f"{source.changed:020} {storable(source.path)}"


def _key(source: Source) -> int:
    """Of 63 bits, which SQLite holds as an integer."""
    version = storable(f"{source.path}\0{source.stamp}").encode()
    return int.from_bytes(hashlib.blake2b(version, digest_size=8).digest()) >> 1
