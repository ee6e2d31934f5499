"""Superobbing and Barnes thinning, whose points are means over boxes."""

from dataclasses import replace
from functools import partial

import numpy as np

from thinning.companions import COMPANIONS
from thinning.methods.baselines.barnes import analyse
from thinning.methods.baselines.baseline import Baseline, as_method
from thinning.methods.baselines.members import Members
from thinning.observations import has_column, level_names
from thinning.points.geometry import places, to_lat_lon
from thinning.points.points import numbers
from thinning.result.selection import Selection


def _average(granule: Baseline, *, analysed: bool) -> Selection:
    """The point nearest each box's mean position lends its row; what can be averaged is replaced."""
    width, members = granule.fill_boxes()
    points = granule.points
    middles = members.middles(points.places)
    nearest = members.least(members.squares_to(points.places, middles))
    order = members.put_in_order(nearest)
    kept = nearest.take(order)
    lat, lon = to_lat_lon(middles.take(order, axis=1).T)
    own_clock = granule.clock.take(kept)
    clock = own_clock + np.rint(members.mean_excess(granule.clock, kept))
    centres = places(lat, lon, clock, np.arange(len(kept)))

    moved = {"lat": lat, "lon": lon}
    if has_column(granule.observations, "time"):
        lag = (clock - own_clock).astype("timedelta64[ms]")
        moved["time"] = granule.observations.variables["time"].values.take(points.rows.take(kept)) + lag
    for name in ("pressure", *level_names(granule.observations)):
        if has_column(granule.observations, name):
            level = numbers(granule.observations, name)[points.rows]
            moved[name] = level[kept] + members.mean_excess(level, kept)

    def average(table: np.ndarray) -> np.ndarray:
        means = members.mean(table)
        return analyse(granule.index, points.max_lag, centres, width, table, means) if analysed else means

    # A companion is averaged over the same rows as its variable, so that a departure taken from the file is the mean.
    if companions := _companions(granule):
        means = average(np.stack(list(companions.values()), axis=1)).T
        moved |= dict(zip(companions, np.where(np.isfinite(means), means, np.nan), strict=True))
    values = average(points.values)
    full = values if points.observed is None else average(points.observed)
    gap = members.farthest_from(points.places, centres)
    chosen = granule.selection(kept, values, members.box, gap, width, full)
    shares = None if granule.settings.error_share == 1 else _variance_shares(granule, members, chosen)
    return replace(chosen, moved=moved, variance_shares=shares)


def _companions(granule: Baseline) -> dict[str, np.ndarray]:
    """Each background and truth at the points: NaN where the variable is missing, infinite where it alone is."""
    lines = {}
    for name, values in zip(granule.points.names, granule.points.values.T, strict=True):
        for companion in (each.of(name) for each in COMPANIONS if each.is_averaged):
            if has_column(granule.observations, companion):
                line = numbers(granule.observations, companion)[granule.points.rows]
                line[np.isnan(line)] = np.inf
                line[np.isnan(values)] = np.nan
                lines[companion] = line
    return lines


def _variance_shares(granule: Baseline, members: Members, chosen: Selection) -> np.ndarray:
    """The variance of each box's mean over that of the row which lends its error, if errors were independent."""
    shares = 1 / chosen.misfits.counts
    if (weights := granule.points.weights) is not None:
        shares *= weights[chosen.kept] * members.mean(1 / weights[:, None])[:, 0]
    return np.repeat(shares[:, None], len(granule.points.names), axis=1)


superob = as_method(partial(_average, analysed=False))
barnes = as_method(partial(_average, analysed=True))
