"""Reductions over the points of each box."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from kernelcore.jit.decorators import compiled


class Members(NamedTuple):
    box: np.ndarray  # of each point
    sizes: np.ndarray  # of each box

    @property
    def boxes(self) -> int:
        return len(self.sizes)

    def mean(self, lines: Iterable[np.ndarray]) -> np.ndarray:
        """The means of some lines of one number per point, as (line, box). NaN counts as absent."""
        return np.stack([self._mean(line) for line in lines])

    def _mean(self, line: np.ndarray) -> np.ndarray:
        means = np.bincount(self.box, line, self.boxes) / self.sizes
        if not np.isnan(means).any():
            return means
        known = ~np.isnan(line)
        sizes = np.bincount(self.box, known, self.boxes)
        return np.bincount(self.box[known], line[known], self.boxes) / np.where(sizes > 0, sizes, np.nan)

    def squares_to(self, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The squared distance of each point from its box's target. Both are (axis, any)."""
        return _squares_to(self.box, places, np.ascontiguousarray(targets))

    def mean_excess(self, line: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How far each box's mean lies above its chosen point: exactly 0 if all are equal, however large they are."""
        return self.mean([line - line[chosen][self.box]])[0]

    def least(self, cost: np.ndarray) -> np.ndarray:
        """The cheapest point of each box; of equals, the first."""
        return _least(self.box, self.boxes, cost)

    def in_order_of(self, chosen: np.ndarray) -> tuple[np.ndarray, Self]:
        """One point per box in ascending order, and the boxes renumbered to match."""
        order, numbers = np.argsort(chosen), np.empty(self.boxes, np.int64)
        numbers[order] = np.arange(self.boxes)
        return chosen[order], self._replace(box=numbers[self.box], sizes=self.sizes[order])


@compiled
def _squares_to(box: np.ndarray, places: np.ndarray, targets: np.ndarray) -> np.ndarray:
    squares = np.zeros(len(box))
    for point in range(len(box)):
        for axis in range(3):
            squares[point] += (places[axis, point] - targets[axis, np.uint64(box[point])]) ** 2
    return squares


@compiled
def _least(box: np.ndarray, boxes: int, cost: np.ndarray) -> np.ndarray:
    best = np.full(boxes, -1)
    for point in range(len(box)):
        if best[box[point]] < 0 or cost[point] < cost[best[box[point]]]:
            best[box[point]] = point
    return best


@compiled
def split_by_clock(place: np.ndarray, places: int, clock: np.ndarray, max_lag: float) -> Members:
    """Give each place a new box whenever the clocks in its current one would span more than the time limit.

    The points come sheet by sheet, so this parts passes, layers and categories, but not a pass at a sheet's edge.
    """
    box, current, boxes = np.empty(len(place), np.int64), np.empty(places, np.int64), 0
    sizes = np.zeros(len(place), np.int64)
    earliest, latest = np.full(places, -np.inf), np.full(places, np.inf)
    for point in range(len(place)):
        here, now = place[point], clock[point]
        earliest[here], latest[here] = min(earliest[here], now), max(latest[here], now)
        if latest[here] - earliest[here] > max_lag:
            earliest[here], latest[here], current[here], boxes = now, now, boxes, boxes + 1
        box[point] = current[here]
        sizes[current[here]] += 1
    return Members(box, sizes[:boxes])
