"""Bringing the ledger of an earlier release to today's format."""

import contextlib
import json
import math

from kernelcore.errors import DataError
from stream.feeds.sources import Lister
from stream.formats.urls import is_url
from stream.ledger import folder
from stream.ledger.books.expired import HASH_BYTES, as_number, expired_at, remember_contents, remember_input
from stream.ledger.books.notices import NoticeBook
from stream.ledger.identity import without_gzip
from stream.ledger.ledger import Ledger, storable
from stream.ledger.old_urls import hide_stored_urls
from stream.ledger.record import FORMAT_VERSION
from stream.windows.series import product_of, units_of

# For each format, the columns that it added to the tables of the one before.
_NEW_COLUMNS = {
    2: {
        "sources": ["gone REAL"],
        "granules": [
            "product TEXT NOT NULL DEFAULT ''",
            "extent TEXT",
            "precedence INTEGER NOT NULL DEFAULT 0",
            "forecast TEXT",
            "without_forecast INTEGER NOT NULL DEFAULT 0",
            "outdated INTEGER NOT NULL DEFAULT 0",
        ],
        "series": ["product TEXT NOT NULL DEFAULT ''", "units TEXT NOT NULL DEFAULT '{}'"],
        "windows": ["changed REAL NOT NULL DEFAULT 0", "incomplete INTEGER NOT NULL DEFAULT 0"],
    },
    3: {"granules": ["background_ignored INTEGER NOT NULL DEFAULT 0"]},
}
_FULL_SHELF_BYTES = 1_000_000 // 64 * HASH_BYTES  # format 2 kept a million contents on 64 shelves


def is_current(ledger: Ledger) -> bool:
    """Whether a ledger is in today's format."""
    return bool(ledger.value("PRAGMA user_version") == FORMAT_VERSION)


def upgrade(ledger: Ledger, lister: Lister | None = None) -> None:
    """Bring a ledger to today's format, in one transaction. A copy that is only read needs no lister."""
    if is_current(ledger):
        return
    version = ledger.value("PRAGMA user_version") or 1  # the first format stated none
    with ledger.transaction():
        for later in range(version + 1, FORMAT_VERSION + 1):
            for table, columns in _NEW_COLUMNS[later].items():
                for column in columns:
                    ledger.rows(f"ALTER TABLE {table} ADD COLUMN {column}")
        if version == 2:  # format 1 had no such table
            ledger.rows("ALTER TABLE copies ADD COLUMN host TEXT NOT NULL DEFAULT ''")
        ledger.complete_schema()
        if version == 1:
            _from_format_1(ledger)
        elif lister:
            _from_format_2(ledger, lister)
        hide_stored_urls(ledger)
        ledger.rows("INSERT INTO held (path, stamp, since) SELECT path, stamp, at FROM sources WHERE state = 'waiting'")
    ledger.shrink(always=True)  # the file's free space still holds the whole URLs


def _from_format_1(ledger: Ledger) -> None:
    ledger.rows("UPDATE granules SET precedence = reissues, outdated = digest IS NULL")
    ledger.rows("INSERT INTO versions SELECT digest, stem FROM granules WHERE digest NOT NULL")
    ledger.rows("UPDATE sources SET digest = NULL WHERE digest NOT IN (SELECT digest FROM versions)")
    ledger.rows("UPDATE windows SET changed = strftime('%s') WHERE state = 'late'")
    paths = "SELECT path, stem FROM granules UNION SELECT path, stem FROM sources JOIN versions USING (digest)"
    for path, stem in ledger.rows(paths):
        ledger.insert("aliases", path=without_gzip(path), stem=stem, last=math.inf)
    for stem, name in ledger.rows("SELECT stem, name FROM granules WHERE name LIKE '%.gz'"):
        ledger.rows("UPDATE granules SET name = ? WHERE stem = ?", without_gzip(name), stem)
    for series in ledger.column("SELECT name FROM series"):
        _describe_series(ledger, series)
    ledger.rows("INSERT INTO products (name, published) SELECT product, max(at) FROM granules GROUP BY product")
    # Temporary files lay beside the output, where they could be taken away with it.
    for target, temporary in dict(ledger.rows("SELECT target, temporary FROM moves ORDER BY number")).items():
        if temporary and not (ledger.root / temporary).exists() and not (ledger.root / target).exists():
            ledger.insert("lost", file=target)


def _describe_series(ledger: Ledger, series: str) -> None:
    """Give a series, and its granules, the product and the units that its template has."""
    from stream.windows.pieces import Piece

    with contextlib.suppress(DataError):
        template = Piece.load(ledger.root / folder.template(series))
        product = product_of(template.rows)
        units = json.dumps(units_of(template.rows))
        ledger.rows("UPDATE series SET product = ?, units = ? WHERE name = ?", product, units, series)
        stems = "SELECT stem FROM members JOIN parts USING (file) WHERE series = ?"
        ledger.rows(f"UPDATE granules SET product = ? WHERE stem IN ({stems})", product, series)


def _from_format_2(ledger: Ledger, lister: Lister) -> None:
    """Format 2 packed the hashes of expired inputs into two lists: "marks" of contents, and "paths" of both."""
    pairs = _packed(ledger, "paths", 2 * HASH_BYTES)
    rows = ((as_number(pair), as_number(pair[HASH_BYTES:])) for pair in pairs)
    ledger.run_for_each("INSERT OR REPLACE INTO expired (path, content) VALUES (?, ?)", rows)
    remember_contents(ledger, (content.hex() for content in _packed(ledger, "marks", HASH_BYTES)))
    with contextlib.suppress(FileNotFoundError, PermissionError):
        _remember_summarised(ledger, lister)
    for table in ("remembered", "summaries", "missed"):
        ledger.rows(f"DROP TABLE {table}")
    ledger.rows("DELETE FROM facts WHERE name = 'summarised feed'")
    NoticeBook(ledger).recall_published()


def _packed(ledger: Ledger, name: str, size: int) -> list[bytes]:
    shelves = ledger.column("SELECT entries FROM remembered WHERE list = ?", name)
    return [shelf[start : start + size] for shelf in shelves for start in range(0, len(shelf), size)]


def _remember_summarised(ledger: Ledger, lister: Lister) -> None:
    """Enter the stamps of the expired files in a local feed. Any other is opened once, and known by its content.

    Format 2 kept no stamps, but it kept the ranges in which these files lie when they are ordered by their last change.
    """
    feed = ledger.fact("summarised feed")
    if not feed or is_url(feed):
        return
    was_full = ledger.value("SELECT 1 FROM remembered WHERE list = 'marks' AND length(entries) >= ?", _FULL_SHELF_BYTES)
    is_in_range = "SELECT last >= ?1 FROM summaries WHERE first <= ?1 ORDER BY first DESC LIMIT 1"
    for source in lister.list(feed):
        if source.stamp and ledger.value(is_in_range, f"{source.changed:020} {storable(source.path)}"):
            content = expired_at(ledger, source.path)
            if content or was_full:  # a full list has dropped its oldest entries
                remember_input(ledger, source, content)
