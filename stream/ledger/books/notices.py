"""The ledger's account of what WIS2 has announced: the latest version of each piece of data, and its copies."""

import time
from typing import Literal, NamedTuple

from kernelcore.errors import DataError
from stream.feeds.wis2.messages import Copy, Notice, Version
from stream.ledger import folder
from stream.ledger.ledger import Ledger
from stream.ledger.sealing import seal, unseal

# Data are wanted, then fetched, and then done or unreadable. Deleted data are done once their output is withdrawn.
State = Literal["wanted", "fetched", "unreadable", "deleted", "done"]


class Attempt(NamedTuple):
    """One try at fetching one copy of one version of a file."""

    name: str
    version: Version
    stored_copy: str  # for `NoticeBook.copy_of`
    host: str
    number: int  # from 1, for this copy
    announced: float


class NoticeBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._downloads = f"{ledger.root / folder.DOWNLOADS}/"  # with a name, the path of the data as an input

    def enter(self, notice: Notice) -> None:
        """Note a message. One of an earlier version changes nothing, and one of the same adds at most a copy.

        Raises a `DataError`, and changes nothing, if it is not clear which data the message is about.
        """
        ledger = self._ledger
        name, dataset = self._identify(notice)
        known = self._version(name)
        if known is not None and notice.version < known:
            return
        if notice.version != known:
            ledger.rows("DELETE FROM notices WHERE name = ?", name)
            state = "wanted" if notice.copies else "deleted"
            ledger.insert("notices", name=name, **notice.version._asdict(), state=state, at=time.time())
        ledger.insert("datasets", name=name, dataset=dataset, plain_name=notice.plain_name)
        if notice.copies and self._state(name) != "done":
            for copy in notice.copies:
                self.add_copy(name, copy, attempts=0, due=time.time())

    def add_copy(self, name: str, copy: Copy, attempts: int, due: float | None) -> None:
        """Note a way to get the data, unless it is known. A link with a query or a login is sealed."""
        stored = copy.model_dump_json()
        if copy.href and ("?" in copy.href or "@" in copy.href):
            stored = seal(self._ledger.root, stored)
        statement = "INSERT OR IGNORE INTO copies (name, copy, attempts, due, host) VALUES (?, ?, ?, ?, ?)"
        self._ledger.rows(statement, name, stored, attempts, due, copy.host)

    def copy_of(self, attempt: Attempt) -> Copy | None:
        """The copy that an attempt is at, or None if it is sealed and the key is gone."""
        stored = attempt.stored_copy
        text = stored if stored.startswith("{") else unseal(self._ledger.root, stored)
        return Copy.model_validate_json(text) if text else None

    def names(self, state: State, most: int = -1) -> list[str]:
        """In the order in which they were announced."""
        return self._ledger.column("SELECT name FROM notices WHERE state = ? ORDER BY rowid LIMIT ?", state, most)

    def mark(self, name: str, state: State) -> None:
        self._ledger.rows("UPDATE notices SET state = ? WHERE name = ?", state, name)
        if state == "done":
            self._ledger.rows("DELETE FROM copies WHERE name = ?", name)

    def due(self, most_per_host: int) -> list[Attempt]:
        """The copies of data that are wanted, or could not be read. Those that have waited longest come first."""
        query = (
            "SELECT name, published, relation, copy, host, attempts, at FROM ("
            " SELECT *, row_number() OVER (PARTITION BY host ORDER BY due) AS place"
            " FROM copies CROSS JOIN notices USING (name) WHERE due <= ? AND state IN ('wanted', 'unreadable')"
            ") WHERE place <= ? ORDER BY due"
        )
        rows = self._ledger.rows(query, time.time(), most_per_host)
        return [
            Attempt(name, Version(published, relation), copy, host, attempts + 1, announced)
            for name, published, relation, copy, host, attempts, announced in rows
        ]

    def count_due(self) -> int:
        """How many pieces of data could be fetched now."""
        query = "SELECT count(DISTINCT name) FROM copies CROSS JOIN notices USING (name) WHERE due <= ? AND state = ?"
        return self._ledger.value(query, time.time(), "wanted")

    def is_current(self, attempt: Attempt) -> bool:
        """Whether its data are still needed: no later version has been announced, and no other copy has come."""
        return self._version(attempt.name) == attempt.version and self._state(attempt.name) in ("wanted", "unreadable")

    def enter_fetched(self, attempt: Attempt, *, is_verified: bool) -> None:
        """Note a download. If a digest has vouched for it, the other copies can be no better."""
        self.schedule(attempt, None)
        self.mark(attempt.name, "fetched")
        if is_verified:
            self._ledger.rows("UPDATE copies SET due = NULL WHERE name = ?", attempt.name)

    def schedule(self, attempt: Attempt, again_at: float | None) -> None:
        """Count an attempt, and note when its copy is to be tried again, if ever."""
        statement = "UPDATE copies SET attempts = ?, due = ? WHERE name = ? AND copy = ?"
        self._ledger.rows(statement, attempt.number, again_at, attempt.name, attempt.stored_copy)

    def has_untried_copy(self, name: str) -> bool:
        return bool(self._ledger.value("SELECT 1 FROM copies WHERE name = ? AND attempts = 0 AND due", name))

    def want_again(self, name: str) -> None:
        """Give every copy of the data another attempt."""
        self.mark(name, "wanted")
        self._ledger.rows("UPDATE copies SET due = ? WHERE name = ?", time.time(), name)

    def forget(self, before: float) -> None:
        """Forget what was announced before then, unless it is still published or something is still to be done."""
        is_published = "state = 'done' AND EXISTS (SELECT 1 FROM sources WHERE path = ?2 || name)"
        is_open = (
            "state IN ('fetched', 'deleted') OR (state = 'wanted' AND name IN (SELECT name FROM copies WHERE due))"
        )
        statement = f"DELETE FROM notices WHERE at < ?1 AND NOT ({is_open}) AND NOT ({is_published})"
        self._ledger.rows(statement, before, self._downloads)

    def recall_published(self) -> None:
        """Format 2 forgot data after seven days, even if they were still published. Any message is a later version."""
        self._ledger.rows(
            "INSERT OR IGNORE INTO notices SELECT substr(path, length(?1) + 1), 0, 0, 'done', at FROM sources"
            " WHERE instr(path, ?1) = 1 AND state IN ('thinned', 'duplicate')",
            self._downloads,
        )

    def _identify(self, notice: Notice) -> tuple[str, str]:
        """The name and the dataset of the data that a message is about.

        Stating a dataset is optional. So an update or a deletion also fits data of its topic and id if either side
        states none, and any message fits data whose dataset is not known.
        """
        if self._ledger.value("SELECT dataset FROM datasets WHERE name = ?", notice.name) == notice.dataset:
            return notice.name, notice.dataset
        query = (
            "SELECT name, dataset FROM datasets WHERE plain_name = ?1"
            " UNION SELECT name, dataset FROM notices LEFT JOIN datasets USING (name) WHERE name = ?1"
        )
        fitting = []
        for name, dataset in self._ledger.rows(query, notice.plain_name):
            if dataset in (notice.dataset, None):
                return name, notice.dataset
            if not notice.is_new_data and not (dataset and notice.dataset):
                fitting.append((name, dataset or notice.dataset))
        if len(fitting) > 1:
            raise DataError("the message has no metadata_id, and several datasets have its data_id")
        return fitting[0] if fitting else (notice.name, notice.dataset)

    def _state(self, name: str) -> State | None:
        return self._ledger.value("SELECT state FROM notices WHERE name = ?", name)

    def _version(self, name: str) -> Version | None:
        rows = self._ledger.rows("SELECT published, relation FROM notices WHERE name = ?", name)
        return Version(*rows[0]) if rows else None
