"""Before the fits: the budget, which points may be kept, the cells, and each population's kernel and batches."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.methods.lssvr.budget import Budget, draw_budget
from thinning.methods.lssvr.covariance import learn_covariance
from thinning.methods.lssvr.pooling import Pools, pool
from thinning.methods.lssvr.recipe import write_recipe
from thinning.methods.lssvr.rounds import SparseFit
from thinning.methods.lssvr.smoothing import choose_smoothing
from thinning.methods.lssvr.tasks import Job, Recipe
from thinning.points.measurements import usual_errors
from thinning.points.neighbours import Index, build_index
from thinning.points.overlaps import outranked
from thinning.points.points import Points, Population
from thinning.settings import Settings
from thinning.tessellation.batches import Batch, cut_batches
from thinning.tessellation.cells import Cells, cut_cells
from thinning.tessellation.scale import draw_sample, quantile, spread_evenly
from thinning.tessellation.survey import Survey

_KEPT_PER_CELL = 11.2
_SMALLEST_CELL, _LARGEST_CELL = 24, 256
# Shares kept. Below the first, points are pooled until the second is reached, or the third if the kernel is short.
_POOL_BELOW, _POOL_TO, _POOL_AT_LEAST_TO = 0.04, 0.08, 0.02
_POOL_WIDTH = 0.35  # the most, in lengths of the kernel
_PRIORITY_BONUS = 0.15  # the best priority wins against a gain that is this much larger
_IGNORED = 1e-6  # a weight
_AMPLE_ERROR = 3.0  # a stated error of so many times the noise covers whatever noise the choice is drawn to


class _Fitted(NamedTuple):
    """What the fits see: the points, or pools of them."""

    points: Points
    tree: Index
    share: float  # of these that will be kept
    cells: Cells
    cell_size: int


class _Guidance(NamedTuple):
    """For each fitted point, how much its value counts and how welcome it is among the kept. None if all are alike."""

    weights: np.ndarray | None
    appeal: np.ndarray | None

    def job(self, batch: Batch, recipe: Recipe) -> Job:
        weights, appeal = (np.empty(0) if numbers is None else numbers.take(batch.points) for numbers in self)
        return Job(batch, recipe, weights.astype(np.float32, copy=False), appeal.astype(np.float32, copy=False))


def prepare(survey: Survey, observations: xr.Dataset, settings: Settings) -> SparseFit:
    budget = draw_budget(settings, survey.joint_scale, len(survey.points), survey.spike_count)
    appeal = _appeal(survey, budget)
    survey = survey._replace(points=_weighed_within_populations(survey.points))
    covariances = {
        population: learn_covariance(survey, population, budget.mean_spacing)
        for population in survey.points.populations
        if (run := survey.points.run_of(population)).stop > run.start
    }
    share = survey.joint_scale.keep(budget.mean_spacing)
    pools = _pools(survey, share, min(each.shape.length for each in covariances.values()), appeal)
    fitted = _cut(survey, pools, share, settings)

    fitted_appeal = appeal[pools.sites] if pools and appeal is not None else appeal
    usual = _Guidance(fitted.points.weights, fitted_appeal)
    blind = _blind_to_own_noise(fitted.points, fitted_appeal) if settings.emits_raw(observations.attrs) else None
    noises, choosing_jobs, fitting_jobs = {}, [], []
    for population, covariance in covariances.items():
        # Gains in these units give each population about the same density of kept points.
        scales = survey.value_scales * covariance.contrast
        run = fitted.points.run_of(population)
        is_whole = not pools and len(covariances) == 1
        sample = survey.sample if is_whole else draw_sample(fitted.points, fitted.tree, run=run)
        smoothing = choose_smoothing(fitted.points, fitted.tree, run, sample, scales, covariance.shape)
        noises[population] = scales * np.sqrt(smoothing.noise)
        errors = usual_errors(observations, fitted.points.rows[spread_evenly(run, 64)])
        errors /= np.sqrt(pools.mean_size) if pools else 1
        recipe = write_recipe(
            survey, budget, settings, population, covariance.shape, smoothing, errors / scales, fitted.share
        )
        batches = _batches(fitted, population, scales, recipe)
        jobs = [usual.job(batch, recipe) for batch in batches]
        fitting_jobs += jobs
        is_noise_negligible = np.isfinite(errors).any() and (errors > _AMPLE_ERROR * noises[population]).all()
        choosing_jobs += [blind.job(batch, recipe) for batch in batches] if blind and not is_noise_negligible else jobs
    with_leverages = settings.error_share < 1
    return SparseFit(
        survey, budget, appeal, pools, fitted.cells, noises, choosing_jobs, fitting_jobs, fitted.share, with_leverages
    )


def _batches(fitted: _Fitted, population: Population, scales: np.ndarray, recipe: Recipe) -> list[Batch]:
    """A fit with no bias needs its values measured from the population's median."""
    points, reference = fitted.points, None
    if not recipe.has_bias:
        reference = np.median(points.values[spread_evenly(points.run_of(population), 255)], axis=0)
    return cut_batches(
        points, fitted.tree, fitted.cells, scales, halo=fitted.cell_size, population=population, reference=reference
    )


def _pools(survey: Survey, share: float, length: float, appeal: np.ndarray | None) -> Pools | None:
    """Pools save time when few points are kept. They must stay small beside the kernel, whose place they blur."""
    resolved = (_POOL_WIDTH * length / survey.scale.step) ** survey.scale.dimensions
    size = min(max(resolved, _POOL_AT_LEAST_TO / share), _POOL_TO / share, len(survey.points) / 64)
    return pool(survey.points, size, appeal) if share < _POOL_BELOW and size >= 2 else None


def _cut(survey: Survey, pools: Pools | None, share: float, settings: Settings) -> _Fitted:
    points, index = survey.points, survey.own_index
    if pools:
        points, share = pools.points, min(1.0, share * pools.mean_size)
        index = build_index(points.places, len(points))
    size = settings.cell_size or min(max(round(_KEPT_PER_CELL / share), _SMALLEST_CELL), _LARGEST_CELL)
    return _Fitted(points, index, share, cut_cells(points, settings, size), size)


def _appeal(survey: Survey, budget: Budget) -> np.ndarray | None:
    """How welcome each point is among the kept, from 0 to 1. None if all are alike."""
    points, factors = survey.points, []
    if points.priority is not None:
        factors.append((1 + _PRIORITY_BONUS * points.priority) / (1 + _PRIORITY_BONUS))
    if (weights := _weighed_within_populations(points).weights) is not None:
        factors.append(np.minimum(weights, 1) ** 0.25)  # an analysis takes little from a point with a large error
    if points.filled is not None:
        factors.append(1 - points.filled.mean(axis=1))
    if len(points.populations) > 1:
        factors.append(~outranked(points, max(budget.spacing, survey.scale.step)))
    if not factors:
        return None
    appeal = np.prod(factors, axis=0, dtype=np.float32)
    return appeal / max(appeal.max(), np.float32(_IGNORED))


def _weighed_within_populations(points: Points) -> Points:
    """Within a fit only the ratios of weights count, so a usual good point of each population gets a weight of 1."""
    if points.weights is None or len(points.populations) == 1:
        return points
    parts = [points.weights[points.run_of(population)] for population in points.populations]
    return replace(
        points, weights=np.concatenate([part / np.float32(quantile(part, 0.75)) for part in parts if len(part)])
    )


def _blind_to_own_noise(points: Points, appeal: np.ndarray | None) -> _Guidance:
    """Weights and appeal with which one of every two points may be kept, and the other alone guides the choice.

    A fit is drawn to points whose own noise is large, and their measured values would be worse than their errors say.
    """
    appeal = np.ones(len(points), np.float32) if appeal is None else appeal
    firsts = np.arange(0, len(points), 2)
    eligible = np.zeros(len(points), bool)
    eligible[firsts + (appeal.take(firsts + 1, mode="clip") > appeal[firsts])] = True
    weights = np.ones(len(points)) if points.weights is None else points.weights
    return _Guidance(np.where(eligible, _IGNORED, weights), appeal * eligible)
