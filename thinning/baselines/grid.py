"""Equal-area boxes: bands of latitude counted from the equator, each cut into as many boxes as its area holds."""

from typing import NamedTuple

import numpy as np

from thinning.geometry import EARTH_KM


class Boxes(NamedTuple):
    """The box that each of some points lies in."""

    band: np.ndarray
    column: np.ndarray
    columns: np.ndarray  # how many the band has
    height: float  # of a band, in degrees

    @property
    def number(self) -> np.ndarray:
        """One integer per box."""
        return self.band * (int(self.columns.max()) + 1) + self.column

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """Latitude and longitude of the middle of each point's box."""
        south, north = _edges(self.band, self.height)
        return (south + north) / 2, (self.column + 0.5) * 360 / self.columns


def boxes_of(lat: np.ndarray, lon: np.ndarray, width: float) -> Boxes:
    """Put points in boxes `width` km on a side. The first box of every band starts at longitude 0."""
    height = np.degrees(width / EARTH_KM)
    band = np.floor(np.clip(lat, -90 + 1e-9, 90 - 1e-9) / height).astype(np.int64)
    first, last = band.min(), band.max()
    if last - first < len(band):
        columns = _columns(np.arange(first, last + 1), height)[band - first]
    else:
        columns = _columns(band, height)
    turns = np.where(np.abs(lat) == 90, 0, lon / 360)
    column = np.minimum(((turns - np.floor(turns)) * columns).astype(np.int64), columns - 1)
    return Boxes(band, column, columns, height)


def _edges(band: np.ndarray, height: float) -> tuple[np.ndarray, np.ndarray]:
    return np.maximum(band * height, -90), np.minimum((band + 1) * height, 90)


def _columns(band: np.ndarray, height: float) -> np.ndarray:
    south, north = np.radians(_edges(band, height))
    area = 2 * np.pi * (np.sin(north) - np.sin(south))
    return np.maximum(1, np.rint(area / np.radians(height) ** 2)).astype(np.int64)
