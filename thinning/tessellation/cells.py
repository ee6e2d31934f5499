"""Voronoi cells: each point belongs to the nearest seed of its sheet."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from kernelcore.jit.decorators import compiled, inlined, lean
from kernelcore.jit.lanes import WIDTH, at_least, first_lane, largest, load
from thinning.points.neighbours import ANYWHERE
from thinning.points.points import INDEX, Points
from thinning.settings import Settings
from thinning.sharing import for_each, parts, whole_runs

_SAMPLED_PER_CELL = 16
_MOST_REFINEMENTS = 60
_ASK_EVERY = 128  # places


class Cells(NamedTuple):
    """The seeds, sheet by sheet, and the points that belong to each."""

    seeds: np.ndarray  # (cell, 3)
    sheets: np.ndarray
    starts: np.ndarray  # (cell + 1,), into `members`
    members: np.ndarray  # points, cell by cell
    farthest: np.ndarray  # (cell,): the largest of its `squares`
    cell_of: np.ndarray  # (point,)
    squares: np.ndarray  # (point,): the squared distance to the seed


class _Rivals(NamedTuple):
    """The 16 nearest seeds of each seed, itself among them."""

    seeds: np.ndarray  # (seed, 16), ascending
    places: np.ndarray  # (seed, x, y, z and sheet, 16)
    sure: np.ndarray  # (seed,): within this squared distance of the seed, no seed but these can be nearer


def assign(seeds: np.ndarray, seed_sheets: np.ndarray, places: np.ndarray, sheets: np.ndarray) -> Cells:
    """Give each place to the nearest seed of its sheet, which must have one.

    The seeds go into SciPy's k-d tree with the sheet as a fourth axis, on which sheets lie farther apart than any two
    places on Earth. Asking the tree about every place would be a sixth of a thinning. So it is asked about a few, and
    for each seed's nearest seeds. That settles most places, as they follow the curve; it is then asked about the rest.
    """
    tree = cKDTree(np.column_stack([seeds, ANYWHERE * seed_sheets]))
    sheets = sheets.astype(INDEX, copy=False)

    def ask(some: np.ndarray | slice) -> np.ndarray:
        return tree.query(np.column_stack([*places[:3, some], ANYWHERE * sheets[some]]))[1]

    def follow(part: slice) -> np.ndarray:
        asked = ask(slice(part.start, part.stop, _ASK_EVERY))
        return _follow_the_curve(rivals, places, sheets, part.start, part.stop, asked, cell_of, squares)

    rivals = _find_rivals(tree)
    cell_of, squares = np.empty(len(sheets), INDEX), np.empty(len(sheets))
    unsure = np.concatenate(for_each(follow, parts(len(sheets))))
    if len(unsure):
        _settle_ties(rivals, places, sheets, unsure, ask(unsure), cell_of, squares)
    return Cells(seeds, seed_sheets, *_sort_by_cell(cell_of, squares, len(seeds)), cell_of, squares)


def _find_rivals(tree: cKDTree) -> _Rivals:
    def of_some(part: slice) -> _Rivals:
        distances, others = tree.query(tree.data[part], WIDTH)
        others = np.where(others < tree.n, others, others[:, :1])  # the tree may hold fewer
        others.sort()
        return _Rivals(others, tree.data.take(others, axis=0).transpose(0, 2, 1), (distances[:, -1] / 2) ** 2)

    found = zip(*for_each(of_some, parts(tree.n, cost=WIDTH)), strict=True)
    return _Rivals(*(np.ascontiguousarray(np.concatenate(arrays)) for arrays in found))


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


@inlined
def _walk(rivals: _Rivals, places: np.ndarray, sheets: np.ndarray, point: int, cell: int) -> tuple[int, float]:
    """Go from a seed to the rival nearest a place, and on until none is nearer. Of equals, the first wins."""
    while True:
        seeds = rivals.places[cell]
        x, y = load(seeds[0], 0) - places[0, point], load(seeds[1], 0) - places[1, point]
        z, sheet = load(seeds[2], 0) - places[2, point], load(seeds[3], 0) - ANYWHERE * sheets[point]
        closeness = 0.0 - (x * x + y * y + z * z + sheet * sheet)
        best = largest(closeness)
        nearer = rivals.seeds[cell, first_lane(at_least(closeness, best))]
        if nearer == cell:
            return cell, -best
        cell = nearer


@compiled
def _follow_the_curve(
    rivals: _Rivals,
    places: np.ndarray,
    sheets: np.ndarray,
    begin: int,
    end: int,
    asked: np.ndarray,
    cell_of: np.ndarray,
    squares: np.ndarray,
) -> np.ndarray:
    """Walk a run of places, each from the last one's seed, or after a jump from the next asked one's.

    Returns the unsure.
    """
    unsure, count, cell = np.empty(end - begin, INDEX), 0, asked[0] if len(asked) else 0
    for point in range(begin, end):
        cell, square = _walk(rivals, places, sheets, point, cell)
        if square >= rivals.sure[cell]:
            start = asked[min((point - begin + _ASK_EVERY - 1) // _ASK_EVERY, len(asked) - 1)]
            cell, square = _walk(rivals, places, sheets, point, start)
        cell_of[point], squares[point] = cell, square
        if square >= rivals.sure[cell]:
            unsure[count] = point
            count += 1
    return unsure[:count].copy()


@lean
def _settle_ties(
    rivals: _Rivals,
    places: np.ndarray,
    sheets: np.ndarray,
    some: np.ndarray,
    asked: np.ndarray,
    cell_of: np.ndarray,
    squares: np.ndarray,
) -> None:
    """The tree may name any of equally near seeds, and `restore` must find the same cell as the fit did."""
    for i, point in enumerate(some):
        cell_of[point], squares[point] = _walk(rivals, places, sheets, point, asked[i])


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
