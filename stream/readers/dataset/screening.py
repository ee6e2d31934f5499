"""Why each row of a granule is, or is not, an observation."""

import numpy as np

from stream.readers.columns.unpacking import Rows

# A row counts under the first reason that applies. The reader gives those from "missing" on.
REASONS = ("kept", "thinned", "spike", "missing", "position", "time", "pressure", "flagged", "bounds", "background")


class Screen:
    def __init__(self, rows: int) -> None:
        self.reason = np.zeros(rows, np.int8)
        self.counts: dict[str, int] = {}
        self._passing = np.ones(rows, bool)

    def reject(self, reason: str, failed: np.ndarray, rows: Rows = slice(None)) -> None:
        """`failed` has an element for each of `rows`."""
        if not failed.any():
            return
        if not isinstance(rows, slice):
            failed, places = np.zeros_like(self._passing), rows[failed]
            failed[places] = True
        fresh = failed & self._passing
        if count := np.count_nonzero(fresh):
            self.counts[reason] = self.counts.get(reason, 0) + int(count)
            self.reason += fresh.view(np.int8) * np.int8(REASONS.index(reason))
            self._passing ^= fresh

    def passing(self) -> np.ndarray:
        return np.flatnonzero(self._passing) if self.counts else np.arange(len(self._passing))
