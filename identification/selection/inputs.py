"""Finding the inputs of a dynamic plant that a selection among lagged signals has overlooked.

Where a signal is slow, its last values predict it so well that a mean over neighbours, whose own error is larger,
cannot see what an input adds. Such an input shows once the target's own past is taken out by least squares.
"""

import numpy as np

from identification.selection.linear import information_criterion
from identification.selection.stepwise import StepwiseSelector
from kernelcore.solvers.fitting import fit_trend

_MOST_LAGS = 3  # that are added of one input
_CLEAR_GAIN = 10.0  # in the information criterion
_LEAST_ROWS_PER_COLUMN = 4


def overlooked_lags(
    table: np.ndarray, target: np.ndarray, signals: np.ndarray, chosen: list[int], leave_out: int
) -> list[int]:
    """Columns to add to the `chosen`, of inputs that have none. `signals` numbers each column's; the target is 0."""
    known = sorted({*chosen, *np.flatnonzero(signals == 0).tolist()})
    if not (signals[chosen] == 0).any() or len(table) < _LEAST_ROWS_PER_COLUMN * (len(known) + _MOST_LAGS):
        return []
    others = np.flatnonzero(~np.isin(signals, [0, *signals[chosen]])).tolist()
    criterion = information_criterion(table, target)
    added: list[int] = []
    while open_columns := [own for own in others if np.count_nonzero(signals[added] == signals[own]) < _MOST_LAGS]:
        best = min(open_columns, key=lambda column: criterion([*known, *added, column]))
        if criterion([*known, *added, best]) > criterion([*known, *added]) - _CLEAR_GAIN:
            break
        added.append(best)
    # An effect that is not linear, such as that of a square, shows in what the linear fit leaves.
    if others := [column for column in others if signals[column] not in signals[added]]:
        used = table[:, known + added]
        rest = target - used @ fit_trend(used, target).slopes
        if rest.std() > 1e-9 * target.std():
            selector = StepwiseSelector(max_features=_MOST_LAGS, leave_out=leave_out).fit(table[:, others], rest)
            added += np.compress(selector.support_, others).tolist()
    return added
