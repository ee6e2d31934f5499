"""Why each row of a granule is, or is not, an observation."""

from collections import Counter

import numpy as np

from stream.readers.columns.unpacking import Rows

# A row counts under the first reason that applies. The reader gives those of the second line.
# Files store the place of a reason in this list, so a new one goes at the end.
REASONS = (
    *("kept", "thinned", "spike"),
    *("missing", "position", "time", "pressure", "flagged", "bounds", "background", "vertical"),
    *("outlier", "departure"),
)


class Screen:
    """The rows of a granule, each of which passes until it is rejected."""

    def __init__(self, rows: int) -> None:
        self.reason = np.zeros(rows, np.int8)
        self.counts: Counter[str] = Counter()  # of rows, by reason
        self.causes: Counter[str] = Counter()  # the same rows, by what exactly is wrong
        self._passing = np.ones(rows, bool)
        self._rows: np.ndarray | None = None

    def reject(self, reason: str, cause: str, failed: np.ndarray, rows: Rows = slice(None)) -> None:
        """Reject rows that still pass. `failed` has an element for each of `rows`; `cause` follows the word "with"."""
        if not failed.any():
            return
        if not isinstance(rows, slice):
            places = rows[failed]
            failed = np.zeros_like(self._passing)
            failed[places] = True
        fresh = failed & self._passing
        if count := int(np.count_nonzero(fresh)):
            self.counts[reason] += count
            self.causes[cause] += count
            self.reason += fresh.view(np.int8) * np.int8(REASONS.index(reason))
            self._passing ^= fresh
            self._rows = None

    def passing(self) -> np.ndarray:
        """The numbers of the rows that have not been rejected."""
        if self._rows is None:
            self._rows = np.flatnonzero(self._passing) if self.counts else np.arange(len(self._passing))
        return self._rows
