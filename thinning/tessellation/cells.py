"""Voronoi cells: each point belongs to the nearest seed of its sheet."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from kernelcore.jit.decorators import compiled, lean
from thinning.points.neighbours import ANYWHERE
from thinning.points.points import INDEX, PART, Points
from thinning.settings import Settings

_SAMPLED_PER_CELL = 16
_MOST_REFINEMENTS = 60


class Cells(NamedTuple):
    seeds: np.ndarray  # (cell, 3)
    sheets: np.ndarray
    starts: np.ndarray  # (cell + 1,), into `members`
    members: np.ndarray  # points, cell by cell
    farthest: np.ndarray  # (cell,): the largest of its `squares`
    cell_of: np.ndarray  # (point,)
    squares: np.ndarray  # (point,): the squared distance to the seed


def assign(seeds: np.ndarray, seed_sheets: np.ndarray, places: np.ndarray, sheets: np.ndarray) -> Cells:
    """Give each place to the nearest seed of its sheet, which must have one.

    The sheet is a fourth axis, on which neighbouring sheets lie farther apart than any two places on Earth.
    """
    tree = cKDTree(np.column_stack([seeds, ANYWHERE * seed_sheets]))
    cell_of = np.empty(len(sheets), INDEX)
    for first in range(0, len(sheets), PART):
        part = slice(first, min(first + PART, len(sheets)))
        _, cell_of[part] = tree.query(np.column_stack([*places[:3, part], ANYWHERE * sheets[part]]))
    squares = _squares_to_seeds(places, seeds, cell_of)
    return Cells(seeds, seed_sheets, *_sort_by_cell(cell_of, squares, len(seeds)), cell_of, squares)


def cut_cells(points: Points, settings: Settings, usual_size: int) -> Cells:
    """The cells that the settings ask for. None is over twice their size, since a fit's cost is steep in that."""
    size = settings.cell_size or usual_size
    return tessellate(points, size, every_kth=settings.seeding == "every-kth", largest=2 * size)


def tessellate(points: Points, size: float, *, every_kth: bool = False, largest: float = np.inf) -> Cells:
    """Cells of about `size` points; seeds are added to any that holds more than `largest`."""
    sheets = points.sheets
    if every_kth:
        in_input_order = np.lexsort([points.rows, sheets])
        chosen = np.sort(in_input_order[(np.arange(len(points)) - points.sheet_starts[sheets]) % round(size) == 0])
        seeds, seed_sheets = points.xyz[chosen], sheets[chosen]
    else:
        everyone = np.arange(len(points), dtype=INDEX)
        seeds, seed_sheets = _even_seeds(points.places, everyone, points.sheet_starts, float(size), 0.0)
    cells = assign(seeds, seed_sheets, points.places, sheets)
    for _ in range(_MOST_REFINEMENTS):
        if np.diff(cells.starts).max() <= largest:
            break
        extra, parents = _even_seeds(points.places, cells.members, cells.starts, float(size), float(largest))
        order = np.argsort(np.r_[np.arange(len(cells.seeds)), parents], kind="stable")
        seeds, seed_sheets = np.r_[cells.seeds, extra][order], np.r_[cells.sheets, cells.sheets[parents]][order]
        cells = assign(seeds, seed_sheets, points.places, sheets)
    used = np.diff(cells.starts) > 0
    if used.all():
        return cells
    starts, cell_of = cells.starts[np.r_[used, True]], np.cumsum(used, dtype=INDEX)[cells.cell_of] - 1
    return Cells(
        cells.seeds[used], cells.sheets[used], starts, cells.members, cells.farthest[used], cell_of, cells.squares
    )


def best_members(cells: Cells, places: np.ndarray, centres: np.ndarray, appeal: np.ndarray | None = None) -> np.ndarray:
    """The point of each cell that lies nearest its centre, given as (axis, cell). Low appeal counts as distance."""
    return _best_members(
        cells, places, np.ascontiguousarray(centres), np.empty(0, np.float32) if appeal is None else appeal
    )


@compiled
def _best_members(cells: Cells, places: np.ndarray, centres: np.ndarray, appeal: np.ndarray) -> np.ndarray:
    best = np.empty(len(cells.seeds), np.int64)
    for cell in range(len(best)):
        least = np.inf
        for point in cells.members[cells.starts[cell] : cells.starts[cell + 1]]:
            cost = 4 * cells.farthest[cell] * (1 - appeal[point]) if len(appeal) else 0.0
            for axis in range(3):
                cost += (places[axis, point] - centres[axis, cell]) ** 2
            if cost < least:
                best[cell], least = point, cost
    return best


@compiled
def _squares_to_seeds(places: np.ndarray, seeds: np.ndarray, cell_of: np.ndarray) -> np.ndarray:
    squares = np.empty(len(cell_of))
    for point, cell in enumerate(cell_of):
        x = places[0, point] - seeds[cell, 0]
        y = places[1, point] - seeds[cell, 1]
        z = places[2, point] - seeds[cell, 2]
        squares[point] = x * x + y * y + z * z
    return squares


@compiled
def _sort_by_cell(cell_of: np.ndarray, squares: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, members, farthest = np.zeros(cells + 2, np.int64), np.empty(len(cell_of), INDEX), np.zeros(cells)
    for point, cell in enumerate(cell_of):
        starts[cell + 2] += 1
        farthest[cell] = max(farthest[cell], squares[point])
    for cell in range(cells):
        starts[cell + 2] += starts[cell + 1]
    for point, cell in enumerate(cell_of):
        members[starts[cell + 1]] = point
        starts[cell + 1] += 1
    return starts[:-1], members, farthest


@compiled
def _even_seeds(
    places: np.ndarray, members: np.ndarray, starts: np.ndarray, size: float, over: float
) -> tuple[np.ndarray, np.ndarray]:
    """The centres of equal k-d boxes of each run of more than `over` members, and the run that each comes from."""
    room = int(len(members) / size) + len(starts)
    seeds, runs, count = np.empty((room, 3)), np.empty(room, np.int64), 0
    pending = np.empty((64, 3), np.int64)
    for run in range(len(starts) - 1):
        total = starts[run + 1] - starts[run]
        if total <= over:
            continue
        pieces = max(1, round(total / size))
        sample = np.empty((min(total, pieces * _SAMPLED_PER_CELL), 3))
        for i in range(len(sample)):
            for axis in range(3):
                sample[i, axis] = places[axis, members[starts[run] + (2 * i + 1) * total // (2 * len(sample))]]
        pending[0, 0], pending[0, 1], pending[0, 2], depth = 0, len(sample), pieces, 1
        while depth:
            depth -= 1
            begin, end, pieces = pending[depth, 0], pending[depth, 1], pending[depth, 2]
            widest, extent = 0, -1.0
            for axis in range(3):
                low, high, centre = np.inf, -np.inf, 0.0
                for i in range(begin, end):
                    low, high, centre = min(low, sample[i, axis]), max(high, sample[i, axis]), centre + sample[i, axis]
                seeds[count, axis] = centre / (end - begin)
                if high - low > extent:
                    widest, extent = axis, high - low
            if pieces == 1:
                runs[count] = run
                count += 1
                continue
            cut = begin + (end - begin) * (pieces // 2) // pieces
            _partition(sample, begin, end - 1, cut, widest)
            pending[depth, 0], pending[depth, 2] = cut, pieces - pieces // 2
            pending[depth + 1, 0], pending[depth + 1, 1], pending[depth + 1, 2] = begin, cut, pieces // 2
            depth += 2
    return seeds[:count], runs[:count]


@lean
def _partition(rows: np.ndarray, left: int, right: int, cut: int, axis: int) -> None:
    """Quickselect: reorder rows left to right so that none before `cut` is larger along an axis than any from it on."""
    while left < right:
        pivot, i, j = rows[left + (right - left) * 40503 // 65536, axis], left, right
        while i <= j:
            while rows[i, axis] < pivot:
                i += 1
            while rows[j, axis] > pivot:
                j -= 1
            if i <= j:
                for column in range(3):
                    rows[i, column], rows[j, column] = rows[j, column], rows[i, column]
                i, j = i + 1, j - 1
        if j < cut:
            left = i
        if cut < i:
            right = j
