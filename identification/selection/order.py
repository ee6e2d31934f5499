"""How many past samples determine the output: Lipschitz quotients and false nearest neighbours.

Order n means the lags 1 to n of the output and of each input. Both methods compare how far apart two outputs are
with how far apart their regressors are, on standardised signals.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist

from identification.data.columns import standardise
from identification.data.records import Lags, Pairs, Signals, complete, is_several, join
from kernelcore.errors import DataError, UsageError

_MOST_PAIRS = 2000
_LARGEST_SHARE = 0.02
_STILL_FALLING = 0.8
_FALSE_ENOUGH = 0.01


class Orders(NamedTuple):
    """The order that each method chooses, and its curve over the orders 1, 2, ..."""

    lipschitz: int
    false_neighbours: int
    lipschitz_indices: np.ndarray
    false_fractions: np.ndarray


def determine_order(u: Any, y: Any, max_order: int = 8, *, threshold: float = 3.0, leave_out: int = 0) -> Orders:
    """Find the order of a record, or of several, given as for `NARX.fit`.

    The Lipschitz order is the one after which the index falls by less than a fifth. The other is the first with under
    1% of false neighbours, or with within 1% of the fewest if noise keeps them above that. A neighbour is false if
    its quotient is above `threshold`. Samples no more than `leave_out` rows apart are never compared. Of a long
    record, 2,000 samples are used.

    Examples
    --------
    >>> u = np.random.default_rng(0).uniform(-1, 1, 500)
    >>> determine_order(u, np.roll(u, 1) + np.roll(u, 2) ** 2, max_order=4).lipschitz
    2
    """
    if max_order < 1 or leave_out < 0 or not threshold > 0:
        raise UsageError("max_order and threshold must be positive, and leave_out not negative")
    signals = join(u, y)
    if np.shape(y[0] if is_several(y) else y)[1:] not in ((), (1,)):
        raise DataError("y must be one signal; find the order of each output in turn")
    if (known := complete(signals)).any():
        signals[known] = standardise(signals[known])
    record = Signals(signals, known)
    indices, fractions = np.empty((2, max_order))
    for order in range(max_order, 0, -1):
        lags = tuple(range(1, order + 1))
        pairs = Lags(lags, (lags,) * (signals.shape[1] - 1)).pairs(record, max_order).thinned(_MOST_PAIRS)
        if len(pairs) < 2 * leave_out + 10:
            raise DataError(f"the record is too short, or has too many gaps, for orders up to {max_order}")
        indices[order - 1] = _lipschitz_index(pairs, leave_out)
        fractions[order - 1] = _false_fraction(pairs, threshold, leave_out)
    level = np.append(indices[1:] >= _STILL_FALLING * indices[:-1], True)
    enough = _FALSE_ENOUGH + (fractions.min() if fractions.min() >= _FALSE_ENOUGH else 0)
    return Orders(int(level.argmax()) + 1, int(np.argmax(fractions < enough)) + 1, indices, fractions)


def _lipschitz_index(pairs: Pairs, leave_out: int) -> float:
    distances = pdist(pairs.x)
    compared = (distances > 0) & (pdist(pairs.rows[:, None], "cityblock") > leave_out)
    quotients = pdist(pairs.y[:, None], "cityblock")[compared] / distances[compared]
    if not quotients.any():
        return 0.0
    count = min(max(1, round(_LARGEST_SHARE * len(pairs))), int(np.count_nonzero(quotients)))
    return float(np.sqrt(pairs.x.shape[1]) * np.exp(np.log(np.partition(quotients, -count)[-count:]).mean()))


def _false_fraction(pairs: Pairs, threshold: float, leave_out: int) -> float:
    distances, nearest = KDTree(pairs.x).query(pairs.x, 2 * leave_out + 2)
    first = np.argmax(np.abs(pairs.rows[nearest] - pairs.rows[:, None]) > leave_out, axis=1)
    place = np.arange(len(pairs)), first
    return float(np.mean(np.abs(pairs.y - pairs.y[nearest[place]]) > threshold * distances[place]))
