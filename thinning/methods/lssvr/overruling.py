"""A fitted value goes out under its observation's position, time and quality, so it must not contradict it."""

import numpy as np

from thinning.points.points import Population
from thinning.result.selection import Selection

_FAR = 6.0  # standard deviations
_MEDIAN_TO_DEVIATION = 1.48  # of the size of a normal error


def overrule(chosen: Selection, noises: dict[Population, np.ndarray]) -> Selection:
    """Pull a value back towards its own observation wherever the fit is far from it, as it can be beside a jump.

    Far is measured by the noise of each variable, or by the usual misfit at the kept points if that is larger.
    `chosen` is changed in place.
    """
    points = chosen.points
    observed = points.full_values.take(chosen.kept, axis=0)
    misfits = np.nan_to_num(chosen.values - observed)
    errors = np.ones((len(observed), 1)) if points.weights is None else points.weights[chosen.kept, None] ** -0.5
    limits = np.empty(misfits.shape)
    for population, noise in noises.items():
        run = points.run_of(population)
        own = slice(*np.searchsorted(chosen.kept, [run.start, run.stop]))
        if own.stop > own.start:
            sizes = np.sort(np.abs(misfits[own] / errors[own]).T)
            usual = _MEDIAN_TO_DEVIATION * sizes[:, sizes.shape[1] // 2]
            limits[own] = _FAR * np.maximum(noise, usual) * errors[own]
    allowed = np.clip(misfits, -limits, limits)
    are_far = allowed != misfits
    chosen.values[are_far] = (observed + allowed)[are_far]
    repeats = points.repeats.points
    rows = 1 + np.searchsorted(repeats, chosen.kept, "right") - np.searchsorted(repeats, chosen.kept)
    np.maximum(chosen.misfits.squares - (misfits**2 - allowed**2) * rows[:, None], 0, out=chosen.misfits.squares)
    if chosen.variance_shares is not None:
        chosen.variance_shares[are_far.any(axis=1)] = 1
    return chosen
