"""The ledger's account of the inputs that wait for a forecast. Each is copied, since its name may be used again."""

import shutil
import time
from pathlib import Path
from typing import NamedTuple

from stream.feeds.sources import Source
from stream.ledger.folder import HELD
from stream.ledger.ledger import Ledger, original_path
from stream.ledger.sealing import path_to_open


class Held(NamedTuple):
    """One version of an input that waits."""

    source: Source
    copy: Path | None  # None for a download, which nothing but its producer's update can overwrite
    since: float


class HeldBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def all(self) -> list[Held]:
        """In the order in which they came."""
        ledger = self._ledger
        return [
            Held(Source(path_to_open(ledger, path), stamp), copy and ledger.root / original_path(copy), since)
            for path, stamp, copy, since in ledger.rows("SELECT path, stamp, copy, since FROM held ORDER BY rowid")
        ]

    def add(self, source: Source, copy: Path | None) -> None:
        """Note that an input waits from now, unless it does already. So a restart does not prolong the wait."""
        statement = "INSERT INTO held VALUES (?1, ?2, ?3, ?4, 0) ON CONFLICT DO UPDATE SET copy = coalesce(copy, ?3)"
        self._ledger.rows(statement, *source, copy and str(copy.relative_to(self._ledger.root)), time.time())

    def remove(self, source: Source) -> None:
        """Note that an input waits no longer."""
        self._ledger.rows("DELETE FROM held WHERE path = ? AND stamp = ?", *source)

    def fail(self, source: Source, attempts: int) -> None:
        """Count a failure. The copy is kept until it has had so many attempts."""
        self._ledger.rows("UPDATE held SET attempts = attempts + 1 WHERE path = ? AND stamp = ?", *source)
        self._ledger.rows("DELETE FROM held WHERE attempts >= ?", attempts)

    def sweep(self, older_than: float = 0.0) -> None:
        """Remove the copies that no row counts on, as after a kill. Each has a folder to itself."""
        in_use = {held.copy.parent for held in self.all() if held.copy}
        for place in set((self._ledger.root / HELD).glob("*")) - in_use:
            if not older_than or place.stat().st_mtime < time.time() - older_than:
                shutil.rmtree(place, ignore_errors=True)
