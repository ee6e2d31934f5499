"""The coordinator's side: cut the batches, send them round three times, and settle the budget before the last."""

from dataclasses import dataclass, replace

import numpy as np

from kernelcore.kernels.basic import Kernel
from thinning.methods.lssvr import tasks
from thinning.methods.lssvr.budget import Budget, draw_budget
from thinning.methods.lssvr.pooling import Pools, pool
from thinning.methods.lssvr.smoothing import choose_penalty
from thinning.points.geometry import ROUNDING_KM
from thinning.points.neighbours import ANYWHERE, build_index, nearest
from thinning.points.spacing import nearest_kept, settle
from thinning.result.selection import Selection, Terms, select_with_fits
from thinning.settings import Settings
from thinning.tessellation.batches import Batch, Rounds, batch_edges, cut_batches
from thinning.tessellation.cells import Cells, assign, cut_cells
from thinning.tessellation.scale import draw_sample
from thinning.tessellation.survey import Survey

_LENGTH = 2.0  # of the kernel, in mean spacings of the kept points
_KEPT_PER_CELL = 11.2
_SMALLEST_CELL, _LARGEST_CELL = 24, 256
_POOL_BELOW, _POOL_TO = 0.04, 0.08  # shares kept
_PRIORITY_BONUS = 0.15  # the best priority wins against a gain that is this much larger
_PRICED_CELLS = 24
_FLOOR, _LEAST_SWAP = 0.6, 0.1  # in prices of a point


@dataclass(frozen=True)
class SparseFit:
    survey: Survey
    budget: Budget
    pools: Pools | None
    cells: Cells  # of the pools, if there are any
    batches: list[Batch]
    traits: list[tasks.Traits]
    kernel: Kernel
    recipe: tasks.Recipe
    share: float  # of the fitted points that will be kept

    def select(self, rounds: Rounds) -> Selection:
        kept, budget = self.budget.allot(self.survey.tree, self.survey.points.max_lag, self._rank(rounds))
        kept, spike_gap = self._cover_spikes(kept, budget)
        points, terms = self.survey.points, self._refit(rounds, kept)
        cells = assign(self.cells.seeds, self.cells.sheets, points.places, points.sheets) if self.pools else self.cells
        chosen = select_with_fits(self.survey, kept, cells, self.batches, terms, self.kernel, budget.spacing)
        gap = max(chosen.gap, spike_gap)
        notes = self.budget.concessions(len(kept), budget.spacing, gap)
        return replace(chosen, gap=gap, notes=notes, attributes={"penalty": self.recipe.penalty})

    @property
    def _jobs(self) -> list[tuple]:
        return [(batch, traits, self.recipe) for batch, traits in zip(self.batches, self.traits, strict=True)]

    @property
    def _wanted(self) -> float:
        return self.share * len(self.cells.members)

    def _mark(self, chosen: np.ndarray) -> np.ndarray:
        marks = np.zeros(len(self.cells.members), bool)
        marks[chosen] = True
        return marks

    @staticmethod
    def _price(gains: np.ndarray, wanted: float) -> float:
        """The gain of the last point that the budget can afford."""
        return float(np.sort(gains)[-max(1, round(wanted))]) if len(gains) >= max(1, round(wanted)) else 0.0

    def _collect_offers(self, rounds: Rounds) -> tuple[np.ndarray, float]:
        """Round one: the best points and the price. A few cells give it roughly, so the rest know how deep to go."""
        depth, floor, count = min(1.0, 3.5 * self.share), 0.0, max(self.budget.count, round(self._wanted))
        stride = len(self.cells.seeds) // _PRICED_CELLS
        if stride > 2:
            stride = min(stride, 32)
            some: list[tuple] = [
                (*job, np.arange(stride // 2, len(job[0].own), stride), 0.0, depth, count) for job in self._jobs
            ]
            wanted = self.share * sum(job[0].own[job[3]].sum() for job in some)
            floor = _FLOOR * self._price(_join(rounds.run(tasks.offer, some, 0.03))[1], wanted)
        while True:
            jobs = [(*job, np.arange(len(job[0].own)), floor, depth, count) for job in self._jobs]
            offered, gains = _join(rounds.run(tasks.offer, jobs, 0.25))
            price = self._price(gains, self._wanted)
            if price >= floor:
                return offered[np.argsort(-gains)[: self.budget.count]], price
            floor = _FLOOR * price

    def _rank(self, rounds: Rounds) -> np.ndarray:
        """Rounds one and two: the points that the cells would keep, and some spares, the most valuable first."""
        favourites, price = self._collect_offers(rounds)
        # Exchange steps part most points that are too close across a cell edge; the allotment settles the rest.
        is_kept = self._mark(favourites)
        jobs = [(*job, is_kept.take(job[0].points), _LEAST_SWAP * price) for job in self._jobs]
        offered, worth = _join(rounds.run(tasks.improve, jobs, 0.7))
        ranked = offered[np.argsort(-worth)]
        return self.pools.sites[ranked] if self.pools else ranked

    def _cover_spikes(self, kept: np.ndarray, budget: Budget) -> tuple[np.ndarray, float]:
        """The gap holds at a spike's position too. Where it would not, the nearest good point is added."""
        points, index, where = self.survey.points, self.survey.tree, self.survey.spike_places
        if not where.size:
            return kept, 0.0
        squares = nearest_kept(points.places, kept, points.max_lag, where)[1]
        if (bare := squares > (budget.gap - ROUNDING_KM) ** 2).any():
            ranked = np.r_[kept, nearest(index, where, where[3], points.max_lag, ANYWHERE)[0][bare]]
            kept = settle(index, points.max_lag, ranked, None, budget.spacing, np.inf)
            squares = nearest_kept(points.places, kept, points.max_lag, where)[1]
        return kept, float(np.sqrt(squares.max()))

    def _refit(self, rounds: Rounds, kept: np.ndarray) -> list[Terms]:
        fitted = self.pools.pool_of[kept] if self.pools else kept
        is_kept, jobs, supports = self._mark(fitted), [], []
        if self.pools:
            kept_in_pool = np.empty(len(is_kept), np.int64)
            kept_in_pool[fitted] = kept
        for job, first in zip(self._jobs, batch_edges(self.cells), strict=False):
            entries = np.flatnonzero(is_kept.take(job[0].points))
            counts, points = np.diff(np.searchsorted(entries, job[0].starts)), job[0].points[entries]
            points = kept_in_pool[points] if self.pools else points
            seeds = np.repeat(self.cells.seeds[first : first + len(counts)], counts, axis=0)
            jobs.append((*job, counts, (self.survey.points.xyz[points] - seeds).astype(np.float32, order="C")))
            supports.append((counts, points))
        return [
            Terms(counts, points, weights, biases, np.full(len(counts), self.kernel.length))
            for (counts, points), (weights, biases) in zip(supports, rounds.run(tasks.refit, jobs, 1.0), strict=True)
        ]


def prepare(survey: Survey, settings: Settings) -> SparseFit:
    points, index, sample, pools = survey.points, survey.tree, survey.sample, None
    budget = draw_budget(settings, survey.scale, len(points), survey.spikes)
    share = survey.scale.keep(budget.mean_spacing)
    if share < _POOL_BELOW:
        pools = pool(points, min(_POOL_TO / share, max(1.0, len(points) / 64)))
        share, points = min(1.0, share * len(points) / len(pools.points)), pools.points
        index = build_index(points.places, len(points))
        sample = draw_sample(points, index)
    size = settings.cell_size or min(max(round(_KEPT_PER_CELL / share), _SMALLEST_CELL), _LARGEST_CELL)
    cells = cut_cells(points, settings, size)
    batches = cut_batches(points, index, cells, survey.value_scales, halo=size)
    masses = pools.masses if pools else None
    appeal = None if points.priority is None else 1 + _PRIORITY_BONUS * points.priority
    traits = [
        tasks.Traits(*(np.empty(0) if trait is None else trait[batch.points] for trait in (masses, appeal)))
        for batch in batches
    ]
    kernel = Kernel("matern32", _LENGTH * budget.mean_spacing)
    recipe = tasks.Recipe(
        kernel.spec,
        *choose_penalty(points, index, sample, survey.value_scales, kernel.spec),
        float(kernel([[0.0]], [[budget.spacing * 1.0001]])[0, 0]) if budget.spacing else np.inf,
        stride=2 if share < 0.15 else 1,
    )
    return SparseFit(survey, budget, pools, cells, batches, traits, kernel, recipe, share)


def _join(results: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    points, worth = zip(*results, strict=True)
    return np.concatenate(points), np.concatenate(worth)
