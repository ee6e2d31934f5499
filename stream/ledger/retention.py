"""Deleting old output, and the ledger's rows about it.

What stays is the output of the last `retain` seconds, and the windows that can still change with their granules. The
rest *expires*, and so do the oldest versions of a granule that is corrected again and again. Of an input whose content
has expired, only a few hashes stay: see `books.expired`.
"""

import time
from collections.abc import Callable
from typing import NamedTuple

from stream.feeds.sources import Source
from stream.ledger.books.departures import expire_departures
from stream.ledger.books.expired import remember_contents, remember_input
from stream.ledger.books.windows import WindowBook
from stream.ledger.identity import without_gzip
from stream.ledger.ledger import Ledger, original_path
from stream.ledger.status import GRANULE_COUNTS

MOST_VERSIONS = 1_000  # of one granule
_FAR_AHEAD = 30 * 86_400  # seconds; only a wild time reaches into a window that ends later than this from now
# A window that is not yet published or can still change. A late one counts, so that a replay can still complete it.
_IS_OPEN = "(state = 'stale' OR end >= ?2 OR (state = 'late' AND changed >= ?1))"
_HAS_NO_GRANULE = "NOT EXISTS (SELECT 1 FROM versions WHERE digest = sources.digest)"
_FREEZE = "UPDATE windows SET incomplete = incomplete OR (state = 'late' AND changes > 0), state = 'frozen'"


class Expired(NamedTuple):
    """How many granules and window files were deleted."""

    granules: int
    windows: int


def expire(ledger: Ledger, windows: WindowBook | None, retain: float, is_there: Callable[[Source], bool]) -> Expired:
    """Within a transaction: delete what was published over `retain` seconds ago and is of no use to a window."""
    before = time.time() - retain
    cutoff = windows.cutoff() if windows else 0.0
    far_windows = _drop_far_windows(ledger, before)
    expired = Expired(_expire_granules(ledger, before, cutoff), far_windows + _expire_windows(ledger, before, cutoff))
    _expire_versions(ledger)
    _expire_inputs(ledger)
    if windows:
        _forget_windows(ledger, windows.calendar.step)
    _forget_failures(ledger, before, is_there)
    return expired


def _drop_far_windows(ledger: Ledger, before: float) -> int:
    """Let no wild time keep an old granule for years. Its window is not frozen, since the true data are yet to come."""
    far = time.time() + _FAR_AHEAD
    old_parts = "SELECT file FROM parts JOIN granules USING (stem) WHERE at < ?1"
    ledger.rows(f"DELETE FROM members WHERE end > ?2 AND file IN ({old_parts})", before, far)
    is_left = "end > ?2 AND coalesce(at, changed) < ?1 AND (series, end) NOT IN (SELECT series, end FROM members)"
    files = ledger.column(f"SELECT file FROM windows WHERE file NOT NULL AND {is_left}", before, far)
    for file in files:
        ledger.plan_removal(file)
    ledger.rows(f"DELETE FROM windows WHERE {is_left}", before, far)
    return len(files)


def _expire_granules(ledger: Ledger, before: float, cutoff: float) -> int:
    open_members = f"SELECT members.file FROM windows JOIN members USING (series, end) WHERE {_IS_OPEN}"
    needed = f"SELECT stem FROM parts WHERE file IN ({open_members})"
    query = f"SELECT stem FROM granules WHERE at < ?1 AND stem NOT IN ({needed})"
    stems = ledger.column(query, before, cutoff)
    versions = "SELECT digest FROM versions WHERE stem = ?"
    remember_contents(ledger, (digest for stem in stems for digest in ledger.column(versions, stem)))
    for stem in stems:
        # Its windows could not be made again.
        its_windows = "SELECT series, end FROM parts JOIN members USING (file) WHERE stem = ?"
        ledger.rows(f"{_FREEZE} WHERE (series, end) IN ({its_windows})", stem)
        for files in ledger.rows("SELECT file, piece FROM parts WHERE stem = ?", stem):
            for file in filter(None, files):
                ledger.plan_removal(file)
        query = f"SELECT product, {', '.join(GRANULE_COUNTS.values())} FROM granules WHERE stem = ?"
        ((product, *counts),) = ledger.rows(query, stem)
        for name, count in zip(GRANULE_COUNTS, counts, strict=True):
            _add_to_total(ledger, product, name, count)
        expire_departures(ledger, stem)
        ledger.rows("DELETE FROM granules WHERE stem = ?", stem)
    return len(stems)


def _expire_versions(ledger: Ledger) -> None:
    """A granule that is corrected without end never expires. Its oldest versions do, and the paths that held them."""
    for stem in ledger.column("SELECT stem FROM versions GROUP BY stem HAVING count(*) > ?", MOST_VERSIONS):
        earlier = "SELECT digest FROM versions WHERE stem = ?1 EXCEPT SELECT digest FROM granules WHERE stem = ?1"
        newest_first = f"SELECT digest FROM versions WHERE digest IN ({earlier}) ORDER BY rowid DESC"
        oldest = ledger.column(newest_first, stem)[MOST_VERSIONS - 1 :]
        remember_contents(ledger, reversed(oldest))
        for digest in oldest:
            ledger.rows("DELETE FROM versions WHERE digest = ?", digest)
        paths_in_use = set(map(without_gzip, ledger.column("SELECT path FROM sources")))
        for path in set(ledger.column("SELECT path FROM aliases WHERE stem = ?", stem)) - paths_in_use:
            ledger.rows("DELETE FROM aliases WHERE stem = ? AND path = ?", stem, path)


def _expire_windows(ledger: Ledger, before: float, cutoff: float) -> int:
    is_old = f"coalesce(at, changed) < ?1 AND NOT {_IS_OPEN}"
    files = ledger.column(f"SELECT file FROM windows WHERE file NOT NULL AND {is_old}", before, cutoff)
    for file in files:
        ledger.plan_removal(file)
    ledger.rows(f"{_FREEZE}, file = NULL WHERE {is_old}", before, cutoff)
    return len(files)


def _forget_windows(ledger: Ledger, step: int) -> None:
    """Replace the rows of windows that have neither a file nor a member by runs of their ends."""
    is_bare = "state = 'frozen' AND file IS NULL AND (series, end) NOT IN (SELECT series, end FROM members)"
    for series, end, incomplete in ledger.rows(f"SELECT series, end, incomplete FROM windows WHERE {is_bare}"):
        adjoining = "FROM forgotten WHERE series = ?1 AND first <= ?2 + ?3 AND last >= ?2 - ?3"
        runs = ledger.rows(f"SELECT first, last {adjoining}", series, end, step)
        ends = [end, *(each for run in runs for each in run)]
        ledger.rows(f"DELETE {adjoining}", series, end, step)
        ledger.insert("forgotten", series=series, first=min(ends), last=max(ends))
        _add_to_total(ledger, "", "missing_late_data", incomplete)
    ledger.rows(f"DELETE FROM windows WHERE {is_bare}")


def _expire_inputs(ledger: Ledger) -> None:
    """Replace the rows of the inputs that are done, and have no granule any more, by their hashes."""
    is_spent = f"state IN ('thinned', 'duplicate') AND {_HAS_NO_GRANULE}"
    spent = ledger.rows(f"SELECT path, stamp, digest, state FROM sources WHERE {is_spent} ORDER BY at")
    for path, stamp, digest, _ in spent:
        remember_input(ledger, Source(path, stamp), digest)
    _add_to_total(ledger, "", "duplicate", sum(state == "duplicate" for *_, state in spent))
    ledger.rows(f"DELETE FROM sources WHERE {is_spent}")


def _forget_failures(ledger: Ledger, before: float, is_there: Callable[[Source], bool]) -> None:
    """Forget the inputs that were never done, once they have been gone for as long as output is retained."""
    query = f"SELECT path, stamp, gone FROM sources WHERE state != 'announced' AND at < ? AND {_HAS_NO_GRANULE}"
    for path, stamp, gone in ledger.rows(query, before):
        if is_there(Source(original_path(path), stamp)):
            if gone is not None:
                ledger.rows("UPDATE sources SET gone = NULL WHERE path = ?", path)
        elif gone is None:
            ledger.rows("UPDATE sources SET gone = ? WHERE path = ?", time.time(), path)
        elif gone < before:
            ledger.rows("DELETE FROM sources WHERE path = ?", path)


def _add_to_total(ledger: Ledger, product: str, name: str, count: int) -> None:
    if count:
        statement = "INSERT INTO totals VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET count = count + ?3"
        ledger.rows(statement, product, name, count)
