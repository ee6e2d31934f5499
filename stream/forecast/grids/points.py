"""The grid for points that are known only by their latitudes and longitudes."""

import hashlib

import cachetools
import numpy as np

from stream import netcdf
from stream.forecast.grids.regional import regional_grid
from stream.forecast.grids.rows import RegularGrid
from stream.forecast.grids.stencil import Grid, is_placed


def digest(*arrays: np.ndarray) -> tuple:
    """A key for a cache that stands for the shapes and values of some arrays."""
    return tuple((each.shape, hashlib.sha256(np.ascontiguousarray(each).data).digest()) for each in arrays)


# Files, members and granules on one grid share it, so a worker builds its search tree once.
@cachetools.cached(cachetools.LRUCache(8), key=lambda lat, lon, x_sign=1: (digest(lat, lon), x_sign), lock=netcdf.LOCK)
def grid_of_points(lat: np.ndarray, lon: np.ndarray, x_sign: int = 1) -> Grid:
    """For positions in degrees: a line of them is a mesh, and a table is (row, column)."""
    if lat.ndim == 2 and (simple := _regular_grid(lat, lon) or regional_grid(lat, lon, x_sign)):
        return simple
    # Imported late, since SciPy's trees are slow to load.
    from stream.forecast.grids.curvilinear import CurvilinearGrid
    from stream.forecast.grids.mesh import Mesh

    return Mesh(lat, lon) if lat.ndim == 1 else CurvilinearGrid(lat.astype(float), lon.astype(float), x_sign)


def _regular_grid(lat: np.ndarray, lon: np.ndarray) -> Grid | None:
    """If the tables only repeat a line of latitudes and a line of longitudes, as those of a Mercator grid do."""
    width = lat.shape[1]
    for rows, columns, strides in ((lat, lon, (width, 1)), (lat.T, lon.T, (1, width))):
        if (rows == rows[:, :1]).all() and (columns == columns[:1]).all() and is_placed(lat, lon).all():
            return RegularGrid(rows[:, 0].astype(float), columns[0].astype(float), strides)
    return None
