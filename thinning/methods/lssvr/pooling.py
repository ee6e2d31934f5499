"""Pool close points when very few are to be kept, so that the fits see the same number of points per kept one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from thinning.points.points import Points, Repeats, pad
from thinning.tessellation.cells import central_members, tessellate


class Pools(NamedTuple):
    points: Points  # the pools' mean positions and values
    masses: np.ndarray  # their sizes, relative to the mean
    sites: np.ndarray  # the real point nearest each mean position
    pool_of: np.ndarray  # for each real point


def pool(points: Points, size: float) -> Pools:
    cells = tessellate(points, size)
    sizes = np.diff(cells.starts)

    def means(lines: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(cells.cell_of, line) for line in lines]) / sizes

    centres = means(points.xyz.T)
    squares = sum((line - centre[cells.cell_of]) ** 2 for line, centre in zip(points.xyz.T, centres, strict=True))
    sites = central_members(cells, np.asarray(squares))
    pooled = replace(
        points,
        places=pad(np.vstack([centres, points.places[3, sites]])),
        values=means(points.values.T).T.copy(),
        rows=points.rows[sites],
        repeats=Repeats(sites[:0], sites[:0]),
        sheet_starts=np.searchsorted(cells.sheets, np.arange(len(points.sheet_starts))),
        priority=None if points.priority is None else points.priority[sites],
    )
    return Pools(pooled, sizes / sizes.mean(), sites, cells.cell_of)
