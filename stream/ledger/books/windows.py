"""The ledger's account of windows: which exist, what they are made of, and which are due."""

import json
import math
import shutil
import time
from pathlib import Path
from typing import NamedTuple

from stream.formats.publish import publishing
from stream.ledger.folder import WINDOWS, template
from stream.ledger.ledger import Ledger
from stream.ledger.tasks import OutputError, Part, WindowTask
from stream.settings import Settings
from stream.windows.calendar import Calendar
from stream.windows.series import Series

_MAX_EMPTY_RUN = 500  # windows, however short the step


class Window(NamedTuple):
    """A window that is due."""

    series: str
    end: int
    changes: int  # tells whether it changed while it was being put together


class WindowBook:
    """Methods that write are called within a transaction. Only a `live` run has a cut-off."""

    def __init__(self, ledger: Ledger, settings: Settings, calendar: Calendar, *, live: bool) -> None:
        self.calendar = calendar
        self._ledger = ledger
        self._live = live
        self._settings = settings
        self._wait = settings.windows.wait
        self._longest_gap = calendar.step + min(settings.windows.fill_gaps, _MAX_EMPTY_RUN * calendar.step)

    def cutoff(self) -> float:
        """A window that ended before this time no longer changes."""
        return time.time() - max(self._settings.windows.cutoff, self._wait) if self._live else -math.inf

    def add(self, series: Series, file: str, part: Part) -> bool:
        """Make a part a member of its windows. Returns whether it is too late for any."""
        name = self._join(series)
        if part.piece and not (self._ledger.root / template(name)).exists():
            self._keep_as_template(part.piece, name)
        late = False
        for end in part.ends:
            late |= self._change(name, end)
            self._ledger.insert("members", series=name, end=end, file=file)
        return late

    def note_change(self, stem: str) -> bool:
        """Note that a granule leaves its windows or has a new precedence. Returns whether it is too late for any."""
        query = "SELECT DISTINCT series, end FROM parts JOIN members USING (file) WHERE stem = ?"
        too_late = [self._change(series, end) for series, end in self._ledger.rows(query, stem)]
        return any(too_late)

    def missed_by_clock(self) -> list[tuple[str, int]]:
        """The series and the end of each window that has just come due and has no data."""
        end = self.calendar.last_end(time.time() - self._wait)
        query = (
            "SELECT name, since, (SELECT max(end) FROM windows WHERE series = name AND end <= ?1),"
            " EXISTS (SELECT 1 FROM windows WHERE series = name) FROM series"
        )
        return [
            (series, end)
            for series, since, last, has_data in self._ledger.rows(query, end)
            if last != end
            and (last or not has_data)
            and (end + self._wait >= since or (last and end - last <= self._longest_gap))
            and not self._is_forgotten(series, end)
        ]

    def add_empty(self, series: str, end: int) -> None:
        """Have a window published although it has no data."""
        self._create(series, end, "stale")

    def due(self, clock: float, limit: int) -> list[Window]:
        """The earliest windows that are to be published by this time."""
        query = "SELECT series, end, changes FROM windows WHERE state IN ('stale', ?) AND end <= ? ORDER BY end LIMIT ?"
        rows = self._ledger.rows(query, "stale" if self._live else "late", clock - self._wait, limit)
        return list(map(Window._make, rows))

    def task(self, window: Window) -> WindowTask:
        """What a worker needs to make a window. The pieces are in order: revisions, latest first, then the fuller."""
        query = (
            "SELECT piece FROM members JOIN parts USING (file) JOIN granules USING (stem)"
            " WHERE series = ? AND end = ? AND piece NOT IN lost ORDER BY precedence DESC, read DESC, piece"
        )
        pieces = self._ledger.column(query, window.series, window.end)
        product = self._ledger.value("SELECT product FROM series WHERE name = ?", window.series)
        columns = self._any_piece(window.series)
        return WindowTask(window.end, product, pieces, columns, self._settings, self._ledger.root)

    def has_changed(self, window: Window) -> bool:
        """Whether the data of a window have changed since it was found due."""
        query = "SELECT changes FROM windows WHERE series = ? AND end = ?"
        return bool(self._ledger.value(query, window.series, window.end) != window.changes)

    def enter(self, window: Window, temporary: Path, suffix: str) -> str:
        """Plan to publish a window that has been put together, and give the name of its file."""
        file = f"{WINDOWS}/{window.series}_{self.calendar.label(window.end)}{suffix}"
        key = (window.series, window.end)
        if earlier := self._ledger.value("SELECT file FROM windows WHERE series = ? AND end = ?", *key):
            self._ledger.plan_removal(earlier)  # this takes effect only if it was in another format
        self._ledger.plan_move(temporary, file)
        self._ledger.rows(
            "UPDATE windows SET file = ?, at = ?, state = CASE changes WHEN ? THEN 'current' ELSE state END"
            " WHERE series = ? AND end = ?",
            *(file, time.time(), window.changes, *key),
        )
        return file

    def reopen_lost(self) -> None:
        """Have the windows made again whose files never reached their place."""
        self._ledger.rows("UPDATE windows SET state = 'stale' WHERE file IN lost AND state != 'frozen'")
        self._ledger.rows("DELETE FROM lost WHERE file IN (SELECT file FROM windows)")

    def _join(self, series: Series) -> str:
        """The name of the series that a granule joins: its own, unless that is taken by granules in other units."""
        for name in series.names():
            stored = self._ledger.value("SELECT units FROM series WHERE name = ?", name)
            if stored is None:
                units = json.dumps(series.units)
                self._ledger.insert("series", name=name, since=time.time(), product=series.product, units=units)
                return name
            if series.agrees_with(known := json.loads(stored)):
                if not series.units.keys() <= known.keys():
                    statement = "UPDATE series SET product = ?, units = ? WHERE name = ?"
                    self._ledger.rows(statement, series.product, json.dumps(series.units | known), name)
                return name
        raise AssertionError("the names of a series do not run out")

    def _keep_as_template(self, piece: Path, series: str) -> None:
        try:
            with publishing(self._ledger.root / template(series)) as copy:
                shutil.copyfile(piece, copy)
        except FileNotFoundError:
            return  # the piece will be found lost, and made again
        except OSError as error:
            raise OutputError(error.errno, error.strerror, error.filename) from None

    def _any_piece(self, series: str) -> str:
        """A piece to give an empty window its columns: the template, or if that is lost, one of another window."""
        if (self._ledger.root / template(series)).exists():
            return template(series)
        query = "SELECT piece FROM members JOIN parts USING (file) WHERE series = ? AND piece NOT IN lost LIMIT 1"
        return self._ledger.value(query, series) or template(series)

    def _change(self, series: str, end: int) -> bool:
        """Note that the data of a window have changed. Returns whether its file will not follow."""
        was = self._ledger.value("SELECT state FROM windows WHERE series = ? AND end = ?", series, end)
        if was is None and self._is_forgotten(series, end):
            self._ledger.insert("windows", series=series, end=end, state=(was := "frozen"))
        state = was if was in ("stale", "frozen") else self._changed_state(end)
        if was is None:
            self._create(series, end, state)
        self._ledger.rows(
            "UPDATE windows SET state = ?1, changes = changes + 1, changed = ?2, incomplete = ?1 = 'frozen'"
            " WHERE series = ?3 AND end = ?4",
            *(state, time.time(), series, end),
        )
        return bool(state != "stale")

    def _create(self, series: str, end: int, state: str) -> None:
        """Add a window, and empty ones up to its neighbours unless these are as far off as a wild time puts them."""
        ledger = self._ledger
        step = self.calendar.step
        before = ledger.value("SELECT max(end) FROM windows WHERE series = ? AND end < ?", series, end)
        after = ledger.value("SELECT min(end) FROM windows WHERE series = ? AND end > ?", series, end)
        states = {end: state}
        for first, last in ((before, end), (end, after)):
            if first is not None and last is not None and last - first <= self._longest_gap:
                gap = [each for each in range(first + step, last, step) if not self._is_forgotten(series, each)]
                states |= {each: self._changed_state(each) for each in gap}
        for each, its_state in states.items():
            ledger.insert("windows", series=series, end=each, state=its_state, changed=time.time())

    def _is_forgotten(self, series: str, end: int) -> bool:
        query = "SELECT 1 FROM forgotten WHERE series = ? AND ? BETWEEN first AND last"
        return bool(self._ledger.value(query, series, end))

    def _changed_state(self, end: int) -> str:
        return "late" if end < self.cutoff() else "stale"
