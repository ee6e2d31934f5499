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
from thinning.methods.lssvr.smoothing import Smoothing, choose_smoothing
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

_KEPT_PER_CELL = 11.2  # larger cells have less edge, where the choice is poor, but cost more time for each point
_SMALLEST_CELL, _LARGEST_CELL = 24, 256  # points; a smaller cell is all edge, and a larger one is slow
# A model resolves all that the observations hold, unless its grid step is this many of theirs or more.
_COARSER_FROM = 1.5
_SAMPLE_SIZE = 255  # points for a median or a usual error; more would change those by a few percent


class _FitInputs(NamedTuple):
    """What the fits see: the points, or pools of them."""

    points: Points
    tree: Index
    appeal: np.ndarray | None
    pool_size: float  # the mean number of observations in each of these
    share: float  # of these that will be kept
    cells: Cells
    cell_size: int


def prepare(points: Points, observations: xr.Dataset, settings: Settings) -> Prepared:
    """The fit that the settings ask for: one that holds a tolerance, or one that meets a count."""
    surveyed = survey_points(points, observations, settings)
    return tolerance.prepare(surveyed, settings) if settings.tolerance else _plan(surveyed, observations, settings)


def _plan(survey: Survey, observations: xr.Dataset, settings: Settings) -> SparseFit:
    """Work out the budget and the kernels, decide what the fits see, and make each population's jobs."""
    budget = draw_budget(settings, survey, observations)
    weights, appeal = guide(survey, budget.spacing)
    survey = survey._replace(points=replace(survey.points, weights=weights))
    populations = [each for each in survey.points.populations if (run := survey.points.run_of(each)).stop > run.start]
    covariances = {population: learn_covariance(survey, population, budget.mean_spacing) for population in populations}

    model_grid = settings.model_grid_km(observations.attrs)
    fits_resolved_part = model_grid >= _COARSER_FROM * survey.grid_step
    pools: Pools | None
    if fits_resolved_part:
        pools = pools_for_model(survey, budget.share, model_grid, appeal)
        pools = pools._replace(points=resolved_part(survey, pools, covariances, model_grid))
    else:
        shortest = min(covariance.kernel.length for covariance in covariances.values())
        pools = pools_to_save_time(survey, budget.share, shortest, appeal)
    inputs = _fit_inputs(survey, pools, appeal, budget, settings)

    choosing_jobs, fitting_jobs, noise_deviations = [], [], {}
    for population, covariance in covariances.items():
        # The fits see values divided by these, so that each population wins about the same density of points.
        scales = survey.value_scales * covariance.contrast
        if fits_resolved_part:
            tuning = tune_for_resolved(budget, population, covariance.kernel, model_grid, inputs.pool_size)
            is_noisy = False
        else:
            smoothing, errors = _measure_noise(survey, inputs, observations, population, covariance, scales)
            step = survey.grid_step
            tuning = tune(budget, settings, population, covariance.kernel, smoothing, errors, step, inputs.share)
            noise_deviations[population] = scales * smoothing.usual_error
            is_noisy = would_favour_noise(smoothing.noise_variances, errors)
        jobs = _jobs(inputs, population, scales, tuning)
        fitting_jobs += jobs
        if is_noisy and settings.emits_raw(observations.attrs):
            blind = blind_to_own_noise(inputs.points, inputs.appeal)
            jobs = [blind.job(job.batch, job.tuning, job.anomalies) for job in jobs]
        choosing_jobs += jobs
    return SparseFit(
        survey=survey,
        budget=budget,
        appeal=appeal,
        pools=pools,
        cells=inputs.cells,
        noise_deviations=noise_deviations,
        choosing_jobs=choosing_jobs,
        fitting_jobs=fitting_jobs,
        share=inputs.share,
        model_grid=model_grid if fits_resolved_part else 0.0,
        with_errors=observations if settings.error_share < 1 else None,
    )


def _fit_inputs(
    survey: Survey, pools: Pools | None, appeal: np.ndarray | None, budget: Budget, settings: Settings
) -> _FitInputs:
    points, index, pool_size, share = survey.points, survey.own_index, 1.0, budget.share
    if pools:
        points, pool_size, share = pools.points, pools.observations, min(1.0, share * pools.mean_size)
        index, appeal = build_index(points.places, len(points)), None if appeal is None else appeal[pools.sites]
    size = settings.cell_size or min(max(round(_KEPT_PER_CELL / share), _SMALLEST_CELL), _LARGEST_CELL)
    return _FitInputs(points, index, appeal, pool_size, share, cut_cells(points, settings, size), size)


def _measure_noise(
    survey: Survey,
    inputs: _FitInputs,
    observations: xr.Dataset,
    population: Population,
    covariance: Covariance,
    scales: np.ndarray,
) -> tuple[Smoothing, np.ndarray]:
    """The smoothing that suits a population's noise, and its usual stated errors, both divided by `scales`."""
    points, run = inputs.points, inputs.points.run_of(population)
    is_surveyed = points is survey.points and len(points.populations) == 1
    sample = survey.sample if is_surveyed else draw_sample(points, inputs.tree, run=run)
    errors = usual_errors(observations, points.rows[spread_evenly(run, _SAMPLE_SIZE)]) / np.sqrt(inputs.pool_size)
    return choose_smoothing(points, inputs.tree, run, sample, scales, covariance.kernel), errors / scales


def _jobs(inputs: _FitInputs, population: Population, scales: np.ndarray, tuning: Tuning) -> list[Job]:
    """A job for each batch of a population's cells."""
    points, run = inputs.points, inputs.points.run_of(population)
    anomalies = np.empty((len(points), len(scales), 0), np.float32)
    if population.has_background and points.anomalies is not None:
        # The members hold the large scales that a constant in each cell would otherwise stand for.
        anomalies, tuning = scaled_anomalies(points.anomalies, scales, run), tuning._replace(has_bias=False)
    # A fit with no bias falls back to zero, so its values are measured from the population's median.
    reference = None if tuning.has_bias else np.median(points.values[spread_evenly(run, _SAMPLE_SIZE)], axis=0)
    batches = cut_batches(
        points, inputs.tree, inputs.cells, scales, halo=inputs.cell_size, population=population, reference=reference
    )
    guidance = Guidance(points.weights, inputs.appeal)
    return [guidance.job(batch, tuning, anomalies.take(batch.points, axis=0)) for batch in batches]
