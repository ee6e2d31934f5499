"""The durable record of an output folder, and the only way in which files enter or leave that folder.

A change is decided in one transaction, together with the renames that it needs. They are then made, and struck off.
After a crash, the next run makes whichever remain: the folder and the ledger never disagree for good.
"""

import contextlib
import errno
import sqlite3
from collections.abc import Callable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, Self

from kernelcore.errors import DataError, UsageError
from stream.formats.publish import sync
from stream.ledger import folder
from stream.ledger.tasks import OutputError
from stream.settings import Settings


class Ledger:
    def __init__(self, root: Path, path: Path, *, create: bool = False) -> None:
        self.root, self.path = root, path
        with self._translating():
            address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=30)
            # Not WAL, which needs shared memory and so fails on a network file system.
            self._connection.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA cache_size = -256")  # KiB; the system's own cache holds the rest
            if create:
                self._connection.executescript(resources.files(__package__).joinpath("schema.sql").read_text())

    @classmethod
    @contextlib.contextmanager
    def open(cls, root: Path, settings: Settings) -> Iterator[Self]:
        """Take a folder for this process and these settings, and finish what an earlier run left undone."""
        with folder.locked(root):
            stored = folder.read_record(root)
            record = stored or folder.new_record(root, settings)
            path, state = root / record["ledger"], settings.feed.state_dir
            if state and Path(state).resolve() != path.parent.resolve():
                if stored and not (Path(state) / path.name).exists():
                    raise UsageError(f"the ledger of {root} is {path}; move it to {state}, or leave out --state-dir")
                path = Path(state).resolve() / path.name
                record = record | {"ledger": str(path)}
            if stored and not path.exists():
                raise DataError(f"the ledger of {root} is missing from {path}; restore it, or name another folder")
            for needed in (path.parent, root / folder.GRANULES, root / folder.PIECES):
                needed.mkdir(parents=True, exist_ok=True)
            with contextlib.closing(cls(root, path, create=not stored)) as ledger:
                ledger.make_moves()
                ledger._adopt(record["settings"], wanted := folder.deciding_settings(settings))
                if (record := record | {"settings": wanted}) != stored:
                    folder.write_record(root, record)
                folder.sweep(root)
                yield ledger

    def close(self) -> None:
        self._connection.close()

    def rows(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement. Names that are not valid UTF-8 are stored with escapes."""
        values = tuple(storable(value) if isinstance(value, str) else value for value in values)
        with self._translating():
            return self._connection.execute(statement, values).fetchall()

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        return next((row[0] for row in self.rows(statement, *values)), None)

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self.rows("BEGIN")
        try:
            yield
            self.rows("COMMIT")
        finally:
            if self._connection.in_transaction:
                self.rows("ROLLBACK")

    def plan_move(self, temporary: Path | None, target: str) -> None:
        """Within a transaction: a finished file is to become `target`, or with None, `target` is to go."""
        name = temporary and str(temporary.relative_to(self.root))
        self.rows("INSERT INTO moves (temporary, target) VALUES (?, ?)", name, target)

    def make_moves(self, before: Callable[[Path], None] | None = None) -> None:
        """Can be repeated after a crash at any point, since only the last move to each target is made."""
        moves = dict(self.rows("SELECT target, temporary FROM moves ORDER BY number"))
        if not moves:
            return
        try:
            for target, temporary in moves.items():
                with contextlib.suppress(FileNotFoundError):
                    if temporary is None:
                        (self.root / target).unlink()
                        continue
                    if before:
                        before(self.root / temporary)
                    (self.root / temporary).replace(self.root / target)
            for parent in {(self.root / target).parent for target in moves}:
                with contextlib.suppress(FileNotFoundError):
                    sync(parent)
        except OSError as error:
            raise OutputError(error.errno, error.strerror, error.filename) from None
        self.rows("DELETE FROM moves")

    def _adopt(self, stored: dict[str, str], wanted: dict[str, str]) -> None:
        changed = sorted(key for key in stored | wanted if stored.get(key) != wanted.get(key))
        if not changed:
            return
        adds_windows = all(key.startswith("windows.") and key not in stored for key in changed)
        if self.value("SELECT 1 FROM granules LIMIT 1") and not adds_windows:
            told = [f"{key} was {stored.get(key, 'unset')} and is {wanted.get(key, 'unset')}" for key in changed]
            raise UsageError(f"{self.root} was made with other settings ({'; '.join(told)}); name another folder")
        with self.transaction():
            self.rows("DELETE FROM sources WHERE state != 'announced'")
            self.rows("UPDATE granules SET digest = NULL")

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            number = errno.ENOSPC if error.sqlite_errorcode == sqlite3.SQLITE_FULL else errno.EIO
            raise OutputError(number, str(error), str(self.path)) from None
        except sqlite3.DatabaseError as error:
            raise DataError(f"{self.path} is damaged ({error}); restore it, or name another folder") from None


def storable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()
