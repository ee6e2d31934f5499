"""The ledger's account, in bounded space, of the spent inputs (see `retention`) that stay in a feed.

The feed itself holds their names, so the ledger keeps only enough to pick them out of a listing. Each file has a *key*,
a hash of its path and stamp, and a *position*, by which the files are put in order. A *summary* covers a range of
positions, and holds the sketch (see `sketch`) of the keys there.

To *read* a summary is to get its keys back from the sketch and the files that are now listed in its range. That is
exact, even if some files have come or gone. If too many have, the summary stays *unread* and its files are *in doubt*:
they are opened like new ones, and told by their content. So a file is passed over only if this very version was done.

A summarised file that leaves the feed is *missed*. Its key is kept for a while, in case a mount comes back.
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
    """Holds in memory the keys of the summaries that it has read, so a running daemon can follow any change."""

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

    def may_hold(self, source: Source) -> bool:
        """Whether a file is summarised, missed or in doubt."""
        return self._holds(_key(source)) or bool(self._unread_around(_position(source)))

    def sift(self, listing: Iterable[Source]) -> Iterator[Source]:
        """The files of a whole listing, less those that are summarised or missed. It reads what summaries it can.

        Files in doubt come last, so they are left out if the listing breaks off.
        """
        if not (self._unread or self._summarised or self._missed):
            yield from listing
            return
        in_doubt = collections.defaultdict(list)
        found = 0
        has_come_back = False
        for source in listing:
            if (key := _key(source)) in self._summarised:
                found += 1
                continue
            summary = self._unread_around(_position(source))
            if key in self._missed:
                has_come_back |= not summary
            elif summary:
                in_doubt[summary].append(source)
            else:
                yield source
        for summary, sources in in_doubt.items():
            others = self._read(summary, sources)
            found += len(sources) - len(others)
            yield from others
        gone = len(self._summarised) - found
        self.is_outdated = has_come_back or (found > 0 and gone > MOST_DIFFERENCES // 4)

    def rewrite(self, feed: str, listing: Iterable[Source], retain: float) -> None:
        """Summarise anew the files of a whole listing that are summarised, missed or spent, and drop the spent rows."""
        ledger = self._ledger
        self.is_outdated = False
        spent = {_key(source): source for source in retention.spent_inputs(ledger)}
        files = sorted(
            _File(_position(source), key) for source in listing if (key := _key(source)) in spent or self._holds(key)
        )
        if not files:
            return  # a feed that is not mounted may look empty, for any length of time
        self._give_up_unread(retain)
        files = [file for file in files if not self._unread_around(file.position)]
        if keys := {file.key for file in files}:
            with ledger.transaction():
                self._store(files)
                self._note_missed(keys)
                retention.drop_inputs(ledger, [source for key, source in spent.items() if key in keys])
                ledger.keep_fact("summarised feed", feed)
            self._summarised = keys
            self._missed = set(ledger.column("SELECT key FROM missed"))

    def _holds(self, key: int) -> bool:
        return key in self._summarised or key in self._missed

    def _unread_around(self, position: str) -> _Summary | None:
        """The unread summary in whose range a position lies."""
        index = self._unread_before(position)
        return self._unread[index - 1] if index and position <= self._unread[index - 1].last else None

    def _unread_before(self, position: str) -> int:
        """How many unread summaries begin at or before a position."""
        return bisect.bisect(self._unread, position, key=lambda summary: summary.first)

    def _read(self, summary: _Summary, sources: list[Source]) -> list[Source]:
        """Try to read a summary by the files in its range. Gives those that it is not known to hold."""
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
        """Replace the summaries that have been read. No new range reaches across an unread one."""
        ledger = self._ledger
        for first in set(ledger.column("SELECT first FROM summaries")) - {summary.first for summary in self._unread}:
            ledger.rows("DELETE FROM summaries WHERE first = ?", first)
        for portion in _portions(files):
            for _, group in itertools.groupby(portion, lambda file: self._unread_before(file.position)):
                part = list(group)
                sketch = sketch_of({file.key for file in part})
                ledger.insert("summaries", first=part[0].position, last=part[-1].position, sketch=sketch)

    def _note_missed(self, listed: set[int]) -> None:
        """Enter the keys that have left the feed, and strike off those that are back."""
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


def _portions(files: list[_File]) -> Iterator[list[_File]]:
    """The files of each summary.

    Feeds are cleaned from the old end, so the first half of the summaries are short enough to be read whatever goes.
    """
    start = 0
    for left in range(MOST_SUMMARIES, 0, -1):
        share = 0 if left > MOST_SUMMARIES // 2 else math.ceil((len(files) - start) / left)
        length = max(share, MOST_DIFFERENCES)
        yield files[start : start + length]
        start += length


def _position(source: Source) -> str:
    """Orders files by when they last changed, so that new ones lie beyond every range, and URLs by name."""
    return f"{source.changed:020} {storable(source.path)}"


def _key(source: Source) -> int:
    """Of 63 bits, which SQLite holds as an integer."""
    version = storable(f"{source.path}\0{source.stamp}").encode()
    return int.from_bytes(hashlib.blake2b(version, digest_size=8).digest()) >> 1
