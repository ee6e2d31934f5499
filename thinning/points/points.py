"""Observations as plain arrays, in an order that does not depend on how they came."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import xarray as xr

from kernelcore.errors import DataError
from kernelcore.jit.decorators import lean
from kernelcore.jit.lanes import WIDTH
from thinning.observations import DIMENSION

INDEX = np.int32  # the type of long lists of points


class Repeats(NamedTuple):
    """The rows that were merged into a point, other than the one that represents it."""

    rows: np.ndarray
    points: np.ndarray  # ascending


class Population(NamedTuple):
    """The points of one instrument that all have a background, or all lack one. They fill a run of sheets.

    Each has its own fits, kernel and penalty. The grid step, the roughness, the budget and the distances are shared.
    """

    first_sheet: int
    end_sheet: int
    has_background: bool


@dataclass(frozen=True)
class Points:
    """The distinct positions of each sheet, sheet by sheet along a space-filling curve."""

    names: list[str]
    places: np.ndarray  # (x, y, z and clock, padded point)
    values: np.ndarray  # (point, variable): means over coincident rows, less their background; NaN in a bad channel
    rows: np.ndarray  # the row of the observations that represents each point
    repeats: Repeats
    sheet_starts: np.ndarray  # (sheet + 1,)
    sheet_spans: np.ndarray  # (sheet, 2), on the clock
    max_lag: float  # the most by which clocks that meet may differ
    populations: list[Population]
    departing: list[str]  # the variables that have a background
    # Each of the rest is None where the observations give no cause for it.
    shared_clock: np.ndarray | None = None  # (point,): a clock on which different populations meet
    observed: np.ndarray | None = None  # (point, variable): the values before a background was taken off
    weights: np.ndarray | None = None  # (point,): the inverse of the error variance; 1 is a usual good observation
    anomalies: np.ndarray | None = None  # (point, variable, member): each member of an ensemble less their mean
    priority: np.ndarray | None = None  # (point,): ranks from 0 to 1
    filled: np.ndarray | None = None  # (point, variable): where a bad channel has been given a neighbour's value
    sizes: np.ndarray | None = None  # (point,): the pixels that it stands for, if an image was pooled as it was read
    offsets: np.ndarray | None = None  # (point, variable): the mean of those pixels, less the point's own value
    reach: float = 0.0  # km within which those pixels lie

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def xyz(self) -> np.ndarray:
        return self.places[:3, : len(self)].T

    @property
    def sheets(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sheet_spans), dtype=INDEX), np.diff(self.sheet_starts))

    @property
    def shared_places(self) -> np.ndarray:
        """The places on the clock by which the spacing and the gap are measured."""
        return self.places if self.shared_clock is None else np.vstack([self.places[:3], pad(self.shared_clock)])

    @property
    def mean_size(self) -> float:
        """The pixels that a point stands for, on average."""
        return 1.0 if self.sizes is None or not len(self) else float(self.sizes.mean())

    def row_counts(self) -> np.ndarray:
        """The observations that each point stands for. Empty if each stands for one."""
        if self.sizes is not None:
            return self.sizes.astype(np.int64)
        return 1 + np.bincount(self.repeats.points, minlength=len(self) if len(self.repeats.rows) else 0)

    def run_of(self, population: Population) -> slice:
        """The points of a population."""
        return slice(self.sheet_starts[population.first_sheet], self.sheet_starts[population.end_sheet])

    def population_numbers(self, points: np.ndarray) -> np.ndarray:
        """The place in `populations` of the population of each of some points."""
        return np.searchsorted([self.run_of(each).stop for each in self.populations], points, "right")

    @property
    def full_values(self) -> np.ndarray:
        """The values as they were observed, whether or not departures are fitted."""
        return self.values if self.observed is None else self.observed

    def background_at(self, points: np.ndarray) -> np.ndarray:
        """What was taken off the values of some points."""
        return self.full_values.take(points, axis=0) - self.values.take(points, axis=0)

    def of_rows(self, rows: int) -> np.ndarray:
        """The point that each row of the observations belongs to, or -1."""
        points = np.full(rows, -1)
        points[self.rows] = np.arange(len(self))
        points[self.repeats.rows] = self.repeats.points
        return points

    def rows_of(self, points: np.ndarray) -> np.ndarray:
        """All the rows behind some points."""
        return np.r_[self.rows[points], self.repeats.rows[np.isin(self.repeats.points, points)]]

    def only(self, chosen: np.ndarray) -> Self:
        """Some of the points, given in ascending order, without the rows that were merged into them."""
        taken = {name: array.take(chosen, axis=0) for name, array in self._per_point().items()}
        return replace(
            self,
            places=self.places.take(pad(chosen), axis=1),
            repeats=Repeats(self.repeats.rows[:0], self.repeats.points[:0]),
            sheet_starts=np.searchsorted(chosen, self.sheet_starts),
            **taken,
        )

    def without(self, dropped: np.ndarray) -> Self:
        """All but some points, given in ascending order. A sheet may be left empty."""
        merged_into = renumber(self.repeats.points, dropped)
        repeats = Repeats(self.repeats.rows[merged_into >= 0], merged_into[merged_into >= 0])
        return replace(self.only(np.delete(np.arange(len(self)), dropped)), repeats=repeats)

    def _per_point(self) -> dict[str, Any]:
        names: tuple[str, ...] = (
            "values",
            "rows",
            "shared_clock",
            "observed",
            "weights",
            "anomalies",
            "priority",
            "filled",
        )
        names += ("sizes", "offsets")
        return {name: array for name in names if (array := getattr(self, name)) is not None}


def renumber(points: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """The numbers of some points once others, given in ascending order, are gone; -1 for those, and for -1."""
    before = np.searchsorted(dropped, points)
    return np.where(dropped.take(before, mode="clip") == points, -1, points - before)


def pad(line: np.ndarray) -> np.ndarray:
    """Lengthen the last axis to whole vectors with copies of its last element."""
    return np.concatenate([line, *[line[..., -1:]] * (-line.shape[-1] % WIDTH)], axis=-1)


def numbers(dataset: xr.Dataset, name: str) -> np.ndarray:
    """A column as writable, contiguous float64, which is the one form that the compiled code is built for."""
    if name not in dataset.variables:
        raise DataError(f"the observations have no {name}")
    column = dataset.variables[name]
    if column.dims != (DIMENSION,) or column.dtype.kind not in "fiub":
        raise DataError(f"{name} must be numbers on the dimension {DIMENSION}, not {column.dtype} on {column.dims}")
    return np.require(column.values, np.float64, ["C", "W"])


def on_earth(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    return is_within(lat, 90.0) & is_within(lon, 720.0)


def is_within(values: np.ndarray, limit: float) -> np.ndarray:
    """Which values are no larger in size than a limit. Two comparisons in NumPy would read a large column twice."""
    marks = np.empty(values.shape, bool)
    _mark_within(np.require(values, np.float64, ["C", "W"]).reshape(-1), limit, marks.reshape(-1))
    return marks


@lean
def _mark_within(values: np.ndarray, limit: float, marks: np.ndarray) -> None:
    for i in range(len(values)):
        marks[i] = abs(values[i]) <= limit
