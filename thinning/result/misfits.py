"""How many rows each kept point stands for, and how far the thinned field is from them."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import compiled
from thinning.companions import MISFIT
from thinning.observations import value_names
from thinning.points.measurements import Measurements
from thinning.points.points import Points


class Misfits(NamedTuple):
    """How far the field lies from the rows that each kept point stands for."""

    owners: np.ndarray  # (point,): which of the kept stands for it
    counts: np.ndarray  # (kept,): rows
    squares: np.ndarray  # (kept, variable): summed over the rows, as if coincident rows all held their mean
    compared: np.ndarray  # (kept, variable): the rows in that sum, which leaves out what is missing on either side
    worst: np.ndarray  # (variable,)


def measure_misfits(
    points: Points,
    owners: np.ndarray,
    kept: int,
    estimates: Iterable[tuple[np.ndarray, np.ndarray]],
    values: np.ndarray,
) -> Misfits:
    """Compare estimates with the points' `values`. They come in parts, each some points and the field there."""
    shape = kept, len(points.names)
    misfits = Misfits(owners, np.zeros(kept, np.int64), np.zeros(shape), np.zeros(shape), np.zeros(shape[1]))
    sizes = points.row_counts()
    for some, field in estimates:
        _add(misfits, values, sizes, some, field)
    np.add(misfits.compared, misfits.counts[:, None], out=misfits.compared)
    return misfits


def root_mean_squares(misfits: Misfits, points: Points, measurements: Measurements) -> np.ndarray:
    """The RMS misfit of each kept point and variable, over the rows as they were observed."""
    squares = misfits.squares.copy()
    if len(points.repeats.rows):
        merged = np.unique(points.repeats.points)
        rows, merged = np.r_[points.rows[merged], points.repeats.rows], np.r_[merged, points.repeats.points]
        scatter = np.nan_to_num(measurements.fitted_at(rows) - points.values[merged]) ** 2
        np.add.at(squares, misfits.owners[merged], scatter)
    return np.sqrt(squares / np.where(misfits.compared > 0, misfits.compared, np.nan))


def overall_misfit(*thinned: xr.Dataset) -> dict[str, float]:
    """The RMS misfit of each variable over all the observations behind some thinned datasets."""
    counts = np.concatenate([part.variables["count"].values for part in thinned])
    overall = {}
    for name in value_names(thinned[0]):
        misfits = np.concatenate([part.variables[MISFIT.of(name)].values for part in thinned])
        known = np.isfinite(misfits)
        if rows := (weights := counts[known]).sum():
            overall[name] = float((misfits[known] ** 2 * weights).sum() / rows) ** 0.5
    return overall


@compiled
def _add(misfits: Misfits, values: np.ndarray, sizes: np.ndarray, points: np.ndarray, field: np.ndarray) -> None:
    """`compared` only loses the rows that are left out, which is rare; the caller adds the counts."""
    owners, counts, squares, compared, worst = misfits
    for i in range(len(points)):
        point = np.uint64(points[i])  # unsigned, which spares a test for counting from the end
        owner = np.uint64(owners[point])
        rows = sizes[point] if len(sizes) else 1
        counts[owner] += rows
        for q in range(len(worst)):
            misfit = field[i, q] - values[point, q]
            if np.isnan(misfit):
                compared[owner, q] -= rows
            else:
                squares[owner, q] += rows * misfit * misfit
                if abs(misfit) > worst[q]:
                    worst[q] = abs(misfit)
