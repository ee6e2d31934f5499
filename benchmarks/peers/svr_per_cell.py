"""What a user would write instead: 128-point Voronoi cells, and one scikit-learn SVR per cell and variable."""

import numpy as np
import xarray as xr
from scipy.spatial import cKDTree
from sklearn.svm import SVR

C, GAMMA, EPSILON, UNIT_KM, CELL_SIZE = 50.0, 0.5, 1.18, 125.0, 128
WINDS = ("eastward_wind", "northward_wind")


def support_vectors(observations: xr.Dataset, names=WINDS, epsilon: float = EPSILON, svr=SVR) -> np.ndarray:
    """The rows that are a support vector of any variable."""
    lat, lon = np.radians(observations["lat"].values), np.radians(observations["lon"].values)
    xyz = 6371.0 / UNIT_KM * np.c_[np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)]
    cells = cKDTree(xyz[::CELL_SIZE]).query(xyz)[1]
    order, kept = np.argsort(cells, kind="stable"), np.zeros(len(xyz), bool)
    columns = [observations[name].values for name in names]
    for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        for column in columns:
            kept[rows[svr(C=C, gamma=GAMMA, epsilon=epsilon).fit(xyz[rows], column[rows]).support_]] = True
    return np.flatnonzero(kept)
