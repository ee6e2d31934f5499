"""The ledger's account of inputs: which are done, and which are still to be tried."""

import math
import time

from stream.feeds.sources import Source
from stream.ledger.books.expired import is_expired_input
from stream.ledger.ledger import Ledger
from stream.ledger.sealing import keep_address, path_to_open
from stream.settings.feed import FeedSettings


class InputBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger, settings: FeedSettings) -> None:
        self._ledger = ledger
        self._settings = settings

    def is_done(self, source: Source) -> bool:
        """Whether this version of a file has been thinned, or found to be a copy."""
        query = "SELECT stamp = ? AND state IN ('thinned', 'duplicate') FROM sources WHERE path = ?"
        is_done = self._ledger.value(query, source.stamp, source.path)
        return is_expired_input(self._ledger, source) if is_done is None else bool(is_done)

    def next_attempt(self, source: Source) -> float | None:
        """When a daemon is to try this file: at once if it is new or has changed, None if never.

        The time is infinite while the file waits for a forecast, since its copy is tried in its place.
        """
        if self.is_done(source):
            return None
        if self._is_held(source):
            return math.inf
        query = "SELECT attempts, at FROM sources WHERE path = ? AND stamp = ? AND state = 'failed'"
        for attempts, at in self._ledger.rows(query, source.path, source.stamp):
            return at + attempts * self._settings.retry_delay if attempts < self._settings.attempts else None
        return 0.0

    def last_digest(self, source: Source) -> str | None:
        """The digest of what was last read at this path."""
        return self._ledger.value("SELECT digest FROM sources WHERE path = ?", source.path)

    def announce(self, path: str) -> None:
        """Remember a path that will not be named a second time."""
        self._note(Source(path, ""), "announced")

    def announced(self) -> list[str]:
        """The paths that were announced or tried, and are not done."""
        is_open = (
            "state = 'announced' OR (state = 'failed' AND attempts < ?)"
            " OR (state = 'waiting' AND path NOT IN (SELECT path FROM held))"
        )
        paths = self._ledger.column(f"SELECT path FROM sources WHERE {is_open}", self._settings.attempts)
        return [path_to_open(self._ledger, path) for path in paths]

    def finish(self, source: Source, digest: str, *, is_copy: bool) -> None:
        """Note that a file is done."""
        if self._is_overtaken(source):
            self._ledger.rows("UPDATE sources SET digest = ? WHERE path = ?", digest, source.path)
        else:
            self._note(source, "duplicate" if is_copy else "thinned", digest=digest)

    def fail(self, source: Source, reason: str) -> int:
        """Note a failure, and give the number of attempts so far. The output of an earlier version stays."""
        query = "SELECT attempts FROM sources WHERE path = ? AND stamp = ?"
        attempts = 1 + (self._ledger.value(query, source.path, source.stamp) or 0)
        if not self._is_overtaken(source):
            self._note(source, "failed", attempts=attempts, reason=reason)
        return attempts

    def forgive_failures(self) -> None:
        """Give every file that failed all its attempts again."""
        self._ledger.rows("UPDATE sources SET attempts = 0 WHERE state = 'failed'")

    def start_waiting(self, source: Source) -> None:
        """Note that the latest version of a file waits for a forecast. `HeldBook` has every version that does."""
        self._note(source, "waiting")

    def _is_held(self, source: Source) -> bool:
        return bool(self._ledger.value("SELECT 1 FROM held WHERE path = ? AND stamp = ?", *source))

    def _is_overtaken(self, source: Source) -> bool:
        """Whether this version has waited, while a later one has come or been announced."""
        return self._is_held(source) and bool(
            self._ledger.value("SELECT 1 FROM sources WHERE path = ? AND stamp != ?", *source)
        )

    def _note(self, source: Source, state: str, attempts: int = 0, reason: str | None = None, **digest: str) -> None:
        self._ledger.insert(
            "sources",
            path=source.path,
            stamp=source.stamp,
            state=state,
            at=time.time(),
            attempts=attempts,
            reason=reason,
            gone=None,
            **digest,
        )
        keep_address(self._ledger, source.path)
