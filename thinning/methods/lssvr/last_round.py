"""The coordinator's side of round three: find the kept points in each patch, have it fitted, and gather the results."""

from typing import NamedTuple, Self

import numpy as np

from thinning.methods.lssvr.jobs import Job
from thinning.methods.lssvr.pooling import Pools
from thinning.methods.lssvr.refitting import Refit, Supports, refit_batch
from thinning.methods.lssvr.values import Influence
from thinning.points.points import Points
from thinning.result.selection import Terms
from thinning.sharing import for_each
from thinning.tessellation.batches import Batch, Call, Rounds


class _BatchResult(NamedTuple):
    """One batch after the round. A term is a kept point in one patch; a point near an edge is in several."""

    job: Job
    supports: Supports
    which: np.ndarray  # (term,): of the kept points it is
    fit: Refit
    with_ensemble: np.ndarray | None  # (term, variable): the scaled values that the ensemble's kernel gives

    @property
    def cells(self) -> np.ndarray:
        """The cell of each term, counted within the batch."""
        return np.repeat(np.arange(len(self.supports.counts)), self.supports.counts)

    @property
    def are_at_home(self) -> np.ndarray:
        """Which terms are their cell's own points, and not its halo's."""
        batch = self.job.batch
        return self.supports.entries < (batch.starts[:-1] + batch.own)[self.cells]


class LastRound(NamedTuple):
    """The final fits of a granule."""

    points: Points
    pools: Pools | None
    kept: np.ndarray
    batches: list[_BatchResult]

    @classmethod
    def run(
        cls,
        rounds: Rounds,
        jobs: list[Job],
        points: Points,
        pools: Pools | None,
        kept: np.ndarray,
        with_influence: bool,
    ) -> Self:
        """Fit each patch on the kept points in it."""
        kept_at = np.full(len(pools.points if pools else points), -1, np.int32)  # which of `kept` each stands for
        kept_at[pools.of(kept) if pools else kept] = np.arange(len(kept))
        found = for_each(lambda job: (job, *_find_supports(job.batch, points, kept, kept_at)), jobs)
        calls = [Call(_refit_favouring_kept, (job, supports, with_influence)) for job, supports, _ in found]
        results = rounds.run(calls, 1.0)
        return cls(
            points, pools, kept, [_BatchResult(*each, *result) for each, result in zip(found, results, strict=True)]
        )

    def terms(self) -> list[Terms]:
        """The fits of each batch."""
        return [
            Terms(
                supports.counts,
                self.kept[which],
                fit.coefficients,
                fit.biases,
                np.full(len(fit.biases), job.tuning.kernel.length),
            )
            for job, supports, which, fit, _ in self.batches
        ]

    def use_ensemble(self, values: np.ndarray) -> None:
        """Put the ensemble's values in place of the kept points' `values`, held within the same ranges as those."""
        for each in self.batches:
            if each.with_ensemble is not None:
                batch, home = each.job.batch, each.are_at_home
                cells, which = each.cells[home], each.which[home]
                departures = batch.references[cells] + batch.scales * each.with_ensemble[home]
                departures = np.clip(departures, *batch.ranges[cells].swapaxes(0, 1))
                full = departures + self.points.background_at(self.kept[which])
                full = np.clip(full, *batch.limits[cells].swapaxes(0, 1))
                values[which] = np.where(np.isnan(values[which]), np.nan, full)  # a bad channel stays missing

    def influence(self) -> Influence:
        """How noise reaches each kept point, from its leverage in the fit of its own cell."""
        pool_size = self.pools.observations if self.pools else 1
        leverages, kept_weights = np.ones(len(self.kept)), np.ones(len(self.kept))
        for each in self.batches:
            home = each.are_at_home
            leverages[each.which[home]] = each.fit.leverages[home] / pool_size
            kept_weights[each.which[home]] = each.job.tuning.kept_weight
        leverages *= 1 if self.points.weights is None else self.points.weights[self.kept]
        # With weights that are inverse variances, a leverage h is the fit's variance. If the point itself is weighted k
        # times as much, its noise enters with (k h)^2 where h counted k h^2 of it, which adds k (k - 1) h^2.
        extra = leverages**2 * kept_weights * (kept_weights - 1) * pool_size
        return Influence(np.minimum(leverages + extra, 1), leverages * kept_weights)


def _find_supports(batch: Batch, points: Points, kept: np.ndarray, kept_at: np.ndarray) -> tuple[Supports, np.ndarray]:
    """The kept points in a batch's patches, and which of `kept` each is."""
    which = kept_at.take(batch.points)
    entries = np.flatnonzero(which >= 0)
    counts, which = np.diff(entries.searchsorted(batch.starts)), which[entries]
    # These are not the entries' offsets, because a kept point does not lie just where its pool does.
    offsets = (points.xyz[kept[which]] - np.repeat(batch.seeds, counts, axis=0)).astype(np.float32, order="C")
    return Supports(counts, entries, offsets), which


def _refit_favouring_kept(job: Job, supports: Supports, with_leverages: bool) -> tuple[Refit, np.ndarray | None]:
    """Raise the kept points' weights, and refit. This runs on the worker, so that the job need not travel again."""
    if job.tuning.kept_weight != 1:
        weights = job.weights.copy() if len(job.weights) else np.ones(len(job.batch.points), np.float32)
        weights[supports.entries] *= job.tuning.kept_weight
        job = job._replace(weights=weights)
    return refit_batch(job, supports, with_leverages)
