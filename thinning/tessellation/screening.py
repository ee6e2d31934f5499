"""Which screens for bad data apply to a granule, and what they reject."""

import numpy as np
import xarray as xr

from thinning.observations import POOL_REJECTED, SCREENS
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.settings import Settings
from thinning.tessellation.background_check import USUAL_SIGMAS, check_background
from thinning.tessellation.one_sided import find_one_sided
from thinning.tessellation.scale import MOSTLY_FLAT, Sample
from thinning.tessellation.spikes import find_spikes
from thinning.tessellation.steps import Roughness


def screen(
    points: Points,
    index: Index,
    sample: Sample,
    step: float,
    roughness: Roughness,
    observations: xr.Dataset,
    settings: Settings,
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The rejected points, under the first of the `SCREENS` that rejects each; and those of large, supported departure.

    Every screen judges a point by its neighbours. So unless it is asked for, none applies where the product says that
    neighbours may truly differ, or to a field that is mostly flat, such as rain.
    """
    is_usual = settings.is_forecast_aware and observations.attrs.get("spike_screen", True) and len(sample.points) > 0
    is_usual = bool(is_usual and sample.flat(points.full_values).mean() <= MOSTLY_FLAT)
    screens_spikes = is_usual if settings.spikes is None else settings.spikes
    is_usual = is_usual and screens_spikes  # so that one flag turns all the screens off
    sigmas = USUAL_SIGMAS * is_usual if settings.background_check is None else settings.background_check
    side = settings.outlier_side(observations.attrs) if is_usual or settings.outliers else "both"

    found, large = {}, np.empty(0, np.int64)
    if points.sizes is not None:  # the pixels were judged before they were pooled
        verdicts = observations.variables[POOL_REJECTED].values[points.rows]
        found = {reason: np.flatnonzero(verdicts == number) for number, reason in enumerate(SCREENS, 1)}
    else:
        if screens_spikes:
            found["spike"] = find_spikes(points, index, sample, step, roughness)
        if side != "both":
            found["outlier"] = find_one_sided(points, index, step, side)
    if sigmas:
        found["departure"], large = check_background(points, index, step, sigmas)
    rejected: dict[str, np.ndarray] = {}
    for reason, some in found.items():
        some = some if points.sizes is None else some[points.sizes[some] == 1]  # a pool's pixels bear each other out
        rejected[reason] = np.setdiff1d(some, np.concatenate([some[:0], *rejected.values()]))
    return rejected, large
