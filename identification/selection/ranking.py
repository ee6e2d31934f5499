"""A selection, ranked and checked on rows that it did not see."""

from dataclasses import dataclass

import numpy as np

from identification.data.columns import standardise
from identification.data.scores import goodness_of_fit
from identification.selection.inputs import overlooked_lags
from identification.selection.local import LocalSelector, RecursiveSelector
from identification.selection.rows import Split
from identification.selection.stepwise import StepwiseSelector, neighbour_counts
from kernelcore.neighbours import NeighbourMeans

AnySelector = StepwiseSelector | LocalSelector | RecursiveSelector

_MOST_SCORED = 2000
_MAP_POINTS = 200
_MAP_SAMPLES = 20_000


@dataclass(frozen=True)
class Ranking:
    """The variables in order of merit, and how well the chosen ones predict."""

    selector: AnySelector
    names: list[str]
    scores: np.ndarray  # a stepwise selector's importances, or a local one's greatest strengths
    order: list[int]  # the chosen variables first
    chosen: list[int]
    overlooked: list[int]  # those of them that showed only once the target's own past was taken out
    fit_before: float  # the goodness of fit with all variables; NaN if no rows were held out
    fit_after: float
    slopes: LocalSelector | None  # of the chosen variables, at points spread over the data


def named_selector(method: str, split: Split, points: np.ndarray, size: int | None) -> AnySelector:
    """The stepwise selector of `size` variables, or the local or recursive one at the operating `points`."""
    if method == "recursive":
        # The first rows of a sorted table would misjudge its scale.
        return RecursiveSelector(points, warm_up=split.selecting)
    return LocalSelector(points) if method == "local" else StepwiseSelector(size, leave_out=split.leave_out)


def rank_variables(selector: AnySelector, split: Split, names: list[str], signals: list[int]) -> Ranking:
    """Select on the rows that are not held out, and predict the others by a mean over nearest neighbours.

    `signals` numbers the signal of which each variable is a lag, with 0 for the target.
    """
    table = split.pairs.x
    y = split.pairs.y
    held_out = split.held_out
    selector.fit(table[~held_out], y[~held_out])
    scores = selector.importances_ if isinstance(selector, StepwiseSelector) else selector.strengths_.max(axis=0)
    chosen = np.flatnonzero(selector.support_).tolist()
    overlooked = []
    if isinstance(selector, StepwiseSelector) and selector.n_features_to_select is None:
        overlooked = overlooked_lags(table[~held_out], y[~held_out], np.array(signals), chosen, split.leave_out)
    order = np.lexsort((-scores, ~np.isin(np.arange(len(names)), chosen + overlooked))).tolist()
    chosen = order[: len(chosen) + len(overlooked)]
    before, after = (_held_out_fit(table[:, columns], y, held_out) for columns in (order, chosen))
    slopes = None
    if chosen:
        rows = np.random.default_rng(0).permutation(len(y))[:_MAP_SAMPLES]
        sample = table[np.ix_(rows, chosen)]
        slopes = LocalSelector(sample[:_MAP_POINTS]).fit(sample, y[rows])
    return Ranking(selector, names, scores, order, chosen, overlooked, before, after, slopes)


def _held_out_fit(table: np.ndarray, y: np.ndarray, held_out: np.ndarray) -> float:
    """The goodness of fit of a mean over as many nearest neighbours as suit these variables best."""
    if held_out.sum() < 2:
        return np.nan
    known = y[~held_out]
    rows = np.flatnonzero(held_out)[:: 1 + held_out.sum() // _MOST_SCORED]
    if not table.shape[1]:
        return goodness_of_fit(y[rows], np.full(len(rows), known.mean()))
    scaled = standardise(table)
    nothing = np.zeros((len(rows), 2), np.int64)
    means = NeighbourMeans(scaled[~held_out], known)
    predictions = means(scaled[rows], range(table.shape[1]), neighbour_counts(len(known)), nothing)
    return max(goodness_of_fit(y[rows], predicted) for predicted in predictions.T)
