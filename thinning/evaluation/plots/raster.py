"""Turn scattered values into the pixels of a close-up."""

import numpy as np
from scipy.spatial import cKDTree

from thinning.evaluation.plots.maps import Region

PIXELS = 420  # along each side


class Raster:
    """The pixels of a region, and the `count` nearest of some points to each."""

    def __init__(self, region: Region, lat: np.ndarray, lon: np.ndarray, count: int = 1) -> None:
        self.axis = np.linspace(-region.width / 2, region.width / 2, PIXELS)
        points = np.nan_to_num(np.c_[region.project(lat, lon)], posinf=1e6)
        pixels = np.stack(np.meshgrid(self.axis, self.axis), axis=-1)
        self.distances, self.near = cKDTree(points).query(pixels, list(range(1, count + 1)))

    def beyond(self, reach: float) -> np.ndarray:
        """Which pixels are more than `reach` km from every point."""
        return self.distances[..., 0] > reach

    def nearest(self, values: np.ndarray, reach: float) -> np.ma.MaskedArray:
        """Give each pixel the value of the nearest point within `reach` km."""
        return np.ma.masked_invalid(np.where(self.beyond(reach), np.nan, np.r_[values, 0][self.near[..., 0]]))

    def smooth(self, values: np.ndarray, step: float) -> np.ma.MaskedArray:
        """Blend the values over about half a step, so that contours do not follow the edges of the footprints."""
        weights = np.exp(-2 * (self.distances / step) ** 2) + 1e-300 * np.isfinite(self.distances)
        with np.errstate(invalid="ignore"):
            blend = (weights * np.r_[values, 0][self.near]).sum(axis=-1) / weights.sum(axis=-1)
        return np.ma.masked_invalid(np.where(self.beyond(step), np.nan, blend))

    def edges(self) -> np.ndarray:
        """1 where the nearest point changes, which outlines the points' Voronoi cells, and 0 elsewhere."""
        cells = self.near[..., 0]
        edges = np.zeros(cells.shape)
        edges[1:, 1:] = (cells[1:, 1:] != cells[:-1, 1:]) | (cells[1:, 1:] != cells[1:, :-1])
        return edges
