"""The number of points that the settings ask for, whatever the method."""

import numpy as np
import pandas as pd
import xarray as xr

from thinning.points import clock as clocks
from thinning.points.boxes import BoxGrid
from thinning.points.points import Points, numbers
from thinning.settings import DEFAULT_KEEP, Settings
from thinning.tessellation.scale import Scale

# A track crosses 4 / pi boxes for each box width of its length, so fewer points than boxes give the same mean spacing.
_POINTS_PER_BOX = 0.8


def asked_count(settings: Settings, scale: Scale, points: Points, observations: xr.Dataset, rejected: int = 0) -> int:
    """How many points `keep` or `resolution` asks for. `keep` is a share of the `rejected` points too.

    For a resolution, the data's own area is not enough to go by: a few pixels in a gap between clouds have next to
    none, and still need a point. So the count also follows the boxes of that width that hold data.
    """
    total = len(points) + rejected
    if not settings.resolution:
        return max(1, round((settings.keep or DEFAULT_KEEP) * (points.mean_size * len(points) + rejected)))
    boxes = _occupied_boxes(points, observations, settings.resolution)
    return max(1, round(scale.keep(settings.resolution) * total), round(_POINTS_PER_BOX * boxes))


def _occupied_boxes(points: Points, observations: xr.Dataset, km: float) -> int:
    """How many boxes of this width hold data, counted for each pass, layer and category."""
    boxes = BoxGrid.of(km).numbers(numbers(observations, "lat"), numbers(observations, "lon"), points.rows)
    starts = points.sheet_starts
    if (clock := points.shared_clock) is not None:  # instruments that overlap share their boxes
        sheets, starts = clocks.number_sheets(clock, clocks.cut_sheets(clock, points.max_lag))
        boxes = boxes[np.argsort(sheets, kind="stable")]
    return sum(len(pd.unique(in_sheet)) for in_sheet in np.split(boxes, starts[1:-1]))


def misses_count(kept: int, asked: int) -> bool:
    """Whether the promise is broken that a count is met within 2% or one row."""
    return abs(kept - asked) > max(1, 0.02 * asked)
