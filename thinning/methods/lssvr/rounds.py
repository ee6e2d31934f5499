"""The coordinator's side: send the batches round three times, and settle the budget before the last."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from kernelcore.kernels.basic import Kernel
from thinning.methods.lssvr.budget import Budget
from thinning.methods.lssvr.choosing import Offers, improve, offer
from thinning.methods.lssvr.jobs import Job
from thinning.methods.lssvr.pooling import Pools
from thinning.methods.lssvr.refitting import Refit, refit, refit_winds
from thinning.methods.lssvr.values import Influence, hold_near_observations, keep_on_bounds, variance_shares
from thinning.points.geometry import ROUNDING_KM
from thinning.points.neighbours import ANYWHERE, nearest
from thinning.points.points import Population
from thinning.points.spacing import nearest_kept, settle, share_out
from thinning.result.selection import Selection, Terms, select_with_fits
from thinning.tessellation.batches import Batch, Call, Rounds
from thinning.tessellation.cells import Cells, assign
from thinning.tessellation.survey import Survey

# How many times its even share of the count a cell offers. More lets a storm take more points, and costs time.
_OFFER_DEPTH = 2.0
_LEAST_SWAP = 0.1  # the gain, in prices, for which round two swaps a point; smaller gains are not worth the time
_SPIKE_TURNS = 3  # tries to hold the gap at the spikes' places without exceeding the count


class _Supports(NamedTuple):
    """The kept points in the patches of a batch."""

    entries: np.ndarray
    counts: np.ndarray  # (cell,)
    which: np.ndarray  # of the kept points each is


@dataclass(frozen=True)
class SparseFit:
    """The default method, ready to run. The price of a point is the gain of the last that the budget affords."""

    survey: Survey
    budget: Budget
    appeal: np.ndarray | None
    pools: Pools | None
    cells: Cells  # of the pools, if there are any
    noises: dict[Population, np.ndarray]  # the standard deviation of each variable
    choosing_jobs: list[Job]  # for rounds one and two
    fitting_jobs: list[Job]  # for round three
    share: float  # of the fitted points that will be kept
    with_errors: xr.Dataset | None  # the observations, if the errors of the kept values are to be worked out

    def select(self, rounds: Rounds) -> Selection:
        survey, points = self.survey, self.survey.points
        kept, budget, spike_gap = self._allot(self._rank(rounds))
        terms, influence = self._refit(rounds, kept)
        shares = share_out(points, kept)
        cells = assign(self.cells.seeds, self.cells.sheets, points.places, points.sheets) if self.pools else self.cells
        batches = [job.batch for job in self.fitting_jobs]
        kernels = [job.tuning.kernel for job in self.fitting_jobs]
        chosen = select_with_fits(
            survey, kept, shares, cells, batches, terms, Kernel("matern32"), budget.spacing, kernels
        )
        gap = max(chosen.gap, spike_gap)
        largest = max(self.fitting_jobs, key=lambda job: len(job.batch.points)).tuning
        chosen = replace(
            chosen,
            gap=gap,
            notes=self.budget.concessions(len(kept), budget.spacing, gap),
            attributes={
                "penalty": largest.penalty,
                "kernel_length_km": largest.kernel.length,
                "kernel_tail": largest.kernel.tail,
                "kernel_rotation": largest.kernel.rotation,
            },
        )
        hold_near_observations(chosen, self.noises, survey.roughness)
        keep_on_bounds(chosen)
        if influence is None or self.with_errors is None:
            return chosen
        return replace(chosen, variance_shares=variance_shares(chosen, self.with_errors, influence))

    def _rank(self, rounds: Rounds) -> np.ndarray:
        """Rounds one and two: the points that the cells would keep, and some spares, the most valuable first."""
        depth = min(1.0, _OFFER_DEPTH * self.share)
        offers = _best_first(rounds.run([Call(offer, (job, depth)) for job in self.choosing_jobs], 0.3))
        count = self.budget.count
        price = float(offers.gains[count - 1]) if len(offers.gains) >= count else 0.0
        is_kept = np.zeros(len(self.cells.members), bool)
        is_kept[offers.points[:count]] = True
        calls = [
            Call(improve, (job, is_kept.take(job.batch.points), _LEAST_SWAP * price)) for job in self.choosing_jobs
        ]
        ranked = _best_first(rounds.run(calls, 0.7)).points
        return self.pools.sites[ranked] if self.pools else ranked

    def _allot(self, ranked: np.ndarray) -> tuple[np.ndarray, Budget, float]:
        """The kept points, the budget as it had to be eased, and how far the farthest spike lies from a kept point.

        The gap holds at a spike's position too. Where it would not, the nearest good point goes first in the ranks.
        """
        index, where, max_lag = self.survey.shared_index, self.survey.spike_places, self.survey.points.max_lag
        for _ in range(_SPIKE_TURNS):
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

    def _refit(self, rounds: Rounds, kept: np.ndarray) -> tuple[list[Terms], Influence | None]:
        """Round three: the fits of each batch and, if asked for, how noise reaches them."""
        kept_at = np.full(len(self.cells.members), -1, np.int32)  # which of `kept` each fitted point stands for
        kept_at[self._fitted_points(kept)] = np.arange(len(kept))
        supports = [_find_supports(job.batch, kept_at) for job in self.fitting_jobs]
        pairs = list(zip(self.fitting_jobs, supports, strict=True))
        fits = rounds.run([self._refit_call(job, found, kept) for job, found in pairs], 1.0)
        terms = []
        for (job, found), fit in zip(pairs, fits, strict=True):
            lengths = np.full(len(found.counts), job.tuning.kernel.length)
            terms.append(Terms(found.counts, kept[found.which], fit.weights, fit.biases, lengths))
        return terms, None if self.with_errors is None else self._influence(kept, supports, fits)

    def _fitted_points(self, kept: np.ndarray) -> np.ndarray:
        return self.pools.of(kept) if self.pools else kept

    def _refit_call(self, job: Job, supports: _Supports, kept: np.ndarray) -> Call:
        if self.pools:  # a kept point does not lie just where its pool does
            seeds = np.repeat(job.batch.seeds, supports.counts, axis=0)
            offsets = (self.survey.points.xyz[kept[supports.which]] - seeds).astype(np.float32, order="C")
        else:
            offsets = job.batch.offsets.take(supports.entries, axis=0)
        if job.tuning.kept_weight != 1:
            weights = job.weights.copy() if len(job.weights) else np.ones(len(job.batch.points), np.float32)
            weights[supports.entries] *= job.tuning.kept_weight
            job = job._replace(weights=weights)
        function = refit_winds if job.tuning.kernel.rotation else refit
        return Call(function, (job, supports.counts, offsets, self.with_errors is not None))

    def _influence(self, kept: np.ndarray, supports: list[_Supports], fits: list[Refit]) -> Influence:
        """From the leverage of each kept point in the fit of its own cell."""
        weights, pool_size = self.survey.points.weights, self.pools.mean_size if self.pools else 1
        homes = self.cells.cell_of[self._fitted_points(kept)]
        leverages, kept_weights = np.ones(len(kept)), np.ones(len(kept))
        for job, found, fit in zip(self.fitting_jobs, supports, fits, strict=True):
            at_home = homes[found.which] == job.batch.first_cell + np.repeat(np.arange(len(found.counts)), found.counts)
            leverages[found.which[at_home]] = fit.leverages[at_home] / pool_size
            kept_weights[found.which[at_home]] = job.tuning.kept_weight
        leverages *= 1 if weights is None else weights[kept]
        # A leverage is a variance only if weights are inverse variances. A larger one lets in more noise.
        extra = leverages**2 * kept_weights * (kept_weights - 1) * pool_size
        return Influence(np.minimum(leverages + extra, 1), leverages * kept_weights)


def _find_supports(batch: Batch, kept_at: np.ndarray) -> _Supports:
    which = kept_at.take(batch.points)
    entries = (which >= 0).nonzero()[0]
    starts = entries.searchsorted(batch.starts)
    return _Supports(entries, starts[1:] - starts[:-1], which[entries])


def _best_first(parts: list[Offers]) -> Offers:
    points, gains = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(-gains)
    return Offers(points[order], gains[order])
