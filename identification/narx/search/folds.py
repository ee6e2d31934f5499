"""Cross-validation: a candidate is fitted without one contiguous fold, and then runs freely along all of that fold.

Most candidates show on one or two folds that they will not win, so they go through the folds side by side, and only
the best go on.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from identification.data.memory import Regressors
from identification.data.records import Pairs
from identification.narx.functions.team import Function
from identification.narx.search.candidates import Method, Solved, is_linear
from identification.narx.search.fitter import Fitter

GIVE_UP = 2.0  # times the best score
_BLOCKS_PER_FOLD = 4
_TAIL = 0.02  # the share of the outputs at each end that count as extreme
_MOST_INNER = 4000
_SHORT_RUN = 32


class Candidate(NamedTuple):
    """A method on a set of regressors."""

    regressors: Regressors
    method: Method

    @property
    def kind(self) -> tuple:
        """Candidates of one kind have the same kernel on the same regressors, and so err in the same way."""
        method = self.method
        return self.regressors, method.kernel if isinstance(method, Solved) else (method.shape, method.outputs_only)


class FoldErrors(NamedTuple):
    """How a candidate did on rows that it was not fitted on."""

    residuals: np.ndarray
    score: float
    functions: list[Function]  # one for each fold

    @property
    def size(self) -> float:
        """The mean number of support vectors."""
        return sum(function.size for function in self.functions) / len(self.functions)


class _Trial(NamedTuple):
    """A candidate's way through the folds. Its residuals are 0 on those that it has yet to run."""

    residuals: np.ndarray
    functions: dict[int, Function]  # by fold
    scores: list[float]  # after each fold so far


class Folds:
    """Judges candidates, and remembers those that neither diverged nor fell far behind.

    `pairs_of` gives the pairs of a set of regressors, with the same rows for every set. Of those outside a fold, at
    most `most_fitted` are fitted. If `by_blocks`, the score is the mean of the RMS errors of short blocks, and not
    the overall RMS error, which one event that the other folds lack would decide.
    """

    def __init__(
        self,
        pairs_of: Callable[[Regressors], Pairs],
        measured: np.ndarray,
        fitter_of: Callable[[Pairs], Fitter],
        *,
        count: int,
        most_fitted: int,
        by_blocks: bool,
    ) -> None:
        self.pairs_of = pairs_of
        self.measured = measured
        self.results: dict[Candidate, FoldErrors] = {}
        self.patience = GIVE_UP  # a candidate is dropped once its score is so many times the best
        self._fitter_of = fitter_of
        self._most_fitted = most_fitted
        self._trials: dict[Candidate, _Trial] = {}
        self._least_score = np.inf
        self._order = [*range(count)[::-2], *range(count)[-2::-2]]  # so that the first two are far apart
        self._fitter = functools.lru_cache(1)(self._fitter_without)  # no more, since they hold kernel matrices
        # Each fold and each block has the same number of measured outputs.
        places = np.flatnonzero(measured)
        starts = [0, *(part[0] for part in np.array_split(places, count)[1:]), len(measured)]
        self.slices = list(map(slice, starts, starts[1:]))
        blocks = min(count * _BLOCKS_PER_FOLD, len(places)) if by_blocks else 1
        self._block_starts = [part[0] for part in np.array_split(places, blocks)]
        self._block_size = len(places) / blocks

    def score(self, residuals: np.ndarray) -> float:
        """What candidates are ranked by; less is better."""
        return float(np.sqrt(np.add.reduceat(residuals**2, self._block_starts) / self._block_size).mean())

    def rms(self, residuals: np.ndarray) -> float:
        """The RMS of the residuals of the measured outputs."""
        return float(np.sqrt(residuals @ residuals / self.measured.sum()))

    def advance(self, candidate: Candidate, folds: int, earlier: FoldErrors | None = None) -> float:
        """The score of a candidate on the first so many folds, or infinity if it fell far behind on the way.

        One that gets through all the folds joins the results. Its fits go on from `earlier` ones to the same folds.
        """
        if candidate not in self._trials:
            self._trials[candidate] = _Trial(np.zeros(len(self.measured)), {}, [])
        residuals, functions, scores = self._trials[candidate]
        while len(scores) < folds and np.inf not in scores:
            fold = self._order[len(scores)]
            fit = self._fitter(candidate.regressors, fold)
            functions[fold] = fit(candidate.method, earlier.functions[fold] if earlier else None)
            held_out = self.pairs_of(candidate.regressors)[self.slices[fold]]
            residuals[self.slices[fold]] = held_out.residuals(functions[fold].run(held_out))
            score = self.score(residuals)
            bound = np.inf if is_linear(candidate.method) else self.patience * self._least_score
            scores.append(score if score < bound else np.inf)
            if len(scores) == len(self.slices) and score < bound:
                self.results[candidate] = FoldErrors(residuals, score, [functions[own] for own in sorted(functions)])
                self._least_score = min(self._least_score, score)
        return scores[min(folds, len(scores)) - 1]

    def extrapolation(self, candidate: Candidate) -> float:
        """By what factor a candidate's errors in short runs grow if it is fitted without the extreme outputs."""
        pairs = self.pairs_of(candidate.regressors).in_runs_of(_SHORT_RUN)
        low, high = np.quantile(pairs.y, [_TAIL, 1 - _TAIL])
        outputs = np.column_stack([pairs.y, pairs.x[:, : len(pairs.y_lags)]])
        inner = pairs[((low <= outputs) & (outputs <= high)).all(axis=1)]
        if inner.measured.sum() < pairs.measured.sum() / 2:
            return 1.0
        without = self._fitter_of(inner.thinned(_MOST_INNER))(candidate.method)
        errors = [pairs.error(function.run(pairs)) for function in self.results[candidate].functions]
        return pairs.error(without.run(pairs)) / min(errors) if 0 < min(errors) < np.inf else 1.0

    def _fitter_without(self, regressors: Regressors, fold: int) -> Fitter:
        pairs = self.pairs_of(regressors)
        return self._fitter_of(pairs[np.delete(np.arange(len(pairs)), self.slices[fold])].thinned(self._most_fitted))
