"""A selection, ranked and checked on rows that it did not see."""

from dataclasses import dataclass

import numpy as np

from identification.columns import standardise
from identification.local import LocalSelector, RecursiveSelector
from identification.scores import goodness_of_fit
from identification.stepwise import StepwiseSelector, neighbour_counts
from kernelcore.neighbours import NeighbourMeans

AnySelector = StepwiseSelector | LocalSelector | RecursiveSelector

_MOST_SCORED = 2000
_MAP_POINTS, _MAP_SAMPLES = 200, 20_000


@dataclass(frozen=True)
class Survey:
    """`scores` are a stepwise selector's importances, or a local one's greatest strengths."""

    selector: AnySelector
    names: list[str]
    scores: np.ndarray
    ranking: list[int]  # the chosen variables first
    chosen: list[int]
    fit_before: float  # the goodness of fit with all variables; NaN if no rows were held out
    fit_after: float
    slopes: LocalSelector | None  # of the chosen variables, at points spread over the data


def survey(selector: AnySelector, table: np.ndarray, y: np.ndarray, names: list[str], held_out: np.ndarray) -> Survey:
    """Select on the rows that are not `held_out`, and predict the others by a mean over nearest neighbours."""
    selector.fit(table[~held_out], y[~held_out])
    scores = selector.importances_ if isinstance(selector, StepwiseSelector) else selector.strengths_.max(axis=0)
    ranking = np.lexsort((-scores, ~selector.support_)).tolist()
    chosen = ranking[: selector.support_.sum()]
    before, after = (_held_out_fit(table[:, columns], y, held_out) for columns in (ranking, chosen))
    slopes = None
    if chosen:
        rows = np.random.default_rng(0).permutation(len(y))[:_MAP_SAMPLES]
        sample = table[np.ix_(rows, chosen)]
        slopes = LocalSelector(sample[:_MAP_POINTS]).fit(sample, y[rows])
    return Survey(selector, names, scores, ranking, chosen, before, after, slopes)


def _held_out_fit(table: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> float:
    """With the number of neighbours that suits these variables best, so that neither set is at a disadvantage."""
    if held_out.sum() < 2:
        return np.nan
    known, rows = y[~held_out], np.flatnonzero(held_out)[:: 1 + held_out.sum() // _MOST_SCORED]
    if not table.shape[1]:
        return goodness_of_fit(y[rows], np.full(len(rows), known.mean()))
    scaled, nothing = standardise(table), np.zeros((len(rows), 2), np.int64)
    means = NeighbourMeans(scaled[~held_out], known)
    predictions = means(scaled[rows], range(table.shape[1]), neighbour_counts(len(known)), nothing)
    return max(goodness_of_fit(y[rows], predicted) for predicted in predictions.T)
