"""Voronoi cells: each point belongs to the nearest seed of its sheet."""

from typing import NamedTuple

import numpy as np
import scipy  # which loads a module on first use; a run of radiances needs none

from kernelcore.jit.decorators import compiled, lean
from thinning.points.neighbours import ANYWHERE
from thinning.points.points import INDEX, Points
from thinning.settings import Settings
from thinning.sharing import for_each, parts, whole_runs

_SAMPLED_PER_CELL = 16  # points from which a seed is placed; more make cells a little more even, and cost time
_MOST_REFINEMENTS = 60  # turns of splitting large cells; each about halves them, so only absurd input needs all
_MOST_TIED = 16  # seeds that can be equally near a place; a regular grid gives four


class Cells(NamedTuple):
    """The seeds, sheet by sheet, and the points that belong to each."""

    seeds: np.ndarray  # (cell, 3)
    sheets: np.ndarray
    starts: np.ndarray  # (cell + 1,), into `members`
    members: np.ndarray  # points, cell by cell
    farthest: np.ndarray  # (cell,): the largest of its `squares`
    cell_of: np.ndarray  # (point,)
    squares: np.ndarray  # (point,): the squared distance to the seed


def assign(seeds: np.ndarray, seed_sheets: np.ndarray, places: np.ndarray, sheets: np.ndarray) -> Cells:
    """Give each place to the nearest seed of its sheet, which must have one. Of equally near seeds, the first wins.

    The seeds go into SciPy's k-d tree with the sheet as a fourth axis, on which sheets lie farther apart than any two
    places on Earth. The tree may name any of equally near seeds, but `restore` must find the cell that the fit used.
    """
    placed = np.column_stack([seeds, ANYWHERE * seed_sheets])
    tree = scipy.spatial.cKDTree(placed, leafsize=8, balanced_tree=False)  # quickest
    cell_of, squares = np.empty(len(sheets), INDEX), np.empty(len(sheets))

    def ask(part: slice) -> None:
        where = np.column_stack([*places[:3, part], ANYWHERE * sheets[part]])
        km, nearest = tree.query(where, 2)
        cell_of[part], squares[part] = nearest[:, 0], km[:, 0] ** 2
        if len(tied := np.flatnonzero(km[:, 0] == km[:, 1])):
            km, nearest = tree.query(where[tied], _MOST_TIED)
            cell_of[part.start + tied] = np.where(km == km[:, :1], nearest, tree.n).min(axis=1)

    for_each(ask, parts(len(sheets)))
    return Cells(seeds, seed_sheets, *_sort_by_cell(cell_of, squares, len(seeds)), cell_of, squares)


def with_members(cells: Cells, xyz: np.ndarray, cell_of: np.ndarray) -> Cells:
    """The same seeds with other points, whose cells are known."""
    squares = np.zeros(len(cell_of))
    for line, seeds in zip(xyz.T, cells.seeds.T, strict=True):
        squares += (line - seeds.take(cell_of)) ** 2
    return Cells(cells.seeds, cells.sheets, *_sort_by_cell(cell_of, squares, len(cells.seeds)), cell_of, squares)


def cut_cells(points: Points, settings: Settings, usual_size: int) -> Cells:
    """The cells that the settings ask for. None is over twice their size, since a fit's cost is steep in that."""
    size = settings.cell_size or usual_size
    return tessellate(points, size, every_kth=settings.seeding == "every-kth", most=2 * size)


def tessellate(points: Points, size: float, *, every_kth: bool = False, most: float = np.inf) -> Cells:
    """Cells of about `size` points; seeds are added to any that holds more than `most`."""
    sheets = points.sheets
    if every_kth:
        in_input_order = np.lexsort([points.rows, sheets])
        chosen = np.sort(in_input_order[(np.arange(len(points)) - points.sheet_starts[sheets]) % round(size) == 0])
        seeds, seed_sheets = points.xyz[chosen], sheets[chosen].astype(np.int64)
    else:
        seeds, seed_sheets = _seed_each_sheet(points, float(size))
    cells = assign(seeds, seed_sheets, points.places, sheets)
    for _ in range(_MOST_REFINEMENTS):
        if np.diff(cells.starts).max() <= most:
            break
        extra, parents = _even_seeds(points.places, cells.members, cells.starts, float(size), float(most))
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


def _seed_each_sheet(points: Points, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Even seeds, and the sheet of each."""
    everyone, starts = np.arange(len(points), dtype=INDEX), points.sheet_starts

    def seed(sheets: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        seeds, runs = _even_seeds(points.places, everyone, starts[sheets[0] : sheets[1] + 1], size, 0.0)
        return seeds, sheets[0] + runs

    seeds, sheets = zip(*for_each(seed, whole_runs(starts)), strict=True)
    return np.concatenate(seeds), np.concatenate(sheets)


def central_member(cells: Cells, cell: int) -> int:
    """The point of a cell that lies nearest its seed."""
    members = cells.members[cells.starts[cell] : cells.starts[cell + 1]]
    return int(members[cells.squares[members].argmin()])


@compiled
def _sort_by_cell(cell_of: np.ndarray, squares: np.ndarray, cells: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    starts, members, farthest = np.zeros(cells + 2, np.int64), np.empty(len(cell_of), INDEX), np.zeros(cells)
    for point, cell in enumerate(cell_of):
        starts[cell + 2] += 1
        farthest[cell] = squares[point] if squares[point] > farthest[cell] else farthest[cell]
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
    """Seeds for cells of about `size` points, and the run of `members` that each is for.

    Each run of more than `over` members is halved along its widest axis, again and again, into boxes that hold equally
    many points. The middle of each box is a seed. A sample of the points is enough for that.
    """
    room = int((starts[-1] - starts[0]) / size) + len(starts)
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
                    km = sample[np.uint64(i), axis]
                    low, high, centre = km if km < low else low, km if km > high else high, centre + km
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
