"""The coordinator's side: have the batches fitted in three rounds, and settle which points are kept before the last."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from kernelcore.kernels.basic import Kernel
from thinning.methods.lssvr.budget import Budget
from thinning.methods.lssvr.choosing import Offers, improve, offer
from thinning.methods.lssvr.jobs import Job, Tuning
from thinning.methods.lssvr.last_round import LastRound
from thinning.methods.lssvr.pooling import Pools
from thinning.methods.lssvr.values import hold_near_observations, keep_on_bounds, recount_misfits, variance_shares
from thinning.observations import MODEL_GRID
from thinning.points.geometry import ROUNDING_KM
from thinning.points.neighbours import ANYWHERE, nearest
from thinning.points.points import Population
from thinning.points.spacing import nearest_kept, settle, share_out
from thinning.result.selection import Selection, select_with_fits
from thinning.tessellation.batches import Call, Rounds
from thinning.tessellation.cells import Cells, assign, with_members
from thinning.tessellation.survey import Survey

# How many times its even share of the count a cell offers. More lets a storm take more points, and costs time.
_OFFER_DEPTH = 2.0
_LEAST_SWAP = 0.1  # of the last accepted offer's gain; a swap that gains less is not worth the time
_GAP_TURNS = 3  # tries to hold the gap at the places of rejected points without exceeding the count


@dataclass(frozen=True)
class SparseFit:
    """The default method, ready to run."""

    survey: Survey
    budget: Budget
    appeal: np.ndarray | None
    pools: Pools | None
    cells: Cells  # of the pools, if there are any
    noise_deviations: dict[Population, np.ndarray]  # of each variable
    choosing_jobs: list[Job]  # for rounds one and two
    fitting_jobs: list[Job]  # for round three
    share: float  # of the fitted points that will be kept
    model_grid: float  # km; 0 if the whole field is fitted
    with_errors: xr.Dataset | None  # the observations, if the errors of the kept values are to be worked out

    def select(self, rounds: Rounds) -> Selection:
        """Choose the points, fit on them, and work out what is written for each."""
        survey, points, jobs = self.survey, self.survey.points, self.fitting_jobs
        with rounds.leaving_batches():
            kept, budget, rejected_gap = self._allot(self._rank(rounds))
            last = LastRound.run(rounds, jobs, points, self.pools, kept, with_influence=self.with_errors is not None)
        chosen = select_with_fits(
            survey,
            kept,
            share_out(points, kept),
            self._cells_of_points(),
            [job.batch for job in jobs],
            last.terms(),
            Kernel("matern32"),  # only the family; each job has its own length, tail and rotation
            budget.spacing,
            [job.tuning.kernel for job in jobs],
        )
        gap = max(chosen.gap + points.reach, rejected_gap)
        notes = self.budget.concessions(len(kept), budget.spacing, gap)
        chosen = replace(chosen, gap=gap, notes=notes, attributes=self._attributes())
        fitted = chosen.values.copy()
        last.use_ensemble(chosen.values)
        if not self.model_grid:  # what a model resolves may rightly lie far from an observation
            hold_near_observations(chosen, self.noise_deviations, survey.roughness)
        keep_on_bounds(chosen)
        recount_misfits(chosen, fitted)
        if self.with_errors is None:
            return chosen
        return replace(chosen, variance_shares=variance_shares(chosen, self.with_errors, last.influence()))

    def _rank(self, rounds: Rounds) -> np.ndarray:
        """Rounds one and two: the points that the cells would keep, and some spares, the most valuable first."""
        # Where a field is flat, as most of a field of rain is, cells need no points, and leave their share to the rest.
        are_flat = self.survey.sample.complete().flat(self.survey.points.full_values)
        varying = 1 - are_flat.sum() / (len(are_flat) + 1)
        depth = min(1.0, _OFFER_DEPTH * self.share / varying)
        offers = _best_first(rounds.run([Call(offer, (job, depth)) for job in self.choosing_jobs], 0.3))
        count = self.budget.count
        last_gain = float(offers.gains[count - 1]) if len(offers.gains) >= count else 0.0
        is_kept = np.zeros(len(self.cells.members), bool)
        is_kept[offers.points[:count]] = True
        calls = [
            Call(improve, (job, is_kept.take(job.batch.points), _LEAST_SWAP * last_gain)) for job in self.choosing_jobs
        ]
        ranked = _best_first(rounds.run(calls, 0.7)).points
        return self.pools.sites[ranked] if self.pools else ranked

    def _allot(self, ranked: np.ndarray) -> tuple[np.ndarray, Budget, float]:
        """The kept points, the budget as it had to be eased, and how far a rejected point lies from a kept one.

        The gap holds at a rejected point too. Where it would not, the nearest good point goes first in the ranks.
        """
        index, where, max_lag = self.survey.shared_index, self.survey.rejected.places, self.survey.points.max_lag
        for _ in range(_GAP_TURNS):
            kept, budget = self.budget.allot(index, max_lag, ranked, self.appeal)
            if not where.size:
                return kept, budget, 0.0
            squares = nearest_kept(index.places, kept, max_lag, where)[1]
            if not (are_bare := squares > (budget.gap - ROUNDING_KM) ** 2).any():
                return kept, budget, float(np.sqrt(squares.max()))
            guards = nearest(index, where, where[3], max_lag, ANYWHERE)[0][are_bare]
            ranked = np.r_[guards, ranked]
        if budget.widest_gap < ANYWHERE:  # a gap that the user gave wins over the count
            kept = settle(index, max_lag, np.r_[kept, guards], None, budget.spacing, np.inf)
        return kept, budget, float(np.sqrt(nearest_kept(index.places, kept, max_lag, where)[1].max()))

    def _cells_of_points(self) -> Cells:
        """The cells with the points themselves as members, where pools were fitted."""
        cells, points = self.cells, self.survey.points
        if not self.pools:
            return cells
        if len(self.pools.sites) == len(points) and not self.model_grid:
            return cells
        if self.model_grid:  # the resolved part is smooth across a cell's edge, so each point can follow its pool
            return with_members(cells, points.xyz, np.repeat(cells.cell_of, np.diff(self.pools.starts)))
        return assign(cells.seeds, cells.sheets, points.places, points.sheets)

    def _attributes(self) -> dict[str, float | str]:
        """What was learnt, of the largest population."""
        sizes: Counter[Tuning] = Counter()
        for job in self.fitting_jobs:
            sizes[job.tuning] += len(job.batch.points)
        ((tuning, _),) = sizes.most_common(1)
        return {
            "penalty": tuning.penalty,
            "kernel_length_km": tuning.kernel.length,
            "kernel_tail": tuning.kernel.tail,
            "kernel_rotation": tuning.kernel.rotation,
            "ensemble_members": max(job.anomalies.shape[2] for job in self.fitting_jobs),
            MODEL_GRID: self.model_grid,
        }


def _best_first(parts: list[Offers]) -> Offers:
    points, gains = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-gains)
    return Offers(points[order], gains[order])
