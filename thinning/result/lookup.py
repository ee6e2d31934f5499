"""The value that a thinned dataset gives at places on its own clock."""

from typing import NamedTuple

import numpy as np

from thinning.points.neighbours import Index, nearest
from thinning.points.points import pad
from thinning.result.model import Model, evaluate
from thinning.tessellation.cells import assign


class Sheets(NamedTuple):
    """A model, and when each of its cells applies."""

    model: Model
    spans: np.ndarray  # (sheet, 2), on the clock, ascending
    of_cell: np.ndarray


class Lookup(NamedTuple):
    kept: Index
    values: np.ndarray  # (kept, variable)
    sheets: Sheets | None
    km: float  # how far a kept point reaches
    max_lag: float
    # A merged point has one time, so the rows behind it may exceed the time limit from the point that covers it.
    longest_lag: float

    def at(self, where: np.ndarray, size: int) -> np.ndarray:
        """The field at the first `size` of some padded places; NaN away from the data."""
        owners, found = self._nearest(where, size, self.max_lag)
        field = self._near(where, size, owners, found)
        if self.longest_lag > self.max_lag and len(found) < size:
            far = np.delete(np.arange(size), found)
            owners, found = self._nearest(where.take(pad(far), axis=1), len(far), self.longest_lag)
            if self.sheets:
                self._fill_from_fits(field, where, far[found], self.sheets, 0.0)
            else:
                field[far[found]] = self.values[owners[found]]
        return field

    def at_any_time(self, where: np.ndarray, size: int, kept_clock: np.ndarray) -> np.ndarray:
        """As `at`, where the index and the places hold a group for a clock. Each takes its nearest point's time."""
        owners, found = self._nearest(where, size, 0.0)
        where[3] = kept_clock[owners]
        return self._near(where, size, owners, found)

    def _nearest(self, where: np.ndarray, size: int, max_lag: float) -> tuple[np.ndarray, np.ndarray]:
        """The nearest kept point of each place, and the places that it reaches."""
        owners, squares = nearest(self.kept, where, where[3], max_lag, self.km)
        return owners, np.flatnonzero(squares[:size] <= self.km**2)

    def _near(self, where: np.ndarray, size: int, owners: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The nearest kept value stands wherever no fit reaches."""
        field = np.full((size, self.values.shape[1]), np.nan)
        field[found] = self.values.take(owners[found], axis=0)
        if self.sheets:
            self._fill_from_fits(field, where, found, self.sheets, self.max_lag)
        return field

    def _fill_from_fits(
        self, field: np.ndarray, where: np.ndarray, wanted: np.ndarray, sheets: Sheets, max_lag: float
    ) -> None:
        """Use the sheet nearest in time that reaches each wanted place."""
        (model, spans, of_cell), clock = sheets, where[3, wanted]
        choices = np.clip(np.searchsorted(spans[:, 1], clock) + np.array([[-1], [0], [1]]), 0, len(spans) - 1)
        lags = np.maximum(spans[choices, 0] - clock, clock - spans[choices, 1])
        pending = np.ones(len(wanted), bool)
        for rank in np.argsort(lags, axis=0, kind="stable"):
            tried = np.flatnonzero(pending)
            tried = tried[lags[rank[tried], tried] <= max_lag]
            if len(tried):
                some = where.take(pad(wanted[tried]), axis=1)
                cells = assign(model.fits.seed, of_cell, some, choices[rank[tried], tried])
                for members, values in evaluate(model.kernel, model.fits, self.kept.places, some, cells):
                    reached = cells.squares[members] <= model.radius[cells.cell_of[members]] ** 2
                    done = tried[members[reached]]
                    field[wanted[done]], pending[done] = values[reached], False
