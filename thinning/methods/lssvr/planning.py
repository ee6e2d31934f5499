"""Before the fits: the budget, which points may be kept, the cells, and each population's kernel and batches."""

from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.methods.lssvr import tolerance
from thinning.methods.lssvr.budget import draw_budget
from thinning.methods.lssvr.covariance import learn_covariance
from thinning.methods.lssvr.guidance import Guidance, blind_to_own_noise, guide, would_favour_noise
from thinning.methods.lssvr.jobs import Job, Tuning
from thinning.methods.lssvr.pooling import Pools, pool
from thinning.methods.lssvr.rounds import SparseFit
from thinning.methods.lssvr.smoothing import choose_smoothing
from thinning.methods.lssvr.tuning import tune
from thinning.points.measurements import usual_errors
from thinning.points.neighbours import Index, build_index
from thinning.points.points import Points, Population
from thinning.result.selection import Prepared
from thinning.settings import Settings
from thinning.sharing import for_each
from thinning.tessellation.batches import Batch, cut_batches
from thinning.tessellation.cells import Cells, cut_cells
from thinning.tessellation.scale import draw_sample, spread_evenly
from thinning.tessellation.survey import Survey
from thinning.tessellation.survey import survey as survey_points

_KEPT_PER_CELL = 11.2
_SMALLEST_CELL, _LARGEST_CELL = 24, 256
# Shares kept. Below the first, points are pooled until the second is reached, or the third if the kernel is short.
_POOL_BELOW, _POOL_TO, _POOL_AT_LEAST_TO = 0.04, 0.08, 0.02
_POOL_WIDTH = 0.35  # the most, in lengths of the kernel


class _Fitted(NamedTuple):
    """What the fits see: the points, or pools of them."""

    points: Points
    tree: Index
    share: float  # of these that will be kept
    cell_size: int


class _Learnt(NamedTuple):
    """What is known of one population before its fits."""

    scales: np.ndarray  # gains in these units give each population about the same density of kept points
    noise: np.ndarray  # the standard deviation of each variable
    tuning: Tuning
    would_favour_noise: bool


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Prepared:
    """The fit that the settings ask for: one that holds a tolerance, or one that meets a count."""
    surveyed = survey_points(points, observations, settings)
    return tolerance.prepare(surveyed, settings) if settings.tolerance else _plan(surveyed, observations, settings)


def _plan(survey: Survey, observations: xr.Dataset, settings: Settings) -> SparseFit:
    budget = draw_budget(settings, survey, observations)
    weights, appeal = guide(survey, budget.spacing)
    survey = survey._replace(points=replace(survey.points, weights=weights))
    populations = [each for each in survey.points.populations if (run := survey.points.run_of(each)).stop > run.start]
    covariance_of = cache(lambda population: learn_covariance(survey, population, budget.mean_spacing))

    share, pools = budget.share, None
    if share < _POOL_BELOW:
        pools = _pools(survey, share, min(covariance_of(each).kernel.length for each in populations), appeal)
    fitted = _fitted(survey, pools, share, settings)

    def learn(population: Population) -> _Learnt:
        covariance, run = covariance_of(population), fitted.points.run_of(population)
        scales = survey.value_scales * covariance.contrast
        is_whole = not pools and len(populations) == 1
        sample = survey.sample if is_whole else draw_sample(fitted.points, fitted.tree, run=run)
        smoothing = choose_smoothing(fitted.points, fitted.tree, run, sample, scales, covariance.kernel)
        errors = usual_errors(observations, fitted.points.rows[spread_evenly(run, 64)])
        errors = errors / (np.sqrt(pools.mean_size) if pools else 1) / scales
        tuning = tune(
            budget, settings, population, covariance.kernel, smoothing, errors, survey.scale.step, fitted.share
        )
        return _Learnt(scales, scales * smoothing.usual_error, tuning, would_favour_noise(smoothing.noise, errors))

    cells = cut_cells(fitted.points, settings, fitted.cell_size)
    learnt = {population: learn(population) for population in populations}
    fitted_appeal = appeal[pools.sites] if pools and appeal is not None else appeal
    choosing_jobs, fitting_jobs = _jobs(fitted, cells, learnt, fitted_appeal, settings.emits_raw(observations.attrs))
    noises = {population: each.noise for population, each in learnt.items()}
    with_errors = observations if settings.error_share < 1 else None
    return SparseFit(
        survey, budget, appeal, pools, cells, noises, choosing_jobs, fitting_jobs, fitted.share, with_errors
    )


def _jobs(
    fitted: _Fitted, cells: Cells, learnt: dict[Population, _Learnt], appeal: np.ndarray | None, emits_raw: bool
) -> tuple[list[Job], list[Job]]:
    """The jobs that choose the points, and those that fit on them. They differ only where raw values go out."""
    usual = Guidance(fitted.points.weights, appeal)
    blind = blind_to_own_noise(fitted.points, appeal) if emits_raw else None
    choosing_jobs, fitting_jobs = [], []
    for population, its in learnt.items():
        batches = _batches(fitted, cells, population, its)
        jobs = for_each(partial(usual.job, tuning=its.tuning), batches)
        fitting_jobs += jobs
        if blind and its.would_favour_noise:
            jobs = for_each(partial(blind.job, tuning=its.tuning), batches)
        choosing_jobs += jobs
    return choosing_jobs, fitting_jobs


def _batches(fitted: _Fitted, cells: Cells, population: Population, learnt: _Learnt) -> list[Batch]:
    """A fit with no bias needs its values measured from the population's median."""
    points, reference = fitted.points, None
    if not learnt.tuning.has_bias:
        reference = np.median(points.values[spread_evenly(points.run_of(population), 255)], axis=0)
    return cut_batches(
        points, fitted.tree, cells, learnt.scales, halo=fitted.cell_size, population=population, reference=reference
    )


def _pools(survey: Survey, share: float, length: float, appeal: np.ndarray | None) -> Pools | None:
    """Pools save time when few points are kept. They must stay small beside the kernel, whose place they blur."""
    resolved = (_POOL_WIDTH * length / survey.scale.step) ** survey.scale.dimensions
    size = min(max(resolved, _POOL_AT_LEAST_TO / share), _POOL_TO / share, len(survey.points) / 64)
    return pool(survey.points, size, survey.scale, appeal) if size >= 2 else None


def _fitted(survey: Survey, pools: Pools | None, share: float, settings: Settings) -> _Fitted:
    points, index = survey.points, survey.own_index
    if pools:
        points, share = pools.points, min(1.0, share * pools.mean_size)
        index = build_index(points.places, len(points))
    size = settings.cell_size or min(max(round(_KEPT_PER_CELL / share), _SMALLEST_CELL), _LARGEST_CELL)
    return _Fitted(points, index, share, size)
