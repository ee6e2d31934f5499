"""What a method hands back, and the steps that the support-vector methods share to get there."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from kernelcore.kernels.basic import Kernel
from thinning.points.points import Points, pad
from thinning.points.spacing import share_out
from thinning.result.misfits import Misfits, measure_misfits
from thinning.result.model import Fits, evaluate
from thinning.tessellation.batches import Batch, Rounds
from thinning.tessellation.cells import Cells
from thinning.tessellation.survey import Survey


class Field(NamedTuple):
    """A fitted field and the cells of the points that it was fitted to."""

    kernel: Kernel
    fits: Fits
    cells: Cells


@dataclass(frozen=True)
class Selection:
    """The points that a method keeps, and all that the thinned dataset says about them."""

    points: Points  # those that were chosen from: all but the spikes
    kept: np.ndarray  # points; each lends its row's coordinates and companions to the output
    values: np.ndarray  # (kept, variable): what to emit, in the terms of `Points.values`
    misfits: Misfits
    grid_step: float
    spacing: float  # km that no two kept points are within; 0 if none is held
    gap: float  # km within which every point has a kept one
    fitted: Field | None = None  # without it, `restore` gives the nearest kept value
    spike_rows: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    moved: dict[str, np.ndarray] = field(default_factory=dict)  # coordinates that replace those of the kept rows
    notes: list[str] = field(default_factory=list)
    attributes: dict[str, float] = field(default_factory=dict)


class Prepared(Protocol):
    """A method, ready to run on one granule."""

    def select(self, rounds: Rounds) -> Selection: ...


class Terms(NamedTuple):
    """The fits of one batch, in its scaled values."""

    counts: np.ndarray  # (cell,)
    points: np.ndarray  # (term,)
    weights: np.ndarray  # (term, variable)
    biases: np.ndarray  # (cell, variable)
    lengths: np.ndarray  # (cell,)


def select_with_fits(
    survey: Survey,
    kept: np.ndarray,
    cells: Cells,
    batches: list[Batch],
    terms: list[Terms],
    kernel: Kernel,
    spacing: float = 0.0,
) -> Selection:
    """Evaluate the fits at every point, and give each point to its nearest kept one."""
    points = survey.points
    scales = survey.value_scales
    owners, gap = share_out(points, kept)
    counts, supports, weights, biases, lengths = map(np.concatenate, zip(*terms, strict=True))
    references, ranges = (np.concatenate([getattr(b, part) for b in batches]) for part in ("references", "ranges"))
    weights *= scales
    seeds, supports = np.ascontiguousarray(cells.seeds), owners[supports].astype(np.int64)
    fits = Fits(seeds, lengths, references + biases * scales, ranges, counts, supports, weights)
    values = np.empty((len(kept), len(scales)))

    def estimates() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for some, part in evaluate(kernel, fits, points.places.take(pad(kept), axis=1), points.places, cells):
            rows = owners.take(some)
            own = np.flatnonzero(kept.take(rows) == some)
            values[rows[own]] = part.take(own, axis=0)
            yield some, part

    misfits = measure_misfits(points, owners, len(kept), estimates())
    fitted = Field(kernel, fits, cells)
    return Selection(points, kept, values, misfits, survey.scale.step, spacing, gap, fitted, survey.spike_rows)
