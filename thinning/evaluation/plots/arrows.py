"""Wind arrows on a close-up."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from thinning.evaluation.plots.maps import Region

_ACROSS = 15  # the most arrows side by side


def key_speed(winds: np.ndarray) -> float:
    """A round speed near the strongest of some winds of shape (wind, 2), to scale their arrows by."""
    speeds = np.hypot(*winds.T)
    speeds = speeds[speeds > 0]
    if not len(speeds):
        return 1.0
    return float(MaxNLocator(1, steps=[1, 2, 3, 5, 10]).tick_values(0, 0.8 * np.quantile(speeds, 0.95))[-1])


def draw_arrows(
    axes: Axes, region: Region, lat: np.ndarray, lon: np.ndarray, winds: np.ndarray, key: float, unit: str
) -> None:
    """Draw an even selection of the winds, pointing the way the air moves, and one arrow of speed `key` below."""
    rows = np.flatnonzero(np.isfinite(winds).all(axis=1) & region.holds(lat, lon))
    if not len(rows):
        return
    rows = rows[_one_per_square(np.c_[region.project(lat[rows], lon[rows])] * _ACROSS / region.width)]
    arrows = axes.quiver(
        *region.project(lat[rows], lon[rows]),
        *region.project_vectors(lat[rows], lon[rows], winds[rows]),
        pivot="middle",
        scale=0.85 * key * _ACROSS,
        scale_units="width",
        width=0.005,
        color="white",
        edgecolor="black",
        linewidth=0.35,
        zorder=3.5,
    )
    axes.quiverkey(arrows, 0.08, -0.04, key, f"{key:g} {unit[:20]}", labelpos="E", fontproperties={"size": 7})


def _one_per_square(points: np.ndarray) -> np.ndarray:
    """The row nearest the middle of each unit square that holds any."""
    squares = np.rint(points)
    order = np.argsort(np.hypot(*(points - squares).T))
    return order[np.unique(squares[order], axis=0, return_index=True)[1]]
