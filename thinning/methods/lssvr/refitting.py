"""What a worker does with a batch in round three: fit each patch on the kept points in it."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_bool, compiled
from kernelcore.kernels.two_scales import two_scale_gram, wind_gram
from kernelcore.solvers.ridge import solve_ridge
from thinning.methods.lssvr.jobs import Job, patch_weights
from thinning.tessellation.offsets import as_sites, on_plane


class Refit(NamedTuple):
    """The final fits of a batch's cells."""

    weights: np.ndarray  # (term, variable)
    biases: np.ndarray  # (cell, variable)
    leverages: np.ndarray  # (term,): the variance of the cell's fit at that support; 0 unless asked for


@compiled
def refit(job: Job, counts: np.ndarray, supports: np.ndarray, with_leverages: bool) -> Refit:
    """Fit each patch by least squares, with a kernel on each kept point in it.

    `supports` are the offsets of those points, patch after patch, and `counts` says how many each patch has.
    """
    batch, tuning, variables, done = job.batch, job.tuning, job.batch.values.shape[1], 0
    fits = Refit(np.empty((len(supports), variables)), np.empty((len(counts), variables)), np.zeros(len(supports)))
    for cell, count in enumerate(counts):
        first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
        ours = supports[done : done + count]
        fit = solve_ridge(
            two_scale_gram(tuning.kernel, ours, as_sites(batch.offsets[first:], np.arange(rows))),
            two_scale_gram(tuning.kernel, ours, as_sites(ours, np.arange(count))),
            batch.values[first:],
            patch_weights(job, cell, rows - batch.own[cell]),
            tuning.penalty,
            tuning.has_bias,
            with_leverages,
        )
        for q in range(variables):
            fits.biases[cell, q] = fit.coefficients[q, 0]
            for term in range(count):
                fits.weights[done + term, q] = fit.coefficients[q, 1 + term]
        for term, leverage in enumerate(fit.leverages):
            fits.leverages[done + term] = leverage
        done += count
    return fits


@compiled
def refit_winds(job: Job, counts: np.ndarray, supports: np.ndarray, with_leverages: bool) -> Refit:
    """As `refit`, for winds whose kernel has rotation.

    Such a kernel ties the eastward wind to the northward one, so they are fitted together, as one target with two
    samples for each observation and two columns for each kept point. The points themselves are chosen without rotation:
    chosen with it, they suit an analysis that shares the kernel and do worse than superobs in one that does not.
    """
    batch, kernel, done = job.batch, job.tuning.kernel, 0
    fits = Refit(np.empty((len(supports), 2)), np.zeros((len(counts), 2)), np.zeros(len(supports)))
    for cell, count in enumerate(counts):
        first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
        ours = on_plane(batch.seeds[cell], supports[done : done + count])
        columns = wind_gram(kernel, ours, on_plane(batch.seeds[cell], batch.offsets[first : first + rows]))
        half = columns.shape[1] // 2
        values, weights = np.zeros((2 * half, 1), np.float32), np.zeros(2 * half)
        for row, weight in enumerate(patch_weights(job, cell, rows - batch.own[cell])):
            for q in range(2):
                values[q * half + row, 0], weights[q * half + row] = batch.values[first + row, q], weight
        support_gram = _interleave(wind_gram(kernel, ours, ours))
        fit = solve_ridge(columns, support_gram, values, weights, job.tuning.penalty, any_bool(False), with_leverages)
        for column in range(2 * count):
            fits.weights[done + column // 2, column % 2] = fit.coefficients[0, 1 + column]
        for column, leverage in enumerate(fit.leverages):
            fits.leverages[done + column // 2] += leverage / 2
        done += count
    return fits


@compiled
def _interleave(gram: np.ndarray) -> np.ndarray:
    """The `wind_gram` of some places with themselves, with its columns in the order of its rows."""
    square, half = np.empty((len(gram), len(gram)), gram.dtype), gram.shape[1] // 2
    for row in range(len(gram)):
        for place in range(len(gram) // 2):
            square[row, 2 * place], square[row, 2 * place + 1] = gram[row, place], gram[row, half + place]
    return square
