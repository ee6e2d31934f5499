"""What a method hands back, and the steps that the support-vector methods share to get there."""

from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from kernelcore.kernels.basic import Kernel
from kernelcore.kernels.two_scales import TwoScales
from thinning.points.points import Points, pad
from thinning.points.spacing import Shares
from thinning.result.field import Fits, add_background, evaluate
from thinning.result.misfits import Misfits, measure_misfits
from thinning.sharing import a_few_at_a_time, whole_runs
from thinning.tessellation.batches import Batch, Rounds
from thinning.tessellation.cells import Cells
from thinning.tessellation.survey import Survey


class FittedField(NamedTuple):
    """A fitted field and the cells of the points that it was fitted to."""

    kernel: Kernel
    fits: Fits
    cells: Cells


@dataclass(frozen=True)
class Selection:
    """The points that a method keeps, and all that the thinned dataset says about them."""

    points: Points  # those that were chosen from: all but the rejected
    kept: np.ndarray  # points; each lends its row's coordinates and companions to the output
    values: np.ndarray  # (kept, variable): the full values to emit; NaN in a bad channel
    misfits: Misfits
    grid_step: float
    spacing: float  # km that no two kept points are within; 0 if none is held
    gap: float  # km within which every point has a kept one
    fitted: FittedField | None = None  # without it, `restore` gives the nearest kept value
    rejected: dict[str, np.ndarray] = field(default_factory=dict)  # the rows that the screens took out, by reason
    variance_shares: np.ndarray | None = None  # (kept, variable): the squared error of a value over that of its row
    moved: dict[str, np.ndarray] = field(default_factory=dict)  # coordinates that replace those of the kept rows
    notes: list[str] = field(default_factory=list)
    attributes: dict[str, float | str] = field(default_factory=dict)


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
    shares: Shares,
    cells: Cells,
    batches: list[Batch],
    terms: list[Terms],
    kernel: Kernel,
    spacing: float = 0.0,
    kernels: list[TwoScales] | None = None,
) -> Selection:
    """Evaluate the fits at every point, and sum up their misfits for each kept one.

    There are `terms`, and for the default method's kernel `kernels`, for each of the batches.
    """
    points = survey.points
    owners, gap = shares
    fits = _join_fits(points, cells, batches, terms, kernels or [TwoScales(kernel.length)] * len(batches))
    fits = fits._replace(support=owners[fits.support].astype(np.int64))
    values = np.empty((len(kept), len(points.names)))
    kept_places = points.places.take(pad(kept), axis=1)

    def estimate(run: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        some, their_cells, full = evaluate(kernel, fits, kept_places, points.places, cells, run)
        if points.observed is not None:
            full = add_background(fits, their_cells, full, points.background_at(some))
        if points.filled is not None:
            full[points.filled.take(some, axis=0)] = np.nan
        their_owners = owners.take(some)
        if points.shared_clock is not None:  # a point that gave way to another population has no fit to miss
            full[points.population_numbers(some) != points.population_numbers(kept[their_owners])] = np.nan
        are_kept = np.flatnonzero(kept.take(their_owners) == some)
        values[their_owners[are_kept]] = full.take(are_kept, axis=0)
        return some, full

    estimates = a_few_at_a_time(estimate, whole_runs(cells.starts))
    misfits = measure_misfits(points, owners, len(kept), estimates, points.full_values)
    fitted = FittedField(kernel, fits, cells)
    return Selection(points, kept, values, misfits, survey.grid_step, spacing, gap, fitted, survey.rejected.rows)


def _join_fits(
    points: Points, cells: Cells, batches: list[Batch], terms: list[Terms], kernels: list[TwoScales]
) -> Fits:
    """The fits of all batches in the units of the values. Their supports are still points."""
    cells_in = [len(batch.own) for batch in batches]
    departs = np.array([population.has_background for population in points.populations], np.int64)
    both = list(zip(batches, terms, strict=True))
    return Fits(
        seed=np.ascontiguousarray(cells.seeds),
        length=np.concatenate([part.lengths for part in terms]),
        tail=np.repeat([each.tail for each in kernels], cells_in),
        rotation=np.repeat([each.rotation for each in kernels], cells_in),
        departs=departs[points.population_numbers(points.sheet_starts[cells.sheets])],
        bias=np.concatenate([batch.references + part.biases * batch.scales for batch, part in both]),
        range=np.concatenate([batch.ranges for batch in batches]),
        limits=np.concatenate([batch.limits for batch in batches]),
        terms=np.concatenate([part.counts for part in terms]),
        support=np.concatenate([part.points for part in terms]),
        weight=np.concatenate([part.weights * batch.scales for batch, part in both]),
    )
