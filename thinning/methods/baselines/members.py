"""Reductions over the points of each box."""

import math
from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined, lean
from thinning.points.points import INDEX


class Members(NamedTuple):
    """Which points lie in which box."""

    box: np.ndarray  # of each point
    sizes: np.ndarray  # of each box

    @property
    def boxes(self) -> int:
        return len(self.sizes)

    def mean(self, table: np.ndarray) -> np.ndarray:
        """The means of a table (point, column), as (box, column). NaN counts as absent."""
        means = self._sum(table) / self.sizes[:, None]
        if not np.isnan(means).any():
            return means
        known = ~np.isnan(table)
        sizes = self._sum(known.astype(np.float64))
        return self._sum(np.where(known, table, 0.0)) / np.where(sizes > 0, sizes, np.nan)

    def _sum(self, table: np.ndarray) -> np.ndarray:
        sums = np.zeros((self.boxes, table.shape[1]))
        _add_rows(self.box, np.ascontiguousarray(table, np.float64), sums)
        return sums

    def middles(self, places: np.ndarray) -> np.ndarray:
        """The mean x, y and z of each box, as (axis, box)."""
        sums = np.zeros((3, self.boxes))
        _add_places(self.box, places, sums)
        return sums / self.sizes

    def squares_to(self, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The squared distance of each point from its box's target. Both are (axis, any)."""
        squares = np.empty(len(self.box))
        _fill_squares(self.box, places, np.ascontiguousarray(targets), squares)
        return squares

    def farthest_from(self, places: np.ndarray, targets: np.ndarray) -> float:
        """The largest distance of a point from its box's target."""
        return math.sqrt(_largest_square(self.box, places, np.ascontiguousarray(targets)))

    def mean_excess(self, line: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How far each box's mean lies above its chosen point: exactly 0 if all are equal, however large they are."""
        sums = np.zeros(self.boxes)
        _add_excess(self.box, line, line.take(chosen), sums)
        return sums / self.sizes

    def least(self, cost: np.ndarray) -> np.ndarray:
        """The cheapest point of each box; of equals, the first."""
        return _least(self.box, self.boxes, cost)

    def put_in_order(self, chosen: np.ndarray) -> np.ndarray:
        """Renumber the boxes, in place, so that a chosen point of each ascends. Returns their old numbers."""
        order, numbers = self.box.take(np.sort(chosen)), np.empty(self.boxes, np.int64)
        numbers[order] = np.arange(self.boxes)
        _renumber(self.box, numbers)
        self.sizes[:] = self.sizes.take(order)
        return order


# Indices are made unsigned in these loops, which spares each a test for counting from the end.


@lean
def _renumber(box: np.ndarray, numbers: np.ndarray) -> None:
    for point in range(len(box)):
        box[point] = numbers[np.uint64(box[point])]


@lean
def _add_rows(box: np.ndarray, table: np.ndarray, sums: np.ndarray) -> None:
    for point in range(len(box)):
        for column in range(table.shape[1]):
            sums[np.uint64(box[point]), column] += table[point, column]


@lean
def _add_excess(box: np.ndarray, line: np.ndarray, origins: np.ndarray, sums: np.ndarray) -> None:
    for point in range(len(box)):
        sums[np.uint64(box[point])] += line[point] - origins[np.uint64(box[point])]


@lean
def _add_places(box: np.ndarray, places: np.ndarray, sums: np.ndarray) -> None:
    for point in range(len(box)):
        for axis in range(3):
            sums[axis, np.uint64(box[point])] += places[axis, point]


@inlined
def _square(box: np.ndarray, places: np.ndarray, targets: np.ndarray, point: int) -> float:
    square = 0.0
    for axis in range(3):
        square += (places[axis, point] - targets[axis, np.uint64(box[point])]) ** 2
    return square


@lean
def _fill_squares(box: np.ndarray, places: np.ndarray, targets: np.ndarray, squares: np.ndarray) -> None:
    for point in range(len(box)):
        squares[point] = _square(box, places, targets, point)


@lean
def _largest_square(box: np.ndarray, places: np.ndarray, targets: np.ndarray) -> float:
    largest = 0.0
    for point in range(len(box)):
        square = _square(box, places, targets, point)
        largest = square if square > largest else largest
    return largest


@compiled
def _least(box: np.ndarray, boxes: int, cost: np.ndarray) -> np.ndarray:
    # Two passes, since the processor cannot foresee which points are the cheapest so far.
    least, best = np.full(boxes, np.inf), np.empty(boxes + 1, np.int64)
    for point in range(len(box)):
        here = np.uint64(box[point])
        least[here] = cost[point] if cost[point] < least[here] else least[here]
    for point in range(len(box) - 1, -1, -1):
        here = box[np.uint64(point)]
        best[np.uint64(here if cost[np.uint64(point)] == least[np.uint64(here)] else boxes)] = point
    return best[:boxes]


def split_by_clock(place: np.ndarray, places: int, clock: np.ndarray, max_lag: float) -> Members:
    """Give each place a new box whenever the clocks in its current one would span more than the time limit.

    The points come sheet by sheet, so this parts passes, layers and categories, but not a pass at a sheet's edge.
    `place` has a number below `places` for each point.
    """
    box = np.empty(len(place), INDEX)
    return Members(box, _split(place, places, clock, max_lag, box))


@compiled
def _split(place: np.ndarray, places: int, clock: np.ndarray, max_lag: float, box: np.ndarray) -> np.ndarray:
    current, sizes, boxes = np.empty(places, INDEX), np.empty(len(place), np.int64), 0
    spans = np.empty((places, 2))  # of the clocks in each place's current box
    spans[:, 0], spans[:, 1] = -np.inf, np.inf
    for point in range(len(place)):
        here, now = np.uint64(place[point]), clock[point]
        first = now if now < spans[here, 0] else spans[here, 0]
        last = now if now > spans[here, 1] else spans[here, 1]
        if last - first > max_lag:
            first = last = now
            current[here] = boxes
            sizes[boxes] = 0
            boxes += 1
        spans[here, 0], spans[here, 1] = first, last
        box[point] = current[here]
        sizes[np.uint64(current[here])] += 1
    return sizes[:boxes].copy()
