"""Global variable selection: forward and backward steps on the leave-one-out error of a nearest-neighbour mean."""

import heapq
import itertools
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import validate_data

from identification.data.columns import copied_rows, memory, redundant_columns, standardise
from identification.selection.interactions import promising_pairs
from identification.selection.selector import Selector
from kernelcore.errors import DataError
from kernelcore.neighbours import NeighbourMeans
from kernelcore.parameters import check_parameters

Subset = tuple[int, ...]

_COUNTS = np.array([3, 5, 8, 12, 20, 32])
_MOST_QUERIES = 1000
_FIRST_LAP = 48
_FIRST_HEAT = 500
_GROWTH = 4
_FINALISTS = 3
_PATIENCE = 2
_PAIRS_TRIED = 28


class StepwiseSelector(Selector):
    """Select the variables that predict the target best together, whatever the shape of the dependence.

    Each step adds the best variable, tries the best set two sizes down with pairs (which finds pure interactions),
    and then exchanges variables while that helps. Time and memory grow no faster than the samples.

    A row that repeats an earlier one would be predicted by its copy, so it counts once. Repeats stay where they are
    data: if the target has few levels, or if a `leave_out` above 0 says that the rows are samples in time.

    Parameters
    ----------
    n_features_to_select
        None takes the smallest set whose error is within `tolerance` of the least.
    max_features
        The largest set to try. The search also ends two sizes after the error last fell.
    tolerance
        As a fraction of the least error.
    pairs
        Whether to take the pair step.
    leave_out
        For rows in time order: how many rows on each side of a sample may not serve as its neighbours. None
        takes the target's memory if the rows look like slow signals, and otherwise 0.

    Attributes
    ----------
    support_ : boolean mask of the chosen variables.
    subsets_ : the best set found of each size, from the empty one on.
    errors_ : their mean squared leave-one-out errors, relative to that of the empty set.
    leave_out_ : the value used.
    n_neighbors_ : the number of neighbours that suited the chosen set.
    importances_ : by how much that relative error rises without a chosen variable, or falls with another one added.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (500, 3))
    >>> StepwiseSelector().fit(X, X[:, 0] * X[:, 2]).get_support().tolist()
    [True, False, True]
    """

    def __init__(
        self,
        n_features_to_select: int | None = None,
        *,
        max_features: int = 10,
        tolerance: float = 0.05,
        pairs: bool = True,
        leave_out: int | None = None,
    ) -> None:
        self.n_features_to_select = n_features_to_select
        self.max_features = max_features
        self.tolerance = tolerance
        self.pairs = pairs
        self.leave_out = leave_out

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        check_parameters(self)
        least_rows = _COUNTS[0] + 2 * (self.leave_out or 0) + 2
        table, target = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=least_rows)
        target = target.astype(np.float64)
        if not self.leave_out:
            firsts = ~copied_rows(table, target)
            table, target = table[firsts], target[firsts]
        usable = sorted(set(range(table.shape[1])) - set(redundant_columns(table)))
        if (self.n_features_to_select or 0) > len(usable):
            raise DataError(f"cannot select {self.n_features_to_select} of {len(usable)} distinct, varying columns")
        self.leave_out_ = memory(table, target) if self.leave_out is None else self.leave_out
        judge = _Judge(standardise(table), standardise(target), self.leave_out_)
        self.subsets_ = self._search(judge, usable)
        self.errors_ = np.array([judge.error(subset) for subset in self.subsets_])
        size = self.n_features_to_select or int(np.argmax(self.errors_ <= (1 + self.tolerance) * self.errors_.min()))
        chosen = self.subsets_[size]
        self.support_ = np.isin(np.arange(table.shape[1]), chosen)
        self.n_neighbors_ = judge.best_count(chosen)
        self.importances_ = np.zeros(table.shape[1])
        for column in usable:
            without = _joined(set(chosen) - {column})
            with_it = _joined(chosen, [column])
            self.importances_[column] = judge.error(without) - judge.error(with_it)
        return self

    def _search(self, judge: "_Judge", usable: list[int]) -> list[Subset]:
        best: list[Subset] = [()]
        for size in range(1, min(self.n_features_to_select or self.max_features, len(usable)) + 1):
            enlarged = _extended(best[-1], usable)
            if self.pairs and size >= 2:
                enlarged += judge.paired(best[-2], usable)
            subset = judge.best(enlarged)
            before = None
            while subset != before:
                smaller = itertools.combinations(subset, size - 1)
                exchanged = [other for kept in smaller for other in _extended(kept, usable)]
                before = subset
                subset = min(subset, judge.best(exchanged), key=judge.error)
            best.append(subset)
            least = int(np.argmin([judge.error(subset) for subset in best]))
            if self.n_features_to_select is None and size - least >= _PATIENCE:
                break
        return best


def neighbour_counts(references: int) -> np.ndarray:
    """The numbers of neighbours to try."""
    return _COUNTS[references > _COUNTS]


def _joined(*groups: Iterable[int]) -> Subset:
    return tuple(sorted(set().union(*groups)))


def _extended(subset: Subset, usable: list[int]) -> list[Subset]:
    return [_joined(subset, [column]) for column in usable if column not in subset]


class _Judge:
    """The errors of subsets, remembered. On many rows, subsets first race on ever larger samples of them."""

    def __init__(self, table: np.ndarray, target: np.ndarray, leave_out: int) -> None:
        shuffled = np.random.default_rng(0).permutation(len(table))
        sizes = itertools.takewhile(lambda size: 2 * size <= len(table), (_FIRST_HEAT * _GROWTH**n for n in range(3)))
        self._heats = [_Heat(table, target, shuffled[:size], leave_out) for size in sizes if size > 4 * leave_out]
        self._final = _Heat(table, target, shuffled, leave_out)

    def error(self, subset: Subset) -> float:
        return self._final.error(subset)

    def best_count(self, subset: Subset) -> int:
        return self._final.best_count(subset)

    def paired(self, subset: Subset, usable: list[int]) -> list[Subset]:
        """The subset with each promising pair: one that acts on its residuals, alone or with one of its variables."""
        others = [column for column in usable if column not in subset]
        table = self._final.queries
        residuals = self._final.residuals(subset)
        effects = [residuals, *(residuals * table[:, column] for column in subset)]
        return [
            _joined(subset, [others[i], others[j]]) for i, j in promising_pairs(table[:, others], effects, _PAIRS_TRIED)
        ]

    def best(self, subsets: list[Subset]) -> Subset:
        field = sorted(set(subsets))
        for heat in self._heats:
            if len(field) > _FINALISTS:
                field = heat.leaders(field, max(_FINALISTS, len(field) // (2 * _GROWTH)))
        return self._final.leaders(field, 1)[0]


class _Progress(NamedTuple):
    """How far a subset has come through the queries."""

    least: float  # of the sums
    passed: int
    sums: np.ndarray  # of squared errors, for each number of neighbours


class _Heat:
    """Leave-one-out errors within a sample of the rows, measured at no more than `_MOST_QUERIES` of them."""

    def __init__(self, table: np.ndarray, target: np.ndarray, sample: np.ndarray, leave_out: int) -> None:
        rows = np.sort(sample)
        queries = sample[:_MOST_QUERIES]
        self._means = NeighbourMeans(table[rows], target[rows])
        self.queries = table[queries].astype(np.float32)
        self._wanted = target[queries, None]
        self._left_out = np.searchsorted(rows, queries[:, None] + [-leave_out, leave_out + 1])
        self.counts = neighbour_counts(len(rows) - np.ptp(self._left_out, axis=1).max())
        baseline = float(np.sum(self._wanted**2))
        self._progress: dict[Subset, _Progress] = {(): _Progress(baseline, len(queries), np.zeros(1))}

    def leaders(self, subsets: list[Subset], count: int) -> list[Subset]:
        """The best subsets. Only the one in the lead advances, so a poor one is dropped after a few queries."""
        field = [
            (self._progress.setdefault(subset, _Progress(0.0, 0, np.zeros(1))).least, subset) for subset in subsets
        ]
        heapq.heapify(field)
        finished: list[Subset] = []
        while len(finished) < count:
            _, subset = heapq.heappop(field)
            _, passed, sums = self._progress[subset]
            if passed >= len(self.queries):
                finished.append(subset)
                continue
            lap = slice(passed, passed + max(_FIRST_LAP, passed))
            misfit = self._means(self.queries[lap], subset, self.counts, self._left_out[lap]) - self._wanted[lap]
            sums = sums + np.einsum("ij,ij->j", misfit, misfit)
            self._progress[subset] = _Progress(min(sums.tolist()), lap.stop, sums)
            heapq.heappush(field, (self._progress[subset].least, subset))
        return finished

    def error(self, subset: Subset) -> float:
        self.leaders([subset], 1)
        baseline = self._progress[()].least
        return self._progress[subset].least / baseline if baseline else 1.0

    def residuals(self, subset: Subset) -> np.ndarray:
        counts = np.array([self.best_count(subset)])
        return (self._wanted - (self._means(self.queries, subset, counts, self._left_out) if subset else 0))[:, 0]

    def best_count(self, subset: Subset) -> int:
        self.leaders([subset], 1)
        return int(self.counts[self._progress[subset].sums.argmin()])
