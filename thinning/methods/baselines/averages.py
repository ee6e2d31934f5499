"""Superobbing and Barnes thinning, whose points are means over boxes."""

from dataclasses import replace
from functools import partial

import numpy as np

from thinning.methods.baselines.barnes import analyse
from thinning.methods.baselines.baseline import Baseline, as_method
from thinning.points.geometry import places, to_lat_lon
from thinning.points.points import numbers
from thinning.result.selection import Selection


def _average(granule: Baseline, *, analysed: bool) -> Selection:
    """The point nearest each box's mean position lends its row; what can be averaged is replaced."""
    width, members = granule.fill_boxes()
    points = granule.points
    middles = members.mean(points.places[:3, : len(points)])
    nearest = members.least(members.squares_to(points.places, middles))
    kept, members = members.in_order_of(nearest)
    lat, lon = to_lat_lon(middles[:, np.argsort(nearest)].T)
    clock = points.places[3, kept] + np.rint(members.mean_excess(granule.clock, kept))
    centres = places(lat, lon, clock, np.arange(len(kept)))

    moved = {"lat": lat, "lon": lon}
    if granule.has_column("time"):
        lag = (clock - points.places[3, kept]).astype("timedelta64[ms]")
        moved["time"] = granule.observations.variables["time"].values[points.rows[kept]] + lag
    if granule.has_column("pressure"):
        pressure = numbers(granule.observations, "pressure")[points.rows]
        moved["pressure"] = pressure[kept] + members.mean_excess(pressure, kept)
    # A departure is taken from the background averaged in the same way, unless the values are departures already.
    suffixes = ("_truth",) if granule.settings.background else ("_truth", "_background")
    companions = [name + end for name in points.names for end in suffixes if granule.has_column(name + end)]
    lines = [*points.values.T, *(numbers(granule.observations, name)[points.rows] for name in companions)]
    means = members.mean(lines)
    if analysed:
        means = analyse(granule.index, points.max_lag, centres, width, lines, means)
    moved |= dict(zip(companions, means[len(points.names) :], strict=True))
    gap = np.sqrt(members.squares_to(points.places, centres).max())
    return replace(granule.selection(kept, means[: len(points.names)].T, members.box, gap, width), moved=moved)


superob = as_method(partial(_average, analysed=False))
barnes = as_method(partial(_average, analysed=True))
