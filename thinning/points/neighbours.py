"""Searches among places, which are x, y, z and a clock as `geometry.places` lays them out.

Every search has a limit on the clock, which keeps passes, layers and categories apart and which SciPy's trees can
express only for whole sheets. Places that lie along a space-filling curve need no further sorting: the index is just
the bounding boxes of runs of 16, of runs of those, and so on. Distances are chords, in km.
"""

from typing import Any, NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.lanes import (
    WIDTH,
    at_least,
    first_lane,
    if_greater,
    larger,
    largest,
    load,
    padded,
    spread,
    store,
    total,
)
from thinning.points.geometry import EARTH_KM
from thinning.points.points import INDEX, pad
from thinning.sharing import for_each, parts

Corner = tuple[float, float, float, float]
ANYWHERE = 2.1 * EARTH_KM


class Index(NamedTuple):
    """A tree of bounding boxes over points in their order, for finding neighbours."""

    size: int
    places: np.ndarray
    boxes: np.ndarray  # (node, lowest x, y, z, clock and highest x, y, z, clock, child), from the leaves' parents up
    level_starts: np.ndarray


@compiled
def build_index(places: np.ndarray, size: int) -> Index:
    starts, children = np.zeros(16, np.int64), places.shape[1] // WIDTH
    depth, count = 0, children
    while depth == 0 or count > 1:
        count = max(1, (count + WIDTH - 1) // WIDTH)
        starts[depth + 1] = starts[depth] + count
        depth += 1
    boxes = np.empty((starts[depth], 8, WIDTH))
    boxes[:, :4], boxes[:, 4:] = np.inf, -np.inf
    for level in range(depth):
        for child in range(children):
            node = boxes[starts[level] + child // WIDTH]
            for axis in range(4):
                if level == 0:
                    lows = highs = load(places[axis], child * WIDTH)
                else:
                    below = boxes[starts[level - 1] + child]
                    lows, highs = load(below[axis], 0), load(below[4 + axis], 0)
                node[axis, child % WIDTH], node[4 + axis, child % WIDTH] = -largest(0.0 - lows), largest(highs)
        children = starts[level + 1] - starts[level]
    return Index(size, places, boxes, starts[:depth])


def index_of(places: np.ndarray, chosen: np.ndarray) -> Index:
    """An index of some of the places."""
    return build_index(places.take(pad(chosen), axis=1), len(chosen))


@compiled
def leaf_list(index: Index) -> np.ndarray:
    """Room for the result of `find_leaves`."""
    return np.empty(2 * (index.places.shape[1] // WIDTH + 1), np.int64)


@inlined
def _boxes_within(lows: np.ndarray, highs: np.ndarray, first: int, low: Corner, high: Corner, reach: float) -> int:
    """Which of 16 boxes meet a given one on the clock and lie within a squared distance of it."""
    squares = spread(0.0)
    for axis in range(3):
        apart = larger(larger(load(lows[axis], first) - high[axis], low[axis] - load(highs[axis], first)), 0.0)
        squares += apart * apart
    in_time = at_least(high[3], load(lows[3], first)) & at_least(load(highs[3], first), low[3])
    return in_time & at_least(reach * (1 + 1e-9), squares)


@lean
def find_leaves(index: Index, low: Corner, high: Corner, reach: float, leaves: np.ndarray) -> int:
    """List, in order, where the runs of 16 places start that may lie within squared distance `reach` of a box."""
    half, count = len(leaves) // 2, 1
    here = half * (len(index.level_starts) % 2)
    leaves[here] = 0
    for level in range(len(index.level_starts) - 1, -1, -1):
        there, found = half - here, 0
        for parent in leaves[here : here + count]:
            node = index.boxes[index.level_starts[level] + parent]
            mask = _boxes_within(node[:4], node[4:], 0, low, high, reach)
            while mask:
                leaves[there + found] = (parent * WIDTH + first_lane(mask)) * (1 if level else WIDTH)
                found += 1
                mask &= mask - 1
        here, count = there, found
    return count


@inlined
def squared_distances(places: np.ndarray, first: int, to: Corner) -> Any:
    x, y, z = load(places[0], first) - to[0], load(places[1], first) - to[1], load(places[2], first) - to[2]
    return x * x + y * y + z * z


@inlined
def place_of(places: np.ndarray, i: int) -> Corner:
    return places[0, i], places[1, i], places[2, i], places[3, i]


@inlined
def middle(x: float, y: float, z: float, span: np.ndarray) -> tuple[Corner, float]:
    """The centre and time limit of a search that covers just this span of the clock."""
    return (x, y, z, (span[0] + span[1]) / 2), (span[1] - span[0]) / 2


@inlined
def _apart(places: np.ndarray, clock: np.ndarray, first: int, to: Corner, max_lag: float) -> Any:
    """Squared distances, infinite where the clocks differ by more than the time limit."""
    lag = load(clock, first) - to[3]
    return if_greater(larger(lag, 0.0 - lag), max_lag, np.inf, squared_distances(places, first, to))


@inlined
def _unpadded(index: Index, first: int) -> int:
    """Which of 16 indexed places are no padding."""
    return (1 << min(WIDTH, index.size - first)) - 1


@lean
def _leaves_around(index: Index, centre: Corner, max_lag: float, reach: float, leaves: np.ndarray) -> int:
    x, y, z, clock = centre
    return find_leaves(index, (x, y, z, clock - max_lag), (x, y, z, clock + max_lag), reach, leaves)


@lean
def within(
    index: Index, centre: Corner, max_lag: float, km: float, leaves: np.ndarray, found: np.ndarray, squares: np.ndarray
) -> int:
    """List the places near a centre, and their squared distances. Both lists need room for every padded place."""
    count = 0
    for first in leaves[: _leaves_around(index, centre, max_lag, km * km, leaves)]:
        apart, base = _apart(index.places, index.places[3], first, centre, max_lag), count
        store(squares, base, apart)
        mask = at_least(km * km, apart) & _unpadded(index, first)
        while mask:
            lane = first_lane(mask)
            found[count], squares[count] = first + lane, squares[base + lane]
            count += 1
            mask &= mask - 1
    return count


@lean
def stamp(
    index: Index, i: int, max_lag: float, km: float, change: float, tally: np.ndarray, leaves: np.ndarray
) -> bool:
    """Add `change` to the tally of each place near place i, and say whether any of those is then zero."""
    centre, emptied = place_of(index.places, i), 0
    for first in leaves[: _leaves_around(index, centre, max_lag, km * km, leaves)]:
        apart = _apart(index.places, index.places[3], first, centre, max_lag)
        updated = load(tally, first) + if_greater(apart, km * km, 0.0, change)
        store(tally, first, updated)
        emptied |= at_least(km * km, apart) & at_least(0.0, updated)
    return emptied != 0


@inlined
def _box_around(places: np.ndarray, clock: np.ndarray, first: int, max_lag: float) -> tuple[Corner, Corner]:
    """The lowest and highest corner of 16 places, widened on the clock by the time limit."""
    x, y, z, t = load(places[0], first), load(places[1], first), load(places[2], first), load(clock, first)
    low = (-largest(0.0 - x), -largest(0.0 - y), -largest(0.0 - z), -largest(0.0 - t) - max_lag)
    return low, (largest(x), largest(y), largest(z), largest(t) + max_lag)


def count_within(index: Index, places: np.ndarray, max_lag: float, km: float) -> np.ndarray:
    """For each padded place, how many indexed ones lie within `km`. The places should lie along the curve."""
    counts = np.empty(places.shape[1])
    for_each(lambda part: _count(index, places, max_lag, km, part.start, counts[part]), parts(len(counts)))
    return counts


@compiled
def _count(index: Index, places: np.ndarray, max_lag: float, km: float, begin: int, counts: np.ndarray) -> None:
    leaves, targets = leaf_list(index), index.places
    for first in range(begin, begin + len(counts), WIDTH):
        low, high = _box_around(places, places[3], first, max_lag)
        tally = spread(0.0)
        for leaf in leaves[: find_leaves(index, low, high, km * km, leaves)]:
            mask = _boxes_within(targets, targets, leaf, low, high, km * km) & _unpadded(index, leaf)
            while mask:
                apart = _apart(places, places[3], first, place_of(targets, leaf + first_lane(mask)), max_lag)
                tally += if_greater(apart, km * km, 0.0, 1.0)
                mask &= mask - 1
        store(counts, first - begin, tally)


def nearest(
    index: Index, places: np.ndarray, clock: np.ndarray, max_lag: float, km: float, some: slice | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each padded place, the nearest indexed one (the first of equals; -1 if none) and its squared distance.

    Beyond `km` the answer is only known to be that far: from far off all places look alike, and time is quadratic.
    Sixteen places are searched at once, so they too should lie along the curve. `some` is a run of such sixteens.
    """
    begin, end = (some.start, some.stop) if some else (0, places.shape[1])
    return _nearest(index, places, clock, max_lag, km, begin, end)


@compiled
def _nearest(
    index: Index, places: np.ndarray, clock: np.ndarray, max_lag: float, km: float, begin: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    choices, squares = np.empty(end - begin, INDEX), np.empty(end - begin)
    leaves, chosen, targets, usual = leaf_list(index), np.empty(WIDTH), index.places, 1.0
    for first in range(begin, end, WIDTH):
        low, high = _box_around(places, clock, first, max_lag)
        # A little more than the last sixteen needed is nearly always enough, even where the curve has jumped.
        limit = min(2.5 * usual + 1e-8, km * km)
        while True:
            reach, best, winners = limit, spread(np.inf), spread(-1.0)
            for leaf in leaves[: find_leaves(index, low, high, reach, leaves)]:
                mask = _boxes_within(targets, targets, leaf, low, high, reach)
                while mask:
                    target = leaf + first_lane(mask)
                    apart = _apart(places, clock, first, place_of(targets, target), max_lag)
                    best, winners = if_greater(best, apart, apart, best), if_greater(best, apart, target, winners)
                    mask &= mask - 1
                reach = min(reach, largest(best))
            worst = largest(best)
            if worst <= limit or limit >= km * km:
                break
            limit = min(worst, 16 * limit, km * km)
        usual = worst if worst < np.inf else usual
        store(squares, first - begin, best)
        store(chosen, 0, winners)
        for lane in range(WIDTH):
            choices[first - begin + lane] = np.int64(chosen[lane])
    return choices, squares


@compiled
def k_nearest(
    index: Index, run_starts: np.ndarray, spans: np.ndarray, wanted: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest other places of some indexed ones, and their distances, nearest first; -1 and inf if too few.

    Neighbours come from the same run of places. Each run has a span of the clock to itself. `wanted` ascends.
    """
    neighbours, distances = np.empty((len(wanted), k), np.int64), np.empty((len(wanted), k))
    leaves, places, run, km = leaf_list(index), index.places, 0, np.inf
    found, squares = np.empty(places.shape[1], np.int64), np.empty(places.shape[1])
    # The nearest so far, and room for about as many again. They are sorted only when that is full, and at the end.
    near, near_squares = np.empty(padded(2 * k), np.int64), np.empty(padded(2 * k))
    for row, i in enumerate(wanted):
        while i >= run_starts[run + 1]:
            run += 1
        begin, end = run_starts[run], run_starts[run + 1]
        # The neighbours along the curve bound the search; the last answer is usually a closer bound.
        first, enough = max(begin, min(i - k // 2, end - k - 1)), 0.0
        for j in range(first, min(first + k + 1, end)):
            x, y, z = places[0, j] - places[0, i], places[1, j] - places[1, i], places[2, j] - places[2, i]
            enough = max(enough, np.sqrt(x * x + y * y + z * z) * (1 + 1e-9))
        centre, max_lag = middle(places[0, i], places[1, i], places[2, i], spans[run])
        while True:
            km, have, bound = min(km, enough), 0, np.inf
            for hit in range(within(index, centre, max_lag, km, leaves, found, squares)):
                near[have], near_squares[have] = found[hit], squares[hit]
                have += found[hit] != i and squares[hit] < bound
                if have == len(near):
                    _list_nearest(near, near_squares, have, neighbours[row], distances[row])
                    have, bound = k, distances[row, k - 1]
                    for slot in range(k):
                        near[slot], near_squares[slot] = neighbours[row, slot], distances[row, slot]
            if have >= k or km == enough:
                break
            km = max(1.5 * km, enough / 64)
        _list_nearest(near, near_squares, have, neighbours[row], distances[row])
        for slot in range(k):
            distances[row, slot] = np.sqrt(distances[row, slot])
        km = (1 + 0.8 / np.sqrt(k)) * distances[row, k - 1]
    return neighbours, distances


@lean
def _list_nearest(found: np.ndarray, squares: np.ndarray, count: int, listed: np.ndarray, least: np.ndarray) -> None:
    """Fill `listed` and `least` with the nearest of `count` places and their squares. Equals keep their order.

    A place's slot is the number of nearer ones. Counting them takes no branch, which a sort would mispredict.
    """
    for slot in range(len(listed)):
        listed[slot], least[slot] = -1, np.inf
    for padding in range(count, padded(count)):
        squares[padding] = np.inf
    for one in range(count):
        nearer = spread(0.0)
        for first in range(0, count, WIDTH):
            nearer += if_greater(squares[one], load(squares, first), 1.0, 0.0)
        slot = int(total(nearer))
        while slot < len(listed) and listed[slot] >= 0:
            slot += 1
        if slot < len(listed):
            listed[slot], least[slot] = found[one], squares[one]
