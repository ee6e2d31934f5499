"""Neighbours among observations and kept points, by SciPy's search and not by the one under comparison."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree

from thinning.points import clock as clocks
from thinning.points.geometry import to_xyz
from thinning.settings import Settings

_GROUPS_APART_KM = 1e6
_STEPS_PER_WINDOW = 20  # small beside a satellite's own progress, and large beside the distance to a neighbour


@dataclass(frozen=True)
class Sites:
    """Rows of x, y, z, time and group, all in km, so that near sites are of the same pass, layer and category."""

    points: np.ndarray
    window: float  # km on the time axis within which sites may meet

    @classmethod
    def of(cls, datasets: list[xr.Dataset], settings: Settings, grid_step: float) -> list[Self]:
        """The sites of each dataset, on common axes."""
        sizes, window = [dataset["lat"].size for dataset in datasets], _STEPS_PER_WINDOW * grid_step
        grouping = [clocks.group_columns(dataset, settings) for dataset in datasets]
        joined = [np.concatenate([columns[name] for columns in grouping]) for name in grouping[0]]
        times = np.concatenate([clocks.milliseconds(dataset) for dataset in datasets])
        points = np.c_[
            np.concatenate([to_xyz(dataset["lat"].values, dataset["lon"].values) for dataset in datasets]),
            (times - times.min()) / clocks.window_ms(settings) * window,
            clocks.number_groups(joined, len(times)) * _GROUPS_APART_KM,
        ]
        return [cls(part, window) for part in np.split(points, np.cumsum(sizes)[:-1])]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.points[rows], self.window)

    @property
    def xyz(self) -> np.ndarray:
        return self.points[:, :3]

    @property
    def groups(self) -> np.ndarray:
        return self.points[:, 4]

    def meets(self, others: np.ndarray) -> np.ndarray:
        """Whether each site may meet the points of shape (site or 1, any, 5)."""
        return (np.abs(others[..., 3:] - self.points[:, None, 3:]) <= [self.window * (1 + 1e-9), 0]).all(axis=-1)

    def nearest(self, others: "Sites", count: int) -> tuple[np.ndarray, np.ndarray]:
        """Rows of `others` near each site and their km on the ground, as (site, count); inf if they may not meet."""
        count = min(count, len(others))
        near = cKDTree(others.points, balanced_tree=False).query(self.points, count)[1].reshape(len(self), count)
        found = others.points[near]
        return near, np.where(self.meets(found), np.linalg.norm(found[..., :3] - self.xyz[:, None], axis=-1), np.inf)


def least_spacing(kept: Sites) -> float:
    distances = np.sort(kept.nearest(kept, 4)[1], axis=1)[:, 1:]
    return float(distances.min()) if np.isfinite(distances).any() else np.nan


def largest_gap(observed: Sites, kept: Sites) -> float:
    return float(observed.nearest(kept, 2)[1].min(axis=1).max())
