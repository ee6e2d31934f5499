"""Taking an output folder for a run: its lock, its ledger in today's format, and settings that agree with its own."""

import contextlib
import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelcore.errors import DataError, UsageError
from stream.ledger import folder
from stream.ledger.books.expired import remember_expired
from stream.ledger.books.inputs import InputBook
from stream.ledger.identity import without_gzip
from stream.ledger.ledger import Ledger
from stream.ledger.lock import FolderLock
from stream.ledger.record import FORMAT_VERSION, Record, circumstances
from stream.settings import Settings
from stream.windows.series import product_of, units_of

log = logging.getLogger(__name__)

_COLUMNS_SINCE_FORMAT_1 = {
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
}


class OpenFolder(NamedTuple):
    """An output folder that this process holds."""

    ledger: Ledger
    lock: FolderLock
    settings: Settings  # the run's, completed by the folder's own defaults


@contextlib.contextmanager
def open_folder(root: Path, settings: Settings) -> Iterator[OpenFolder]:
    """Take a folder for this process and these settings, and finish what an earlier run left undone."""
    if root.exists() and not root.is_dir():
        raise UsageError(f"{root} is a file; name a folder for the output")
    (root / folder.STATE).mkdir(parents=True, exist_ok=True)
    with FolderLock(root) as lock:
        stored = Record.read(root)
        record = _with_ledger_found(stored, root, settings) if stored else Record.new(root, settings)
        settings = record.complete(settings)
        path = root / record.ledger
        for needed in (path.parent, root / folder.GRANULES, root / folder.PIECES, root / folder.STAGING):
            needed.mkdir(parents=True, exist_ok=True)
        with contextlib.closing(Ledger(root, path, create=not stored)) as ledger:
            record.write(root)  # first, so that an older release never meets an upgraded ledger
            upgrade(ledger)
            ledger.make_moves()
            wanted = record.with_settings(settings)
            with ledger.transaction():
                _adopt(ledger, record, wanted)
                if ledger.fact("circumstances") != (now := circumstances(settings)):
                    InputBook(ledger, settings.feed).forgive_failures()
                    ledger.keep_fact("circumstances", now)
            wanted.write(root)
            folder.sweep(root)
            yield OpenFolder(ledger, lock, record.complete_products(settings))


def is_current(ledger: Ledger) -> bool:
    """Whether a ledger is in today's format, with every table."""
    return bool(ledger.value("SELECT 1 FROM sqlite_master WHERE name = 'summaries'"))


def upgrade(ledger: Ledger) -> None:
    """Bring a ledger to today's format, in one transaction."""
    if ledger.value("PRAGMA user_version") != FORMAT_VERSION:
        _upgrade_format_1(ledger)
    elif not is_current(ledger):
        _add_summaries(ledger)


def _add_summaries(ledger: Ledger) -> None:
    """Before it had summaries, format 2 kept the first eight bytes of the expired digests in one value."""
    with ledger.transaction():
        ledger.complete_schema()
        marks = ledger.value("SELECT marks FROM expired") or b""
        remember_expired(ledger, marks.hex(" ", 8).split())
        ledger.rows("DROP TABLE expired")


def _upgrade_format_1(ledger: Ledger) -> None:
    with ledger.transaction():
        for table, columns in _COLUMNS_SINCE_FORMAT_1.items():
            for column in columns:
                ledger.rows(f"ALTER TABLE {table} ADD COLUMN {column}")
        ledger.complete_schema()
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


def _with_ledger_found(record: Record, root: Path, settings: Settings) -> Record:
    """The record, with the new place of a ledger that has been moved to another state folder."""
    path = root / record.ledger
    state = settings.feed.state_dir
    if state and Path(state).resolve() != path.parent.resolve():
        if not (Path(state) / path.name).exists():
            raise UsageError(f"the ledger of {root} is {path}; move it to {state}, or leave out --state-dir")
        return record._replace(ledger=str(Path(state).resolve() / path.name))
    if not path.exists():
        raise DataError(f"the ledger of {root} is missing from {path}; restore it, or name another folder")
    return record


def _adopt(ledger: Ledger, stored: Record, wanted: Record) -> None:
    """Refuse settings that would change a product's results, but for additions, which have it thinned again."""
    for product in ledger.column("SELECT name FROM products"):
        changes = stored.changes(wanted, product)
        refused = [key for key in changes if not stored.allows(wanted, product, key)]
        if refused:
            told = "; ".join(f"{key} was {changes[key][0]} and is {changes[key][1]}" for key in refused)
            raise UsageError(f"{ledger.root} was made with other settings ({told}); name another folder")
        if not changes:
            continue
        log.info("settings added", extra={"product": product, "keys": list(changes)})
        ledger.rows("UPDATE granules SET outdated = 1 WHERE product = ?", product)
        if any(key.startswith("input.forecast") for key in changes):
            ledger.rows("UPDATE granules SET forecast = NULL WHERE product = ?", product)
        digests = "SELECT digest FROM granules WHERE product = ?"
        ledger.rows(f"UPDATE sources SET stamp = 'outdated' WHERE digest IN ({digests})", product)
    first_use = ledger.fact("general error")
    if first_use and first_use[0].lower() in set(wanted.tables) - set(stored.tables):
        ledger.keep_fact("general error", None)  # that product may now have an error of its own
