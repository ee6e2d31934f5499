"""What a method hands back, and the steps that the support-vector methods share to get there."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kernelcore.kernels import Kernel
from thinning.batches import Batch
from thinning.cells import Cells
from thinning.model import Fits, evaluate
from thinning.points import Points, pad
from thinning.spacing import nearest_kept


class Field(NamedTuple):
    """A fitted field and the cells of the points that it was fitted to."""

    kernel: Kernel
    fits: Fits
    cells: Cells


@dataclass(frozen=True)
class Selection:
    kept: np.ndarray  # points; each lends its row's coordinates and companions to the output
    values: np.ndarray  # (kept, variable): what to emit, in the terms of `Points.values`
    owners: np.ndarray  # (point,): which of the kept stands for it
    estimates: np.ndarray  # (point, variable): the method's reconstruction
    grid_step: float
    spacing: float  # km that no two kept points are within; 0 if none is held
    gap: float  # km within which every point has a kept one
    fitted: Field | None = None  # without it, `restore` gives the nearest kept value
    moved: dict[str, np.ndarray] = field(default_factory=dict)  # coordinates that replace those of the kept rows
    notes: list[str] = field(default_factory=list)
    attributes: dict[str, float] = field(default_factory=dict)


class Terms(NamedTuple):
    """The fits of one batch, in its scaled values."""

    counts: np.ndarray  # (cell,)
    points: np.ndarray  # (term,)
    weights: np.ndarray  # (term, variable)
    biases: np.ndarray  # (cell, variable)
    lengths: np.ndarray  # (cell,)


def select_with_fits(
    points: Points,
    kept: np.ndarray,
    cells: Cells,
    batches: list[Batch],
    terms: list[Terms],
    kernel: Kernel,
    scales: np.ndarray,
    grid_step: float,
    spacing: float = 0.0,
) -> Selection:
    """Evaluate the fits at every point, and give each point to its nearest kept one."""
    whole = Terms(*map(np.concatenate, zip(*terms, strict=True)))
    references, ranges = (np.concatenate([getattr(b, part) for b in batches]) for part in ("references", "ranges"))
    row_of = np.empty(len(points), np.int64)
    row_of[kept] = np.arange(len(kept))
    biases, weights = references + whole.biases * scales, whole.weights * scales
    fits = Fits(
        np.ascontiguousarray(cells.seeds), whole.lengths, biases, ranges, whole.counts, row_of[whole.points], weights
    )
    kept_places = points.places.take(pad(kept), axis=1)
    estimates = evaluate(kernel.spec, fits, kept_places, points.places, cells.starts, cells.members)
    owners, squares = nearest_kept(points.places, kept, points.window, points.places)
    gap, fitted = float(np.sqrt(squares.max())), Field(kernel, fits, cells)
    return Selection(kept, estimates[kept], owners[: len(points)], estimates, grid_step, spacing, gap, fitted)
