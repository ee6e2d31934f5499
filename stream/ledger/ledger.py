"""The durable record of an output folder, and the only way in which files enter or leave that folder.

A change is decided in one transaction, together with the renames that it needs. They are then made, and struck off.
After a crash, the next run makes whichever remain: the folder and the ledger never disagree for good.
"""

import contextlib
import errno
import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from importlib import resources
from pathlib import Path
from typing import Any, Self

from kernelcore.errors import DataError
from stream.formats.publish import move_into_place, sync
from stream.ledger import folder
from stream.ledger.tasks import OutputError

_FEW_PAGES = 256  # of 4 kB


class Ledger:
    """A connection to the SQLite file at `path`, for the output folder `root`. It is used from one thread."""

    def __init__(self, root: Path, path: Path, *, create: bool = False) -> None:
        self.root = root
        self.path = path
        self.is_detached = False
        self._unmoved: set[str] = set()  # the temporary files that this process has planned to move, and has not
        with self._translating():
            address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
            self._connection = sqlite3.connect(address, uri=True, isolation_level=None, timeout=30)
            # Not WAL, which needs shared memory and so fails on a network file system.
            self._connection.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA foreign_keys = ON")
            self._connection.execute("PRAGMA cache_size = -256")  # KiB; the system's own cache holds the rest
        if create:
            with self.transaction():
                self.complete_schema()

    def close(self) -> None:
        self._connection.close()

    def detach(self) -> Self:
        """Go on with a copy in memory, so that nothing that follows changes the file."""
        copy = sqlite3.connect(":memory:", isolation_level=None)
        with self._translating(), contextlib.closing(self._connection):
            self._connection.backup(copy)
        self._connection = copy
        self.is_detached = True
        return self

    def complete_schema(self) -> None:
        """Within a transaction: make the tables that are not there yet."""
        # Statement by statement, since `executescript` would commit the transaction.
        for statement in resources.files(__package__).joinpath("schema.sql").read_text().split(";\n"):
            self.rows(statement)

    def shrink(self, *, always: bool = False) -> None:
        """Give back the file's free space, if that is most of it. A little is kept, since new rows use it first."""
        free = self.value("PRAGMA freelist_count")
        if always or free > max(_FEW_PAGES, self.value("PRAGMA page_count") // 2):
            with contextlib.suppress(OutputError):  # it needs room for a copy, and can wait
                self.rows("VACUUM")

    def rows(self, statement: str, *values: Any) -> list[Any]:
        """Run a statement. Names that are not valid UTF-8 are stored with escapes."""
        values = tuple(storable(value) if isinstance(value, str) else value for value in values)
        with self._translating():
            return self._connection.execute(statement, values).fetchall()

    def run_for_each(self, statement: str, values: Iterable[tuple[int, ...]]) -> None:
        """Run a statement once for each row of numbers."""
        with self._translating():
            self._connection.executemany(statement, values)

    def column(self, statement: str, *values: Any) -> list[Any]:
        """The first column of a query's rows."""
        return [row[0] for row in self.rows(statement, *values)]

    def value(self, statement: str, *values: Any) -> Any:
        """The first column of the first row, or None."""
        return next(iter(self.column(statement, *values)), None)

    def insert(self, table: str, **columns: Any) -> None:
        """Add a row to a table, or change the given columns of the row that has its key."""
        marks = ", ".join("?" * len(columns))
        updates = ", ".join(f"{name} = excluded.{name}" for name in columns)
        statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({marks}) ON CONFLICT DO UPDATE SET {updates}"
        self.rows(statement, *columns.values())

    def fact(self, name: str) -> Any:
        """A single value that `keep_fact` has stored, or None."""
        return json.loads(self.value("SELECT value FROM facts WHERE name = ?", name) or "null")

    def keep_fact(self, name: str, value: Any) -> None:
        """Store a single value, which JSON can hold, under a name."""
        self.insert("facts", name=name, value=json.dumps(value))

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all the changes of a block last, or none."""
        unmoved = self._unmoved.copy()
        self.rows("BEGIN")
        try:
            yield
            if self._unmoved != unmoved:
                with _as_output_error(), contextlib.suppress(FileNotFoundError):
                    sync(self.root / folder.STAGING)  # a power cut must not lose a file that the ledger counts on
            self.rows("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._unmoved = unmoved
                self.rows("ROLLBACK")

    def plan_move(self, temporary: Path, target: str) -> None:
        """Within a transaction: a finished file is to become `target`."""
        name = str(temporary.relative_to(self.root))
        self._unmoved.add(name)
        self._plan(name, target)

    def plan_removal(self, target: str) -> None:
        """Within a transaction: a file is to go."""
        self._plan(None, target)

    def make_moves(self, before: Callable[[Path], None] | None = None) -> None:
        """Make the planned moves and removals. A file that vanished before its move is entered as lost.

        This can be repeated after a crash at any point, since only the last move to each target is made.
        """
        moves = dict(self.rows("SELECT target, temporary FROM moves ORDER BY number"))
        if not moves:
            return
        with _as_output_error():
            for target, temporary in moves.items():
                if temporary is None:
                    (self.root / target).unlink(missing_ok=True)
                    continue
                if before:
                    before(self.root / temporary)
                if move_into_place(self.root / temporary, self.root / target):
                    self._unmoved.discard(temporary)
            for parent in {(self.root / target).parent for target in moves}:
                with contextlib.suppress(FileNotFoundError):
                    sync(parent)
        with self.transaction():
            for target, temporary in moves.items():
                # One that an earlier process planned is gone because that process moved it.
                if temporary in self._unmoved:
                    self.insert("lost", file=target)
            self.rows("DELETE FROM moves")
        self._unmoved.clear()

    def _plan(self, temporary: str | None, target: str) -> None:
        self.rows("INSERT INTO moves (temporary, target) VALUES (?, ?)", temporary, target)
        self.rows("DELETE FROM lost WHERE file = ?", target)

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
    """Text as the ledger stores it: with escapes for the bytes of a file name that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()


def original_path(stored: str) -> str:
    """The path by which to open a file whose path has been stored: the reverse of `storable`."""
    return re.sub(r"\\u(dc[89a-f][0-9a-f])", lambda escape: chr(int(escape[1], 16)), stored)


@contextlib.contextmanager
def _as_output_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(error.errno, error.strerror, error.filename) from None
