"""How many rows each kept point stands for, and how far the thinned field is from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import compiled
from thinning.observations import value_names
from thinning.points.points import Points, fitted_columns
from thinning.settings import Settings


class Misfits(NamedTuple):
    owners: np.ndarray  # (point,): which of the kept stands for it
    counts: np.ndarray  # (kept,): rows
    squares: np.ndarray  # (kept, variable): summed over the rows, as if coincident rows all held their mean
    worst: np.ndarray  # (variable,)


def measure_misfits(
    points: Points, owners: np.ndarray, kept: int, estimates: Iterable[tuple[np.ndarray, np.ndarray]]
) -> Misfits:
    """`estimates` come in parts, each some points and the field there, so that they need never be held together."""
    variables = len(points.names)
    misfits = Misfits(owners, np.zeros(kept, np.int64), np.zeros((kept, variables)), np.zeros(variables))
    repeats = np.bincount(points.repeats.points, minlength=len(points) if len(points.repeats.rows) else 0)
    for some, field in estimates:
        _add(misfits, points.values, repeats, some, field)
    return misfits


def root_mean_squares(misfits: Misfits, points: Points, observations: xr.Dataset, settings: Settings) -> np.ndarray:
    """Per kept point and variable, over the rows as they were observed."""
    squares = misfits.squares.copy()
    if len(points.repeats.rows):
        merged = np.unique(points.repeats.points)
        rows, merged = np.r_[points.rows[merged], points.repeats.rows], np.r_[merged, points.repeats.points]
        for q, column in enumerate(fitted_columns(observations, points.names, settings)):
            scatter = (column[rows] - points.values[merged, q]) ** 2
            squares[:, q] += np.bincount(misfits.owners[merged], scatter, len(squares))
    squares /= np.maximum(misfits.counts, 1)[:, None]
    return np.sqrt(squares, out=squares)


def overall_misfit(*thinned: xr.Dataset) -> dict[str, float]:
    """The RMS misfit of each variable over all the observations behind some thinned datasets."""
    counts = np.concatenate([part.variables["count"].values for part in thinned])
    overall = {}
    for name in value_names(thinned[0]):
        misfits = np.concatenate([part.variables[f"{name}_misfit"].values for part in thinned])
        known = np.isfinite(misfits)
        if counts[known].sum():
            overall[name] = float(np.average(misfits[known] ** 2, weights=counts[known])) ** 0.5
    return overall


@compiled
def _add(misfits: Misfits, values: np.ndarray, repeats: np.ndarray, points: np.ndarray, field: np.ndarray) -> None:
    owners, counts, squares, worst = misfits
    for i, point in enumerate(points):
        owner, rows = owners[point], 1 + repeats[point] if len(repeats) else 1
        counts[owner] += rows
        for q in range(len(worst)):
            misfit = field[i, q] - values[point, q]
            squares[owner, q] += rows * misfit * misfit
            worst[q] = max(worst[q], abs(misfit))
