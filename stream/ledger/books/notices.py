"""The ledger's account of what WIS2 has announced: the latest version of each piece of data, and its copies."""

import time
from typing import Literal, NamedTuple

from stream.feeds.wis2.messages import Copy, Notice, Version
from stream.ledger.ledger import Ledger

# Data are wanted, then fetched, and then done or unreadable. Deleted data are done once their output is withdrawn.
State = Literal["wanted", "fetched", "unreadable", "deleted", "done"]


class Attempt(NamedTuple):
    """One try at fetching one copy of one version of a file."""

    name: str
    version: Version
    copy: Copy
    number: int  # from 1, for this copy
    announced: float


class NoticeBook:
    """Methods that write are called within a transaction."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def enter(self, notice: Notice) -> None:
        """Note a message. One of an earlier version changes nothing, and one of the same adds at most a copy."""
        ledger = self._ledger
        known = self._version(notice.name)
        if known is None or notice.version > known:
            ledger.rows("DELETE FROM notices WHERE name = ?", notice.name)
            state = "wanted" if notice.copies else "deleted"
            ledger.insert("notices", name=notice.name, **notice.version._asdict(), state=state, at=time.time())
        elif notice.version < known or ledger.value("SELECT state FROM notices WHERE name = ?", notice.name) == "done":
            return
        for copy in notice.copies:
            statement = "INSERT OR IGNORE INTO copies (name, copy, due) VALUES (?, ?, ?)"
            ledger.rows(statement, notice.name, copy.model_dump_json(), time.time())

    def names(self, state: State) -> list[str]:
        """In the order in which they were announced."""
        return self._ledger.column("SELECT name FROM notices WHERE state = ? ORDER BY rowid", state)

    def mark(self, name: str, state: State) -> None:
        self._ledger.rows("UPDATE notices SET state = ? WHERE name = ?", state, name)
        if state == "done":
            self._ledger.rows("DELETE FROM copies WHERE name = ?", name)

    def due(self, most: int) -> list[Attempt]:
        """For data that are wanted, or that could not be read, the copy that has waited longest."""
        query = (
            "SELECT name, published, relation, copy, attempts, at, min(due) FROM copies CROSS JOIN notices USING (name)"
            " WHERE due <= ? AND state IN ('wanted', 'unreadable') GROUP BY name ORDER BY min(due) LIMIT ?"
        )
        return [
            Attempt(name, Version(published, relation), Copy.model_validate_json(copy), attempts + 1, announced)
            for name, published, relation, copy, attempts, announced, _ in self._ledger.rows(query, time.time(), most)
        ]

    def count_due(self) -> int:
        """How many pieces of data could be fetched now."""
        query = "SELECT count(DISTINCT name) FROM copies CROSS JOIN notices USING (name) WHERE due <= ? AND state = ?"
        return self._ledger.value(query, time.time(), "wanted")

    def is_current(self, attempt: Attempt) -> bool:
        """Whether no later version has been announced since the attempt began."""
        return self._version(attempt.name) == attempt.version

    def enter_fetched(self, attempt: Attempt) -> None:
        """Note a download. If a digest has vouched for it, the other copies can be no better."""
        self.schedule(attempt, None)
        self.mark(attempt.name, "fetched")
        if attempt.copy.integrity:
            self._ledger.rows("UPDATE copies SET due = NULL WHERE name = ?", attempt.name)

    def schedule(self, attempt: Attempt, again_at: float | None) -> None:
        """Count an attempt, and note when its copy is to be tried again, if ever."""
        statement = "UPDATE copies SET attempts = ?, due = ? WHERE name = ? AND copy = ?"
        self._ledger.rows(statement, attempt.number, again_at, attempt.name, attempt.copy.model_dump_json())

    def has_untried_copy(self, name: str) -> bool:
        return bool(self._ledger.value("SELECT 1 FROM copies WHERE name = ? AND attempts = 0 AND due", name))

    def want_again(self, name: str) -> None:
        """Give every copy of the data another attempt."""
        self.mark(name, "wanted")
        self._ledger.rows("UPDATE copies SET due = ? WHERE name = ?", time.time(), name)

    def forget(self, before: float) -> None:
        """Forget what was announced before then, unless something is still to be done about it."""
        is_open = (
            "state IN ('fetched', 'deleted') OR (state = 'wanted' AND name IN (SELECT name FROM copies WHERE due))"
        )
        self._ledger.rows(f"DELETE FROM notices WHERE at < ? AND NOT ({is_open})", before)

    def _version(self, name: str) -> Version | None:
        rows = self._ledger.rows("SELECT published, relation FROM notices WHERE name = ?", name)
        return Version(*rows[0]) if rows else None
