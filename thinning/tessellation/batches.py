"""Self-contained batches of cells, and how they reach an executor.

A cell's patch is its own points followed by a halo of its neighbours' points, nearest first. Batches are cut by the
data alone, so no result can depend on the number of workers.
"""

import contextlib
import itertools
import pkgutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.neighbours import Index, leaf_list, middle, within
from thinning.points.points import INDEX, Points, Population
from thinning.sharing import for_each, has_threads
from thinning.tessellation.cells import Cells

Result = TypeVar("Result")
_RINGS = 32  # a halo is sorted into this many rings; more would taper its weights more smoothly, and cost time
# How much farther than from its own seed a halo point may lie from ours, in RMS radii of the cell. A deeper halo makes
# neighbouring fits agree better, and costs time.
_HALO_DEPTH = 1.5


class Executor(Protocol):
    def map(self, function: Callable[[Any], Result], items: Iterable[Any], /) -> Iterable[Result]: ...


class Held(Protocol):
    """Items that lie on an executor's workers."""

    def map(self, function: Callable[[Any, Any], Result], others: Iterable[Any], /) -> Iterable[Result]:
        """The function's result for each held item and the other that goes with it."""


@runtime_checkable
class Holder(Protocol):
    """An executor whose workers are elsewhere, and can keep what they are sent."""

    def holding(self, items: list[Any], /) -> contextlib.AbstractContextManager[Held]: ...


class Batch(NamedTuple):
    """Patches, one after another. An entry is one point in one patch."""

    first_cell: int
    starts: np.ndarray  # (cell + 1,)
    own: np.ndarray  # (cell,): how many of the patch's entries are the cell's own
    points: np.ndarray  # (entry,)
    homes: np.ndarray  # (entry,): the entry at which the same point is a cell's own; itself if outside the batch
    seeds: np.ndarray  # (cell, 3)
    offsets: np.ndarray  # (entry, 3): km from the cell's seed
    values: np.ndarray  # (entry, variable): differences from the cell's reference, divided by `scales`
    scales: np.ndarray  # (variable,)
    references: np.ndarray  # (cell, variable)
    ranges: np.ndarray  # (cell, lowest and highest, variable): of what is fitted, over the patch
    limits: np.ndarray  # the same for the values as they were observed


class Call(NamedTuple):
    """What a worker is to do with one batch. The first argument is the batch or its job, and is left unchanged."""

    function: Callable[..., Any]
    arguments: tuple

    def run(self) -> Any:
        return self.function(*self.arguments)


class Rounds:
    """Runs calls on an executor, a round at a time, and reports what share of the expected rounds is done."""

    def __init__(self, executor: Executor | None, progress: Callable[[float], object] | None) -> None:
        self._executor = executor
        self._progress = progress
        self._done = 0.0
        self._holding: contextlib.ExitStack | None = None
        self._batches: list[Any] = []  # those that are held

    @contextlib.contextmanager
    def leaving_batches(self) -> Iterator[None]:
        """Meanwhile, batches stay on workers that can hold them, until a round brings others."""
        try:
            with contextlib.ExitStack() as self._holding:
                yield
        finally:
            self._holding, self._batches = None, []

    def run(self, calls: list[Call], share: float) -> list[Any]:
        """The result of each call. `share` is this round's part of the work that is left."""
        results, step = [], share * (1 - self._done) / len(calls)
        for result in self._outcomes(calls):
            results.append(result)
            self._done += step
            if self._progress:
                self._progress(min(self._done, 1.0))
        return results

    def _outcomes(self, calls: list[Call]) -> Iterable[Any]:
        executor = self._executor
        if executor is None:
            return map(Call.run, calls)
        if has_threads(executor) and not isinstance(executor, Holder):
            return executor.map(Call.run, calls)
        batches = [call.arguments[0] for call in calls]
        orders = [(f"{call.function.__module__}:{call.function.__name__}", call.arguments[1:]) for call in calls]
        if not (self._holding and isinstance(executor, Holder)):
            return executor.map(_call_pair, list(zip(batches, orders, strict=True)))
        if list(map(id, batches)) != list(map(id, self._batches)):
            self._holding.close()
            self._batches, self._held = batches, self._holding.enter_context(executor.holding(batches))
        return self._held.map(_call, orders)


def _call(batch: Any, order: tuple[str, tuple]) -> Any:
    # By name, because a compiled function is pickled by value and would be compiled again on arrival. Arrays that
    # have crossed a network can be read-only, which to Numba is another type.
    name, others = order
    return pkgutil.resolve_name(name)(*_writable((batch, *others)))


def _call_pair(pair: tuple[Any, tuple[str, tuple]]) -> Any:
    return _call(*pair)


def _writable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value if value.flags.carray else np.array(value, order="C")
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(_writable, value))
    return value


def cut_batches(
    points: Points,
    index: Index,
    cells: Cells,
    scales: np.ndarray,
    *,
    halo: int = 0,
    population: Population | None = None,
    reference: np.ndarray | None = None,
    precision: type = np.float32,
) -> list[Batch]:
    """The batches of all cells, or of those of one population.

    A patch has up to `halo` points besides the cell's own. Its values are measured from `reference`, or else from its
    first point's, which keeps single precision enough for any field.
    """
    begin, end = 0, len(cells.seeds)
    if population:
        begin, end = np.searchsorted(cells.sheets, [population.first_sheet, population.end_sheet]).tolist()
    like: np.ndarray = np.empty(0, precision)
    origin = scales[:0] if reference is None else reference

    def cut(edges: tuple[int, int]) -> Batch:
        first, last = edges
        starts, entries = _list_patches(index, points.sheet_spans, cells, first, last, halo)
        homes, offsets = _locate_entries(points.places, cells, first, starts, entries, like)
        measured = _measure_entries(points.values, points.full_values, scales, origin, starts, entries, like)
        values, references, ranges, limits = measured
        own = cells.starts[first + 1 : last + 1] - cells.starts[first:last]
        seeds = np.ascontiguousarray(cells.seeds[first:last])
        return Batch(first, starts, own, entries, homes, seeds, offsets, values, scales, references, ranges, limits)

    return for_each(cut, list(itertools.pairwise(_batch_edges(cells, begin, end))))


def _batch_edges(cells: Cells, begin: int, end: int) -> list[int]:
    """An even number of batches, each a few milliseconds of work on an orbit and more on a large granule."""
    members = int(cells.starts[end] - cells.starts[begin])
    size = max(5_000, min(members / 64, 40_000))
    count = min(end - begin, max(1, 2 * round(members / size / 2)))
    return [begin + (end - begin) * i // max(count, 1) for i in range(count + 1)]


@compiled
def _list_patches(
    index: Index, spans: np.ndarray, cells: Cells, first: int, last: int, halo: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `starts` and `points` of a batch."""
    starts = np.zeros(last - first + 1, np.int64)
    entries = np.empty(cells.starts[last] - cells.starts[first] + halo * (last - first) + 1, INDEX)
    leaves = leaf_list(index)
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
            end += _take_halo(cells, cell, depth, found[:hits], squares, entries[end : end + halo + 1])
        starts[cell - first + 1] = end
    return starts, entries[: starts[-1]]


@compiled
def _take_halo(cells: Cells, cell: int, depth: float, found: np.ndarray, squares: np.ndarray, halo: np.ndarray) -> int:
    """Fill `halo`, all but its last place, with `found` points, ring by ring outwards from the cell's edge.

    `squares` are their squared distances from the seed. Returns how many were taken. No loop here has a branch.
    """
    outside, own_squares = 0, np.empty(len(found))
    for hit in range(len(found)):
        point, place = np.uint64(found[hit]), np.uint64(outside)
        found[place], squares[place], own_squares[place] = found[hit], squares[hit], cells.squares[point]
        outside += cells.cell_of[point] != cell
    rings, tally = np.empty(outside, np.uint32), np.zeros(_RINGS + 2, np.int64)
    for hit in range(outside):
        beyond = (np.sqrt(squares[hit]) - np.sqrt(own_squares[hit])) / depth
        rings[hit] = np.int32((0.0 if beyond < 0 else 1.0 if beyond > 1 else beyond) * _RINGS)
    for hit in range(outside):
        tally[1 + rings[hit]] += 1
    for ring in range(_RINGS):
        tally[ring + 1] += tally[ring]
    taken = min(tally[_RINGS], len(halo) - 1)
    for hit in range(outside):
        halo[np.uint64(min(tally[rings[hit]], taken))] = found[hit]
        tally[rings[hit]] += 1
    return taken


@compiled
def _locate_entries(
    places: np.ndarray,
    cells: Cells,
    first: int,
    starts: np.ndarray,
    points: np.ndarray,
    like: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's `homes` and `offsets`."""
    count = len(starts) - 1
    homes, offsets = np.empty(len(points), INDEX), np.empty((len(points), 3), like.dtype)
    own_entry = np.empty(len(cells.cell_of), INDEX)  # only those of this batch's points are set, or touched
    for cell in range(count):
        for entry in range(starts[cell], starts[cell] + cells.starts[first + cell + 1] - cells.starts[first + cell]):
            own_entry[np.uint32(points[entry])] = entry
    for cell in range(count):
        for entry in range(starts[cell], starts[cell + 1]):
            point = np.uint32(points[entry])
            for axis in range(3):
                offsets[entry, axis] = places[axis, point] - cells.seeds[first + cell, axis]
            home = cells.cell_of[point] - first
            homes[entry] = own_entry[point] if 0 <= home < count else entry
    return homes, offsets


@compiled
def _measure_entries(
    values: np.ndarray,
    full_values: np.ndarray,
    scales: np.ndarray,
    reference: np.ndarray,
    starts: np.ndarray,
    points: np.ndarray,
    like: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A batch's `values`, `references`, `ranges` and `limits`. `reference` may be empty."""
    count, variables = len(starts) - 1, len(scales)
    scaled, references = np.empty((len(points), variables), like.dtype), np.empty((count, variables))
    ranges, limits = np.empty((count, 2, variables)), np.empty((count, 2, variables))
    for cell in range(count):
        for q in range(variables):
            origin = reference[q] if len(reference) else values[points[starts[cell]], q]
            scale = scales[q]
            low = full_low = np.inf
            high = full_high = -np.inf
            for entry in range(starts[cell], starts[cell + 1]):
                point = np.uint32(points[entry])
                value = values[point, q]
                full = full_values[point, q]
                scaled[entry, q] = (value - origin) / scale
                low, high = value if value < low else low, value if value > high else high
                full_low, full_high = full if full < full_low else full_low, full if full > full_high else full_high
            references[cell, q] = origin
            ranges[cell, 0, q], ranges[cell, 1, q] = low, high
            limits[cell, 0, q], limits[cell, 1, q] = full_low, full_high
    return scaled, references, ranges, limits
