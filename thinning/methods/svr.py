"""The published method: an epsilon-SVR per cell and variable, and the union of their support vectors."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.jit.decorators import compiled
from kernelcore.kernels.basic import Kernel, KernelSpec
from kernelcore.solvers.smo import minimise, workspace
from thinning.methods.search import CLOSE_ENOUGH, Search
from thinning.points.points import Points
from thinning.points.spacing import share_out
from thinning.result.selection import Selection, Terms, select_with_fits
from thinning.settings import Settings
from thinning.tessellation.batches import Batch, Call, Rounds, cut_batches
from thinning.tessellation.cells import Cells, central_member, cut_cells
from thinning.tessellation.count import asked_count, misses_count
from thinning.tessellation.offsets import as_sites, kernel_gram
from thinning.tessellation.survey import Survey, survey

_CELL_SIZE = 40
_UNIT = 6.0  # grid steps
_BOUND = 100.0  # C, in standard deviations
_TOLERANCE = 2e-4  # on the optimality conditions, in standard deviations
_FIRST_EPSILON, _EPSILONS = 0.2, (1e-6, 1e4)  # where the search starts and may go, in standard deviations
_SLOPE = -1.2  # the count falls about as this power of epsilon


class Tube(NamedTuple):
    """The settings of one epsilon-SVR, in scaled values. Epsilon is the half-width of the tube around the fit."""

    kernel: KernelSpec
    bound: float
    epsilon: float
    prune: float
    max_iterations: int


class TubeFits(NamedTuple):
    """The fits of all cells at one epsilon."""

    epsilon: float
    terms: list[Terms]
    kept: np.ndarray
    unconverged: int


@dataclass(frozen=True)
class EpsilonFit:
    """The published method, ready to run."""

    survey: Survey
    settings: Settings
    count: int  # of the points to keep, unless an epsilon is given
    cells: Cells
    batches: list[Batch]

    @property
    def kernel(self) -> Kernel:
        svr = self.settings.svr
        return Kernel(svr.kernel, svr.sigma * (svr.unit or _UNIT * self.survey.scale.step), svr.degree, svr.offset)

    def select(self, rounds: Rounds) -> Selection:
        points, count, scales = self.survey.points, self.count, self.survey.value_scales
        notes = []
        given = self.settings.svr.epsilon
        if given is None:
            with rounds.leaving_batches():
                attempt = self._search(rounds, count)
            if misses_count(len(attempt.kept), count):
                notes.append(f"no epsilon gives {count} support vectors; the nearest gives {len(attempt.kept)}")
        else:
            attempt = self._try(rounds, given / scales[0], 1.0)
        if attempt.unconverged:
            notes.append(f"{attempt.unconverged} fits stopped at svr.max_iterations, with the weights they had reached")
        shares = share_out(points, attempt.kept)
        chosen = select_with_fits(
            self.survey, attempt.kept, shares, self.cells, self.batches, attempt.terms, self.kernel
        )
        attributes: dict[str, float | str] = {"epsilon": float(attempt.epsilon * scales[0])}
        attributes["unconverged_fits"] = attempt.unconverged
        return replace(chosen, notes=notes, attributes=attributes)

    def _try(self, rounds: Rounds, epsilon: float, share: float) -> TubeFits:
        svr, unit, points = self.settings.svr, float(self.survey.value_scales[0]), self.survey.points
        bound = _BOUND if svr.C is None else svr.C / unit
        tube = Tube(self.kernel.spec, bound, float(epsilon), svr.prune / unit, svr.max_iterations)
        results = rounds.run([Call(fit_cells, (batch, tube)) for batch in self.batches], share)
        terms = [part for part, _ in results]
        kept = np.sort(np.concatenate([part.points for part in terms]))
        # A sheet that lies wholly inside the tube still needs a point to stand for it.
        bare = np.flatnonzero(np.diff(np.searchsorted(kept, points.sheet_starts)) == 0)
        if len(bare):
            cells = np.searchsorted(self.cells.sheets, np.intersect1d(bare, self.cells.sheets))
            kept = np.union1d(kept, np.array([central_member(self.cells, cell) for cell in cells], np.int64))
        return TubeFits(epsilon, terms, kept, sum(unconverged for _, unconverged in results))

    def _search(self, rounds: Rounds, count: int) -> TubeFits:
        attempt_at = functools.lru_cache(2)(lambda epsilon: self._try(rounds, epsilon, 0.3))
        # Every attempt refits all cells, so two rows are not worth another one, where that is within the promised 2%.
        slack = min(max(CLOSE_ENOUGH, 2 / count), 0.019)
        search = Search(lambda eps: len(attempt_at(eps).kept), count, _FIRST_EPSILON, _EPSILONS, slack, _SLOPE)
        return attempt_at(search.best_length())


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> EpsilonFit:
    """Cut cells and batches for the published method."""
    surveyed = survey(points, observations, settings)
    cells = cut_cells(surveyed.points, settings, _CELL_SIZE)
    batches = cut_batches(surveyed.points, surveyed.own_index, cells, surveyed.value_scales)
    count = asked_count(settings, surveyed.joint_scale, surveyed.points, observations, len(surveyed.rejected.points))
    return EpsilonFit(surveyed, settings, count, cells, batches)


@compiled
def fit_cells(batch: Batch, tube: Tube) -> tuple[Terms, int]:
    """The fits of a batch, and how many of them stopped at the iteration cap."""
    cells, variables, done, unconverged = len(batch.own), batch.values.shape[1], 0, 0
    points, weights = np.empty(len(batch.points), np.int64), np.empty((len(batch.points), variables))
    counts, biases = np.zeros(cells, np.int64), np.empty((cells, variables))
    for cell in range(cells):
        first, own = batch.starts[cell], batch.own[cell]
        offsets = batch.offsets[first : first + own]
        gram = kernel_gram(tube.kernel, offsets, as_sites(offsets, np.arange(own)))
        work, y, dual = workspace(gram), np.empty(own), np.empty((variables, own))
        for q in range(variables):
            for i in range(own):
                y[i] = batch.values[first + i, q]
            biases[cell, q], _, converged = minimise(
                gram, y, tube.bound, tube.epsilon, _TOLERANCE, tube.max_iterations, dual[q], work
            )
            unconverged += not converged
        for i in range(own):
            heaviest = 0.0
            for q in range(variables):
                weights[done, q], heaviest = dual[q, i], max(heaviest, abs(dual[q, i]))
            if heaviest > tube.prune:
                points[done], done = batch.points[first + i], done + 1
                counts[cell] += 1
    return Terms(counts, points[:done], weights[:done], biases, np.full(cells, tube.kernel[1])), unconverged
