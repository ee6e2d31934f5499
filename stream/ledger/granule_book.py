"""The ledger's account of inputs and granules: what is new, what is a repeat, and what a reissue replaces."""

import hashlib
import re
import time
from typing import NamedTuple

from stream.feeds.sources import Source
from stream.ledger.folder import GRANULES, PIECES
from stream.ledger.ledger import Ledger, storable
from stream.ledger.tasks import Thinned
from stream.ledger.window_book import WindowBook
from stream.settings import Settings

_MAX_STEM_BYTES = 180


class Entry(NamedTuple):
    """What became of an input."""

    event: str  # thinned, reissued or duplicate
    stem: str
    late: bool = False
    reopened: bool = False  # whether copies of a replaced granule have to be looked at again


class GranuleBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger, settings: Settings, windows: WindowBook | None) -> None:
        self._ledger, self._settings, self._windows = ledger, settings, windows

    def is_done(self, source: Source) -> bool:
        query = "SELECT 1 FROM sources WHERE path = ? AND stamp = ? AND state IN ('thinned', 'duplicate')"
        return bool(self._ledger.value(query, *source))

    def next_attempt(self, source: Source) -> float | None:
        """When a daemon is to try this file: at once if it is new or has changed, None if never."""
        query = "SELECT state, attempts, at FROM sources WHERE path = ? AND stamp = ? AND state != 'announced'"
        for state, attempts, at in self._ledger.rows(query, *source):
            again = state == "failed" and attempts < self._settings.feed.attempts
            return at + attempts * self._settings.feed.retry_delay if again else None
        return 0.0

    def namesakes(self, source: Source) -> frozenset[str]:
        """The digests of the latest granules of the same name, which a touched, moved or twice-sent file repeats."""
        query = "SELECT digest FROM granules WHERE name = ? AND digest NOT NULL ORDER BY rowid DESC LIMIT 20"
        return frozenset(digest for (digest,) in self._ledger.rows(query, source.name))

    def announce(self, path: str) -> None:
        """Remember a path that will not be named a second time."""
        self._note(Source(path, ""), "announced")

    def announced(self) -> list[str]:
        query = "SELECT path FROM sources WHERE state = 'announced' OR (state = 'failed' AND attempts < ?)"
        return [path for (path,) in self._ledger.rows(query, self._settings.feed.attempts)]

    def fail(self, source: Source, reason: str) -> int:
        """Returns the number of attempts so far. The output of an earlier version of the file stays."""
        query = "SELECT attempts FROM sources WHERE path = ? AND stamp = ?"
        attempts = 1 + (self._ledger.value(query, *source) or 0)
        self._note(source, "failed", attempts=attempts, reason=reason)
        return attempts

    def enter(self, source: Source, thinned: Thinned) -> Entry | None:
        """None if the worker stopped at a digest whose granule has since been replaced."""
        ledger = self._ledger
        same = ledger.rows("SELECT stem, path FROM granules WHERE digest = ?", thinned.digest)
        if not same and not thinned.parts:
            return None
        stem, reissues, reopened = self._remove_earlier(source, thinned.digest)
        if same:
            state = "thinned" if same[0][1] == storable(source.path) else "duplicate"
            self._note(source, state, thinned.digest)
            return Entry("duplicate", same[0][0], reopened=reopened)
        stem = stem or self._free_stem(source)
        ledger.rows(
            "INSERT INTO granules VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0)",
            *(stem, source.path, source.name, thinned.digest, time.time(), thinned.read, thinned.kept, reissues),
        )
        late = False
        for part in thinned.parts:
            file = f"{GRANULES}/{stem}{part.label}{self._settings.output.suffix}"
            piece = part.piece and f"{PIECES}/{thinned.digest[:32]}{part.label}.npz"
            ledger.rows("INSERT INTO parts VALUES (?, ?, ?)", file, stem, piece)
            ledger.plan_move(part.temporary, file)
            if self._windows and piece:
                ledger.plan_move(part.piece, piece)
                late |= self._windows.add(thinned.series, file, part)
        ledger.rows("UPDATE granules SET late = ? WHERE stem = ?", late, stem)
        self._note(source, "thinned", thinned.digest)
        return Entry("reissued" if reissues else "thinned", stem, late, reopened)

    def expire(self, before: float) -> int:
        """Delete output that was published before then and is of no use to a window. The inputs stay done."""
        query = "SELECT DISTINCT stem FROM parts JOIN granules USING (stem) WHERE at < ?"
        stems = [stem for (stem,) in self._ledger.rows(query, before)]
        stems = [stem for stem in stems if not self._windows or self._windows.release(stem)]
        for stem in stems:
            self._remove_files(stem)
        return len(stems)

    def _remove_earlier(self, source: Source, digest: str) -> tuple[str | None, int, bool]:
        """Take out the granule of which this is a reissue: the one from this path, or from its namesake and twin."""
        earlier = self._ledger.rows(
            "SELECT stem, digest, reissues FROM granules WHERE name = ?1 AND digest IS NOT ?3"
            " AND (path = ?2 OR digest = (SELECT digest FROM sources WHERE path = ?2)) ORDER BY path = ?2 DESC",
            *(source.name, source.path, digest),
        )
        if not earlier:
            return None, 0, False
        stem, old_digest, reissues = earlier[0]
        if self._windows:
            self._windows.withdraw(stem)
        self._remove_files(stem)
        self._ledger.rows("DELETE FROM granules WHERE stem = ?", stem)
        # Its copies were skipped on the strength of an output that is now gone.
        copies = "FROM sources WHERE digest = ? AND path != ? AND state IN ('thinned', 'duplicate')"
        reopened = bool(self._ledger.value(f"SELECT 1 {copies}", old_digest, source.path))
        self._ledger.rows(f"DELETE {copies}", old_digest, source.path)
        return stem, reissues + (old_digest is not None), reopened

    def _remove_files(self, stem: str) -> None:
        for files in self._ledger.rows("SELECT file, piece FROM parts WHERE stem = ?", stem):
            for file in filter(None, files):
                self._ledger.plan_move(None, file)
        self._ledger.rows("DELETE FROM parts WHERE stem = ?", stem)

    def _free_stem(self, source: Source) -> str:
        """The name of the input without its ending, and if that is taken, with a mark of its folder."""
        plain = re.sub(r"(\.[a-z]\w{0,5})?(\.gz)?$", "", source.name, flags=re.IGNORECASE, count=1)
        plain = plain.encode(errors="ignore")[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".") or "granule"
        stem, mark = plain, storable(source.path)
        while self._ledger.value("SELECT 1 FROM granules WHERE stem = ?", stem):
            mark = hashlib.sha256(mark.encode()).hexdigest()
            stem = f"{plain}-{mark[:8]}"
        return stem

    def _note(
        self, source: Source, state: str, digest: str | None = None, attempts: int = 0, reason: str | None = None
    ) -> None:
        self._ledger.rows(
            "INSERT INTO sources VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT (path) DO UPDATE SET"
            " stamp = ?2, state = ?3, at = ?4, digest = coalesce(?5, digest), attempts = ?6, reason = ?7",
            *(*source, state, time.time(), digest, attempts, reason),
        )
