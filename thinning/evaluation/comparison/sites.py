"""Where observations and kept points lie, and which of them are neighbours.

Neighbours are found here, and not by the code that is being judged.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree

from thinning.observations import DIMENSION
from thinning.points import clock
from thinning.points.gathering import gather
from thinning.points.geometry import to_xyz
from thinning.settings import Settings

_GROUPS_APART_KM = 1e6
# On the time axis, `max_minutes_apart` is this many grid steps: little beside a satellite's own progress in that
# time, and much beside the distance to a neighbour.
_TIME_LIMIT_STEPS = 20


def point_of_row(observations: xr.Dataset, settings: Settings) -> np.ndarray:
    """Number the distinct positions as `thin` does. Coincident rows share a number, and an unusable row gets -1."""
    # A row is usable with or without a background.
    return gather(observations, settings.replacing(background=False)).of_rows(observations.sizes[DIMENSION])


def group_labels(dataset: xr.Dataset, settings: Settings) -> dict[str, np.ndarray]:
    """Each row's categories and layer numbers, by the name of their column. Rows that agree in all are a group."""
    return clock.group_columns(dataset, settings)


def milliseconds(dataset: xr.Dataset) -> np.ndarray:
    """Each row's time since 1970, as the stored model counts it."""
    return clock.milliseconds(dataset)


class Neighbours(NamedTuple):
    """The nearest of some other sites to each site. Both arrays are (site, neighbour)."""

    rows: np.ndarray
    km: np.ndarray  # on the ground; infinite if the two are of different passes, layers or categories


@dataclass(frozen=True)
class Sites:
    """Rows of x, y, z, time and group, all in km, so that near sites are of the same pass, layer and category."""

    points: np.ndarray
    time_limit: float  # `max_minutes_apart`, in km on the time axis

    @classmethod
    def of(cls, datasets: list[xr.Dataset], settings: Settings, grid_step: float) -> list[Self]:
        """The sites of each dataset, on common axes."""
        time_limit = _TIME_LIMIT_STEPS * grid_step
        labels = [group_labels(dataset, settings) for dataset in datasets]
        joined = [np.concatenate([columns[name] for columns in labels]) for name in labels[0]]
        times = np.concatenate([milliseconds(dataset) for dataset in datasets])
        points = np.c_[
            np.concatenate([to_xyz(dataset["lat"].values, dataset["lon"].values) for dataset in datasets]),
            (times - times.min()) / (60_000 * settings.max_minutes_apart) * time_limit,
            clock.number_groups(joined, len(times)) * _GROUPS_APART_KM,
        ]
        ends = np.cumsum([dataset["lat"].size for dataset in datasets])
        return [cls(part, time_limit) for part in np.split(points, ends[:-1])]

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.points[rows], self.time_limit)

    @property
    def xyz(self) -> np.ndarray:
        return self.points[:, :3]

    @property
    def groups(self) -> np.ndarray:
        return self.points[:, 4]

    def meets(self, others: np.ndarray) -> np.ndarray:
        """Whether each site is of the same pass and group as points of shape (site or 1, any, 5)."""
        is_same_pass = np.abs(others[..., 3] - self.points[:, None, 3]) <= self.time_limit * (1 + 1e-9)
        return is_same_pass & (others[..., 4] == self.groups[:, None])

    def nearest(self, others: "Sites", count: int) -> Neighbours:
        """Find the `count` nearest of `others` to each site, or all of them if they are fewer."""
        count = min(count, len(others))
        _, rows = cKDTree(others.points, balanced_tree=False).query(self.points, count)
        rows = rows.reshape(len(self), count)
        found = others.points.take(rows, axis=0)
        km = np.sqrt(sum((found[..., axis] - self.points[:, None, axis]) ** 2 for axis in range(3)))
        return Neighbours(rows, np.where(self.meets(found), km, np.inf))


def least_spacing(kept: Sites) -> float:
    """The km between the closest two kept points of one pass and group; NaN if there is no such pair."""
    to_others = np.sort(kept.nearest(kept, 4).km, axis=1)[:, 1:]
    return float(to_others.min()) if np.isfinite(to_others).any() else np.nan


def largest_gap(observed: Sites, kept: Sites) -> float:
    """The most km from any observation to the nearest kept point of its pass and group."""
    return float(observed.nearest(kept, 2).km.min(axis=1).max())
