"""Whether a background explains anything of the observations.

A fitted value is the background plus a smooth correction, so it inherits all the background's detail. With the forecast
of another day, that detail is wrong. Such a background shows itself by making the field rougher when it is taken off.
"""

import numpy as np

from thinning.points.points import Points

# Departures that vary this many times as much as the observations condemn the background. An unrelated field gives up
# to 1.4 and a flat one 1; the margin spares a good forecast where a small granule happens to be calm.
_ROUGHER = 1.05
_PAIRS = 8192  # more would cost time and change the ratio by about a percent
_FEWEST_POINTS = 100  # with fewer, the ratio is chance


def why_background_is_useless(points: Points) -> str | None:
    """The reason, for the user, if taking off the background makes the observations vary more; otherwise None."""
    pairs = [_pairs(points, points.run_of(each)) for each in points.populations if each.has_background]
    if not pairs or (both := np.hstack(pairs)).shape[1] < _FEWEST_POINTS:
        return None
    departing, observed = (
        np.nansum(np.abs(values.take(both[0], axis=0) - values.take(both[1], axis=0)), axis=0)
        for values in (points.values, points.full_values)
    )
    are_judged = (observed > 0) & (departing != observed)  # equal where a variable has no background
    ratio = float(np.median(departing[are_judged] / observed[are_judged])) if are_judged.any() else 1.0
    if ratio < _ROUGHER:
        return None
    return f"it explains nothing of the observations (departures from it vary {ratio:.1f} times as much as they do)"


def _pairs(points: Points, run: slice) -> np.ndarray:
    """Pairs of points of one sheet, of shape (2, pair). Every distance is among them, from a grid step to the sheet."""
    count = min(run.stop - run.start, _PAIRS * 2 // max(len(points.names), 2))
    firsts = np.linspace(run.start, run.stop - 1, count).astype(np.int64)
    sheets = np.searchsorted(points.sheet_starts, firsts, "right") - 1
    starts, sizes = points.sheet_starts[sheets], np.diff(points.sheet_starts)[sheets]
    strides = np.ceil((sizes / 2) ** np.random.default_rng(0).random(count)).astype(np.int64)
    return np.stack([firsts, starts + (firsts - starts + strides) % sizes])[:, sizes > 1]
