"""Before the fits: the budget, each population's kernel, the pools, the cells, and the jobs for the workers."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import xarray as xr

from thinning.methods.lssvr import tolerance
from thinning.methods.lssvr.budget import Budget, draw_budget
from thinning.methods.lssvr.covariance import Covariance, learn_covariance
from thinning.methods.lssvr.ensemble import scaled_anomalies
from thinning.methods.lssvr.guidance import Guidance, blind_to_own_noise, guide, would_favour_noise
from thinning.methods.lssvr.jobs import Job, Tuning
from thinning.methods.lssvr.pooling import Pools, pools_for_model, pools_to_save_time
from thinning.methods.lssvr.resolving import resolved_part
from thinning.methods.lssvr.rounds import SparseFit
from thinning.methods.lssvr.smoothing import choose_smoothing
from thinning.methods.lssvr.tuning import tune, tune_for_resolved
from thinning.points.measurements import usual_errors
from thinning.points.neighbours import Index, build_index
from thinning.points.points import Points, Population
from thinning.result.selection import Prepared
from thinning.settings import Settings
from thinning.tessellation.batches import cut_batches
from thinning.tessellation.cells import Cells, cut_cells
from thinning.tessellation.scale import draw_sample, spread_evenly
from thinning.tessellation.survey import Survey
from thinning.tessellation.survey import survey as survey_points

_KEPT_PER_CELL = 11.2  # more lose less at the cells' edges, and the time for each point grows in step
_SMALLEST_CELL, _LARGEST_CELL = 24, 256  # points; a smaller cell is all edge, and a larger one is slow
# A model resolves all that the observations hold, unless its grid step is this many of theirs or more.
_COARSER_FROM = 1.5
_SAMPLE_SIZE = 255  # points for a median or a usual error; more would change those by a few percent


class _Fitted(NamedTuple):
    """What the fits see: the points, or pools of them."""

    points: Points
    tree: Index
    appeal: np.ndarray | None
    share: float  # of these that will be kept
    cells: Cells
    cell_size: int


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Prepared:
    """The fit that the settings ask for: one that holds a tolerance, or one that meets a count."""
    surveyed = survey_points(points, observations, settings)
    return tolerance.prepare(surveyed, settings) if settings.tolerance else _plan(surveyed, observations, settings)


def _plan(survey: Survey, observations: xr.Dataset, settings: Settings) -> SparseFit:
    budget = draw_budget(settings, survey, observations)
    weights, appeal = guide(survey, budget.spacing)
    survey = survey._replace(points=replace(survey.points, weights=weights))
    populations = [each for each in survey.points.populations if (run := survey.points.run_of(each)).stop > run.start]
    covariances = {population: learn_covariance(survey, population, budget.mean_spacing) for population in populations}

    model_grid = settings.model_grid_km(observations.attrs)
    if model_grid >= _COARSER_FROM * survey.scale.step:
        pools: Pools | None = _resolved_pools(survey, budget, appeal, covariances, model_grid)
    else:
        shortest = min(covariance.kernel.length for covariance in covariances.values())
        model_grid, pools = 0.0, pools_to_save_time(survey, budget.share, shortest, appeal)
    fitted = _fitted(survey, pools, appeal, budget, settings)

    usual = Guidance(fitted.points.weights, fitted.appeal)
    choosing_jobs, fitting_jobs, noises = [], [], {}
    for population, covariance in covariances.items():
        # Gains in these units give each population about the same density of kept points.
        scales = survey.value_scales * covariance.contrast
        if pools and model_grid:
            tuning = tune_for_resolved(budget, population, covariance.kernel, pools.mean_size)
            is_noisy = False
        else:
            run = fitted.points.run_of(population)
            is_whole = not pools and len(populations) == 1
            sample = survey.sample if is_whole else draw_sample(fitted.points, fitted.tree, run=run)
            smoothing = choose_smoothing(fitted.points, fitted.tree, run, sample, scales, covariance.kernel)
            errors = usual_errors(observations, fitted.points.rows[spread_evenly(run, _SAMPLE_SIZE)])
            errors = errors / (np.sqrt(pools.mean_size) if pools else 1) / scales
            step = survey.scale.step
            tuning = tune(budget, settings, population, covariance.kernel, smoothing, errors, step, fitted.share)
            noises[population], is_noisy = scales * smoothing.usual_error, would_favour_noise(smoothing.noise, errors)
        jobs = _jobs(fitted, usual, population, scales, tuning)
        fitting_jobs += jobs
        if is_noisy and settings.emits_raw(observations.attrs):
            blind = blind_to_own_noise(fitted.points, fitted.appeal)
            jobs = [blind.job(job.batch, tuning, job.anomalies) for job in jobs]
        choosing_jobs += jobs
    return SparseFit(
        survey=survey,
        budget=budget,
        appeal=appeal,
        pools=pools,
        cells=fitted.cells,
        noises=noises,
        choosing_jobs=choosing_jobs,
        fitting_jobs=fitting_jobs,
        share=fitted.share,
        model_grid=model_grid,
        with_errors=observations if settings.error_share < 1 else None,
    )


def _resolved_pools(
    survey: Survey,
    budget: Budget,
    appeal: np.ndarray | None,
    covariances: dict[Population, Covariance],
    model_grid: float,
) -> Pools:
    pools = pools_for_model(survey, budget.share, model_grid, appeal)
    return pools._replace(points=resolved_part(survey, pools, covariances, model_grid))


def _fitted(
    survey: Survey, pools: Pools | None, appeal: np.ndarray | None, budget: Budget, settings: Settings
) -> _Fitted:
    points, index, share = survey.points, survey.own_index, budget.share
    if pools:
        points, share = pools.points, min(1.0, share * pools.mean_size)
        index, appeal = build_index(points.places, len(points)), None if appeal is None else appeal[pools.sites]
    size = settings.cell_size or min(max(round(_KEPT_PER_CELL / share), _SMALLEST_CELL), _LARGEST_CELL)
    return _Fitted(points, index, appeal, share, cut_cells(points, settings, size), size)


def _jobs(fitted: _Fitted, guidance: Guidance, population: Population, scales: np.ndarray, tuning: Tuning) -> list[Job]:
    """A job for each batch of a population's cells."""
    points, run = fitted.points, fitted.points.run_of(population)
    # A fit with no bias falls back to zero, so its values are measured from the population's median.
    reference = None if tuning.has_bias else np.median(points.values[spread_evenly(run, _SAMPLE_SIZE)], axis=0)
    batches = cut_batches(
        points, fitted.tree, fitted.cells, scales, halo=fitted.cell_size, population=population, reference=reference
    )
    anomalies = np.empty((len(points), len(scales), 0), np.float32)
    if population.has_background and points.anomalies is not None:
        anomalies = scaled_anomalies(points.anomalies, scales, run)
    return [guidance.job(batch, tuning, anomalies.take(batch.points, axis=0)) for batch in batches]
