"""Pool close points when very few are to be kept, so that the fits see the same number of points per kept one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thinning.points.points import Points, pad
from thinning.tessellation.cells import best_members, tessellate


class Pools(NamedTuple):
    """Groups of close points, each of which the fits see as one."""

    points: Points  # their mean positions and values. A pool of the mean size has the mean weight of its points.
    mean_size: float
    sites: np.ndarray  # the real point that would be kept for each: near its middle, and of high appeal
    pool_of: np.ndarray  # for each real point


def pool(points: Points, size: float, appeal: np.ndarray | None) -> Pools:
    cells = tessellate(points, size)
    sizes = np.diff(cells.starts)
    totals = sizes if points.weights is None else np.bincount(cells.cell_of, points.weights)

    def means(lines: np.ndarray) -> np.ndarray:
        weighted = lines if points.weights is None else (line * points.weights for line in lines)
        return np.array([np.bincount(cells.cell_of, line) for line in weighted]) / totals

    centres = means(points.xyz.T)
    sites = best_members(cells, points.places, centres, appeal)
    pooled = replace(
        points.only(sites),
        places=pad(np.vstack([centres, points.places[3, sites]])),
        values=means(points.values.T).T.copy(),
        observed=None if points.observed is None else means(points.observed.T).T.copy(),
        weights=totals / sizes.mean(),
    )
    return Pools(pooled, float(sizes.mean()), sites, cells.cell_of)
