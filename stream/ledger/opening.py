"""Taking an output folder for a run: its lock, its ledger in today's format, and settings that agree with its own."""

import contextlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kernelcore.errors import DataError, UsageError
from stream.feeds.sources import Lister
from stream.ledger import folder
from stream.ledger.books.inputs import InputBook
from stream.ledger.ledger import Ledger
from stream.ledger.lock import FolderLock
from stream.ledger.record import Record, circumstances
from stream.ledger.upgrades import upgrade
from stream.settings import Settings

log = logging.getLogger(__name__)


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
            upgrade(ledger, Lister(settings.feed, folder.own_folders(root), settings.forecast_places()))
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
    has_gained_windows = "windows.length" in wanted.settings.keys() - stored.settings.keys()
    if has_gained_windows and (expired := ledger.value("SELECT sum(count) FROM totals WHERE name = 'thinned'")):
        reason = f"retention has deleted {expired:,} granules, so the windows of their times will lack their rows"
        log.error("not in the windows", extra={"reason": reason})
    first_use = ledger.fact("general error")
    if first_use and first_use[0].lower() in set(wanted.tables) - set(stored.tables):
        ledger.keep_fact("general error", None)  # that product may now have an error of its own
