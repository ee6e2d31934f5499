"""The value that a thinned dataset gives at places on its own clock."""

from typing import NamedTuple

import numpy as np

from thinning.points.neighbours import Index, nearest
from thinning.points.points import pad
from thinning.result.field import evaluate
from thinning.result.model import Model
from thinning.sharing import whole_runs
from thinning.tessellation.cells import assign


class Sheets(NamedTuple):
    """A model, and when each of its cells applies."""

    model: Model
    spans: np.ndarray  # (sheet, 2), on the clock, ascending
    of_cell: np.ndarray


class Found(NamedTuple):
    """What a thinned dataset has for some places."""

    owners: np.ndarray  # the nearest kept point, or -1 if none is in reach
    is_kept: np.ndarray  # whether that point is at this very place and time
    cells: np.ndarray  # the cell whose fit applies, or -1
    values: np.ndarray  # (place, variable): that fit, else the nearest kept value, else NaN


class Lookup(NamedTuple):
    kept: Index
    values: np.ndarray  # (kept, variable)
    sheets: Sheets | None
    km: float  # how far a kept point reaches
    max_lag: float
    # A merged point has one time, so the rows behind it may exceed the time limit from the point that covers it.
    longest_lag: float

    def at(self, where: np.ndarray, size: int) -> Found:
        """What there is for the first `size` of some padded places."""
        found = self._nearest(where, size, self.max_lag)
        self._use_fits(found, where, np.flatnonzero(found.owners >= 0), self.max_lag)
        if self.longest_lag > self.max_lag and len(far := np.flatnonzero(found.owners < 0)):
            later = self._nearest(where.take(pad(far), axis=1), len(far), self.longest_lag)
            found.owners[far] = later.owners
            if self.sheets:
                self._use_fits(found, where, far[later.owners >= 0], 0.0)
            else:
                found.values[far] = later.values
        return found

    def at_any_time(self, where: np.ndarray, size: int, kept_clock: np.ndarray) -> Found:
        """As `at`, where the index and the places hold a group for a clock. Each takes its nearest point's time."""
        found = self._nearest(where, size, 0.0)
        where = np.vstack([where[:3], kept_clock[pad(found.owners)]])
        self._use_fits(found, where, np.flatnonzero(found.owners >= 0), self.max_lag)
        return found

    def _nearest(self, where: np.ndarray, size: int, max_lag: float) -> Found:
        """The value of the nearest kept point, for the places that it reaches."""
        owners, squares = (part[:size] for part in nearest(self.kept, where, where[3], max_lag, self.km))
        owners = np.where(squares <= self.km**2, owners, -1)
        values = self.values.take(owners, axis=0)
        values[owners < 0] = np.nan
        is_kept = (squares == 0) & (self.kept.places[3].take(owners) == where[3, :size])
        return Found(owners, is_kept, np.full(size, -1), values)

    def _use_fits(self, found: Found, where: np.ndarray, wanted: np.ndarray, max_lag: float) -> None:
        """Give each wanted place the fit of the sheet nearest in time that reaches it."""
        if not self.sheets:
            return
        model, spans, of_cell = self.sheets
        clock = where[3, wanted]
        choices = np.clip(np.searchsorted(spans[:, 1], clock) + np.array([[-1], [0], [1]]), 0, len(spans) - 1)
        lags = np.maximum(spans[choices, 0] - clock, clock - spans[choices, 1])
        pending = np.ones(len(wanted), bool)
        for rank in np.argsort(lags, axis=0, kind="stable"):
            tried = np.flatnonzero(pending)
            tried = tried[lags[rank[tried], tried] <= max_lag]
            if len(tried):
                some = where.take(pad(wanted[tried]), axis=1)
                cells = assign(model.fits.seed, of_cell, some, choices[rank[tried], tried])
                for run in whole_runs(cells.starts):
                    part = evaluate(model.kernel, model.fits, self.kept.places, some, cells, run)
                    reached = cells.squares[part.places] <= model.radius[part.cells] ** 2
                    done = tried[part.places[reached]]
                    found.values[wanted[done]] = part.values[reached]
                    found.cells[wanted[done]] = part.cells[reached]
                    pending[done] = False
