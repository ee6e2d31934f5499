"""The ledger's account of windows: which exist, what they are made of, and which are due."""

import math
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from stream.formats.publish import publishing
from stream.ledger.folder import WINDOWS, template
from stream.ledger.ledger import Ledger
from stream.ledger.tasks import OutputError, Part
from stream.settings import Settings
from stream.windows.calendar import Calendar

_MAX_EMPTY_RUN = 500  # windows, however short the step


class Window(NamedTuple):
    series: str
    end: int
    changes: int  # tells whether it changed while it was being put together


class WindowBook:
    """Methods that write are called within a transaction. Only a `live` run has a cut-off."""

    def __init__(self, ledger: Ledger, settings: Settings, calendar: Calendar, *, live: bool) -> None:
        self._ledger, self._calendar, self._live = ledger, calendar, live
        self._settings, self._suffix = settings.windows, settings.output.suffix
        self._longest_gap = calendar.step + min(settings.windows.fill_gaps, _MAX_EMPTY_RUN * calendar.step)

    def add(self, series: str, file: str, part: Part) -> bool:
        """Make a part a member of its windows. Returns whether it is too late for any."""
        if part.piece and not self._ledger.value("SELECT 1 FROM series WHERE name = ?", series):
            try:
                with publishing(template(self._ledger.root, series)) as copy:
                    shutil.copyfile(part.piece, copy)
            except OSError as error:
                raise OutputError(error.errno, error.strerror, error.filename) from None
            self._ledger.rows("INSERT INTO series VALUES (?, ?)", series, time.time())
        late = False
        for end in part.ends:
            late |= self._change(series, end)
            self._ledger.rows("INSERT INTO members VALUES (?, ?, ?)", series, end, file)
        return late

    def withdraw(self, stem: str) -> None:
        for series, end, _ in self._windows_of(stem):
            self._change(series, end)

    def missed_by_clock(self) -> list[tuple[str, int]]:
        """The window that has just come due, of each series that has no data for it."""
        end = self._calendar.last_end(time.time() - self._settings.wait)
        query = (
            "SELECT name, since, (SELECT max(end) FROM windows WHERE series = name AND end <= ?1),"
            " EXISTS (SELECT 1 FROM windows WHERE series = name) FROM series"
        )
        return [
            (series, end)
            for series, since, last, has_data in self._ledger.rows(query, end)
            if last != end
            and (last or not has_data)
            and (end + self._settings.wait >= since or (last and end - last <= self._longest_gap))
        ]

    def add_empty(self, series: str, end: int) -> None:
        self._create(series, end, "stale")

    def due(self, clock: float, limit: int) -> list[Window]:
        query = "SELECT series, end, changes FROM windows WHERE state IN ('stale', ?) AND end <= ? ORDER BY end LIMIT ?"
        rows = self._ledger.rows(query, "stale" if self._live else "late", clock - self._settings.wait, limit)
        return list(map(Window._make, rows))

    def pieces(self, window: Window) -> list[Path]:
        """In an order that depends on content alone: the fuller granule first, then the one reissued more often."""
        query = (
            "SELECT piece FROM members JOIN parts USING (file) JOIN granules USING (stem)"
            " WHERE series = ? AND end = ? ORDER BY read DESC, reissues DESC, piece"
        )
        return [self._ledger.root / piece for (piece,) in self._ledger.rows(query, window.series, window.end)]

    def has_changed(self, window: Window) -> bool:
        query = "SELECT changes FROM windows WHERE series = ? AND end = ?"
        return bool(self._ledger.value(query, *window[:2]) != window.changes)

    def enter(self, window: Window, temporary: Path) -> str:
        file = f"{WINDOWS}/{window.series}_{self._calendar.label(window.end)}{self._suffix}"
        self._ledger.plan_move(temporary, file)
        self._ledger.rows(
            "UPDATE windows SET file = ?, at = ?, state = CASE changes WHEN ? THEN 'current' ELSE state END"
            " WHERE series = ? AND end = ?",
            *(file, time.time(), window.changes, window.series, window.end),
        )
        return file

    def release(self, stem: str) -> bool:
        """Whether a granule may be deleted. If so its windows are frozen, since they could not be made again."""
        windows = self._windows_of(stem)
        if any(state == "stale" or end >= self._cutoff() for _, end, state in windows):
            return False
        for series, end, _ in windows:
            self._ledger.rows("UPDATE windows SET state = 'frozen' WHERE series = ? AND end = ?", series, end)
        return True

    def expire(self, before: float) -> int:
        old, values = "file NOT NULL AND at < ? AND end < ? AND state != 'stale'", (before, self._cutoff())
        files = self._ledger.rows(f"SELECT file FROM windows WHERE {old}", *values)
        for (file,) in files:
            self._ledger.plan_move(None, file)
        self._ledger.rows(f"UPDATE windows SET state = 'frozen', file = NULL WHERE {old}", *values)
        return len(files)

    def _change(self, series: str, end: int) -> bool:
        """Note that the data of a window have changed. Returns whether its file will not follow."""
        was = self._ledger.value("SELECT state FROM windows WHERE series = ? AND end = ?", series, end)
        state = was if was in ("stale", "frozen") else self._changed_state(end)
        if was is None:
            self._create(series, end, state)
        query = "UPDATE windows SET state = ?, changes = changes + 1 WHERE series = ? AND end = ?"
        self._ledger.rows(query, state, series, end)
        return bool(state != "stale")

    def _create(self, series: str, end: int, state: str) -> None:
        """With empty windows up to its neighbours, unless they are as far off as a wild time would put them."""
        ledger, step = self._ledger, self._calendar.step
        before = ledger.value("SELECT max(end) FROM windows WHERE series = ? AND end < ?", series, end)
        after = ledger.value("SELECT min(end) FROM windows WHERE series = ? AND end > ?", series, end)
        states = {end: state}
        for first, last in ((before, end), (end, after)):
            if first is not None and last is not None and last - first <= self._longest_gap:
                states |= {between: self._changed_state(between) for between in range(first + step, last, step)}
        for row in states.items():
            ledger.rows("INSERT INTO windows (series, end, state) VALUES (?, ?, ?)", series, *row)

    def _changed_state(self, end: int) -> str:
        return "late" if end < self._cutoff() else "stale"

    def _cutoff(self) -> float:
        return time.time() - max(self._settings.cutoff, self._settings.wait) if self._live else -math.inf

    def _windows_of(self, stem: str) -> list[tuple[str, int, str]]:
        return self._ledger.rows(
            "SELECT DISTINCT series, end, state FROM parts JOIN members USING (file) JOIN windows USING (series, end)"
            " WHERE stem = ?",
            stem,
        )
