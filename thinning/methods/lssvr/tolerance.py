"""Keep as few points as hold every misfit within a tolerance. Each cell stands alone, in double precision."""

from dataclasses import dataclass, replace

import numpy as np

from kernelcore.jit.decorators import any_bool, any_int, compiled
from kernelcore.kernels.basic import MATERN32, Kernel
from kernelcore.solvers.sparse import grow, open_rules
from kernelcore.solvers.sweep import bias, enter, start
from thinning.methods.lssvr.budget import GAP
from thinning.points.spacing import settle, share_out
from thinning.result.selection import Selection, Terms, select_with_fits
from thinning.settings import Settings
from thinning.tessellation.batches import Batch, Call, Rounds, cut_batches
from thinning.tessellation.cells import Cells, cut_cells
from thinning.tessellation.offsets import as_sites, kernel_gram
from thinning.tessellation.survey import Survey

_LENGTH = 8.0  # of the kernel, in grid steps; longer needs fewer points on a smooth field, but rounding stops it sooner
_CELL_SIZE = 128  # points; larger cells waste fewer kept points on their edges, and cost time steeply
_SHORTEST_KM = 1e-12  # at this length distinct points do not see each other, and each is fitted exactly


@dataclass(frozen=True)
class ToleranceFit:
    """A thinning to a tolerance, ready to run."""

    survey: Survey
    tolerance: float
    max_gap: float | None
    cells: Cells
    batches: list[Batch]

    def select(self, rounds: Rounds) -> Selection:
        points, scale, scales = self.survey.points, self.survey.scale, self.survey.value_scales
        kernel, limits = Kernel("matern32", _LENGTH * scale.step), self.tolerance / scales
        terms = rounds.run([Call(fit_within, (batch, float(kernel.length), limits)) for batch in self.batches], 1.0)
        needed = np.sort(np.concatenate([part.points for part in terms]))
        gap = self.max_gap or GAP * scale.spacing(max(len(needed), len(self.cells.seeds)) / len(points))
        kept = settle(self.survey.shared_index, points.max_lag, needed, None, 0.0, gap)
        chosen = select_with_fits(self.survey, kept, share_out(points, kept), self.cells, self.batches, terms, kernel)
        worst = float(chosen.misfits.worst.max())
        if worst > self.tolerance:
            return replace(chosen, notes=[f"the tolerance is below rounding error; misfits reach {worst:.2g}"])
        return chosen


def prepare(survey: Survey, settings: Settings) -> ToleranceFit:
    """Cut cells and batches for fits that hold a tolerance."""
    cells = cut_cells(survey.points, settings, _CELL_SIZE)
    batches = cut_batches(survey.points, survey.own_index, cells, survey.value_scales, precision=np.float64)
    return ToleranceFit(survey, settings.tolerance or 0.0, settings.max_gap, cells, batches)


@compiled
def fit_within(batch: Batch, longest: float, limits: np.ndarray) -> Terms:
    """Add points until the cell fits. If rounding stops that first, try again with a kernel shorter than `longest`."""
    cells, variables, done = len(batch.own), len(limits), 0
    points, weights = np.empty(len(batch.points), np.int64), np.empty((len(batch.points), variables))
    counts, biases, lengths = np.empty(cells, np.int64), np.empty((cells, variables)), np.empty(cells)
    for cell in range(cells):
        first, own, length = batch.starts[cell], batch.own[cell], longest
        offsets = batch.offsets[first : first + own]
        values, everyone, misfits = batch.values[first : first + own], np.arange(own), np.empty(own)
        while True:
            gram = kernel_gram((MATERN32, length, 3, 1.0), offsets, as_sites(offsets, everyone))
            tableau = start(gram, everyone, values, np.ones(own), 0.0, own + 1, any_bool(True))
            rules = open_rules(tableau, np.inf)
            while True:
                worst, culprit, size = 0.0, 0, tableau.size[0]
                for q in range(variables):
                    biases[cell, q], rounding = bias(tableau, q), 0.0
                    for i in range(own):
                        misfits[i] = biases[cell, q] - values[i, q]
                    for slot in range(size):
                        support = tableau.active[slot]
                        weights[done + slot, q] = weight = tableau.swept[q, support]
                        rounding += 4e-15 * abs(weight)  # what evaluating in another order could change
                        for i in range(own):
                            misfits[i] += weight * gram[support, i]
                    for i in range(own):
                        if (abs(misfits[i]) + rounding) / limits[q] > worst:
                            worst, culprit = (abs(misfits[i]) + rounding) / limits[q], i
                fits = worst < 1 - 1e-6
                if fits or size == own - 1:
                    break
                if worst < 1.5 and tableau.diagonal[culprit] > tableau.negligible[culprit]:
                    # Close to the goal, mending the worst misfit beats lowering the sum of squares.
                    tableau.active[size] = culprit
                    enter(tableau, size, any_int(1))
                elif grow(tableau, rules) < 0:
                    break
            if fits or length <= _SHORTEST_KM:
                break
            length = length / 8 if length > longest / 100 else _SHORTEST_KM
        counts[cell], lengths[cell] = size, length
        for slot in range(size):
            points[done + slot] = batch.points[first + tableau.active[slot]]
        done += size
    return Terms(counts, points[:done], weights[:done], biases, lengths)
