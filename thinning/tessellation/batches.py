"""Self-contained batches of cells, and how they reach an executor.

A cell's patch is its own points followed by a halo of its neighbours' points, nearest first. Batches are cut by the
data alone, so no result can depend on the number of workers.
"""

import importlib
import itertools
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import aligned_empty, padded
from kernelcore.kernels.basic import KernelSpec, fill_gram
from thinning.points.neighbours import Index, leaf_list, middle, within
from thinning.points.points import INDEX, Points
from thinning.tessellation.cells import Cells

Result = TypeVar("Result")
_RINGS = 32  # a halo is sorted into this many rings
_HALO_DEPTH = 1.5  # how much farther than its own seed a halo point may lie from ours, in RMS radii of the cell


class Executor(Protocol):
    def map(self, function: Callable[[Any], Result], items: Iterable[Any], /) -> Iterable[Result]: ...


class Batch(NamedTuple):
    """Patches, one after another. An entry is one point in one patch."""

    starts: np.ndarray  # (cell + 1,)
    own: np.ndarray  # (cell,): how many of the patch's entries are the cell's own
    points: np.ndarray  # (entry,)
    homes: np.ndarray  # (entry,): the entry at which the same point is a cell's own; itself if outside the batch
    offsets: np.ndarray  # (entry, 3): km from the cell's seed
    values: np.ndarray  # (entry, variable): scaled differences from the cell's reference
    references: np.ndarray  # (cell, variable)
    ranges: np.ndarray  # (cell, lowest and highest, variable), over the patch


class Rounds:
    """Runs a function over batches, and reports what share of the expected rounds is done."""

    def __init__(self, executor: Executor | None, progress: Callable[[float], object] | None) -> None:
        self._executor = executor
        self._progress = progress
        self._done = 0.0

    def run(self, function: Callable[..., Result], jobs: list[tuple], share: float) -> list[Result]:
        """Call `function(*job)` for each job. `share` is this round's part of the work that is left."""
        results, step = [], share * (1 - self._done) / len(jobs)
        if self._executor is None:
            outcomes: Iterable[Result] = itertools.starmap(function, jobs)
        else:
            outcomes = self._executor.map(_call, [(function.__module__, function.__name__, job) for job in jobs])
        for result in outcomes:
            results.append(result)
            self._done += step
            if self._progress:
                self._progress(min(self._done, 1.0))
        return results


def _call(task: tuple[str, str, tuple]) -> Any:
    # By name, because a compiled function is pickled by value and would be compiled again on arrival. Arrays that
    # have crossed a network can be read-only, which to Numba is another type.
    module, name, job = task
    return getattr(importlib.import_module(module), name)(*_writable(job))


def _writable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.flags.carray else np.array(value, order="C")
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_writable, value))
    return value


def batch_edges(cells: Cells) -> list[int]:
    """An even number of batches, each a few milliseconds of work on an orbit and more on a large granule."""
    size = max(5_000, min(len(cells.members) / 64, 40_000))
    count = min(len(cells.seeds), max(1, 2 * round(len(cells.members) / size / 2)))
    return [len(cells.seeds) * i // count for i in range(count + 1)]


def cut_batches(
    points: Points, index: Index, cells: Cells, scales: np.ndarray, halo: int, precision: type = np.float32
) -> list[Batch]:
    """Batches whose patches have up to `halo` points besides the cell's own."""
    rank = np.empty(len(points), INDEX)
    rank[cells.members] = np.arange(len(points), dtype=INDEX)
    like: np.ndarray = np.empty(0, precision)
    return [
        _fill_batch(points.places, points.values, scales, cells, rank, first, like, *patches)
        for first, last in itertools.pairwise(batch_edges(cells))
        for patches in [_list_patches(index, points.sheet_spans, cells, first, last, halo)]
    ]


@compiled
def _list_patches(
    index: Index, spans: np.ndarray, cells: Cells, first: int, last: int, halo: int
) -> tuple[np.ndarray, np.ndarray]:
    starts = np.zeros(last - first + 1, np.int64)
    entries = np.empty(cells.starts[last] - cells.starts[first] + halo * (last - first), INDEX)
    leaves, tally = leaf_list(index), np.empty(_RINGS + 2, np.int64)
    found, squares = np.empty(index.places.shape[1], np.int64), np.empty(index.places.shape[1])
    for cell in range(first, last):
        end, mean = starts[cell - first], 0.0
        own = cells.members[cells.starts[cell] : cells.starts[cell + 1]]
        for point in own:
            entries[end] = point
            end, mean = end + 1, mean + cells.squares[point] / len(own)
        depth = _HALO_DEPTH * np.sqrt(mean)
        if halo and depth > 0:
            seed = cells.seeds[cell]
            centre, max_lag = middle(seed[0], seed[1], seed[2], spans[cells.sheets[cell]])
            km = min(np.sqrt(cells.farthest[cell]), 2 * np.sqrt(mean)) + depth / 2
            hits = within(index, centre, max_lag, km, leaves, found, squares)
            tally[:] = 0
            for hit in range(hits):
                beyond = np.sqrt(squares[hit]) - np.sqrt(cells.squares[found[hit]])
                ring = _RINGS if cells.cell_of[found[hit]] == cell else int(min(max(beyond / depth, 0), 1) * _RINGS)
                squares[hit] = ring
                tally[ring + 1] += 1
            for ring in range(_RINGS):
                tally[ring + 1] += tally[ring]
            taken = min(tally[_RINGS], halo)
            for hit in range(hits):
                ring = int(squares[hit])
                if tally[ring] < taken:
                    entries[end + tally[ring]] = found[hit]
                    tally[ring] += 1
            end += taken
        starts[cell - first + 1] = end
    return starts, entries[: starts[-1]]


@compiled
def _fill_batch(
    places: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    cells: Cells,
    rank: np.ndarray,
    first: int,
    like: np.ndarray,
    starts: np.ndarray,
    points: np.ndarray,
) -> Batch:
    count, variables = len(starts) - 1, len(scales)
    own, homes = np.empty(count, np.int64), np.empty(len(points), INDEX)
    offsets, scaled = np.empty((len(points), 3), like.dtype), np.empty((len(points), variables), like.dtype)
    references, ranges = np.empty((count, variables)), np.empty((count, 2, variables))
    for cell in range(count):
        own[cell] = cells.starts[first + cell + 1] - cells.starts[first + cell]
        x, y, z = cells.seeds[first + cell, 0], cells.seeds[first + cell, 1], cells.seeds[first + cell, 2]
        for entry in range(starts[cell], starts[cell + 1]):
            point = np.uint32(points[entry])
            offsets[entry, 0], offsets[entry, 1] = places[0, point] - x, places[1, point] - y
            offsets[entry, 2] = places[2, point] - z
            home = cells.cell_of[point] - first
            homes[entry] = starts[home] + rank[point] - cells.starts[first + home] if 0 <= home < count else entry
        for q in range(variables):
            reference = low = high = values[points[starts[cell]], q]
            for entry in range(starts[cell], starts[cell + 1]):
                value = values[np.uint32(points[entry]), q]
                scaled[entry, q] = (value - reference) / scales[q]
                low, high = min(low, value), max(high, value)
            references[cell, q], ranges[cell, 0, q], ranges[cell, 1, q] = reference, low, high
    return Batch(starts, own, points, homes, offsets, scaled, references, ranges)


@compiled
def patch_gram(kernel: KernelSpec, offsets: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """The kernel between some offsets and those of them that are candidates, padded for the solvers."""
    sites = aligned_empty(3, padded(len(candidates)), offsets)
    for axis in range(3):
        for c in range(sites.shape[1]):
            sites[axis, c] = offsets[candidates[min(c, len(candidates) - 1)], axis]
    gram = aligned_empty(len(offsets), sites.shape[1], offsets)
    fill_gram(kernel, offsets, sites, gram)
    return gram
