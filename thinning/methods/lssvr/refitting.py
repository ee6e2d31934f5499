"""What a worker does with a batch in round three: fit each patch on the kept points in it."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import any_bool, any_int, compiled
from kernelcore.jit.lanes import padded
from kernelcore.kernels.two_scales import two_scale_gram, wind_gram
from kernelcore.solvers.ridge import solve_ridge
from thinning.methods.lssvr.ensemble import with_ensemble
from thinning.methods.lssvr.jobs import Job, patch_weights
from thinning.tessellation.offsets import as_sites, on_plane


class Supports(NamedTuple):
    """The kept points in a batch's patches, patch after patch. Each is a term of that patch's fit."""

    counts: np.ndarray  # (cell,)
    entries: np.ndarray  # (term,)
    offsets: np.ndarray  # (term, 3): km from the cell's seed


class Refit(NamedTuple):
    """The final fits of a batch's cells."""

    coefficients: np.ndarray  # (term, variable)
    biases: np.ndarray  # (cell, variable)
    leverages: np.ndarray  # (term,): the variance of the cell's fit at that support; 0 unless asked for


def refit_batch(job: Job, supports: Supports, with_leverages: bool) -> tuple[Refit, np.ndarray | None]:
    """The fits that are stored and, if there is an ensemble, the better values that it gives at the supports.

    The stored fits do without the ensemble, so that `restore` needs no members.
    """
    fit = (refit_winds if job.tuning.kernel.rotation else refit)(job, supports.counts, supports.offsets, with_leverages)
    return fit, fit_with_ensemble(job, supports) if job.anomalies.size else None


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
                fits.coefficients[done + term, q] = fit.coefficients[q, 1 + term]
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
        values, weights = _as_one_target(job, cell, columns.shape[1] // 2)
        support_gram = _interleave(wind_gram(kernel, ours, ours), any_int(2))
        fit = solve_ridge(columns, support_gram, values, weights, job.tuning.penalty, any_bool(False), with_leverages)
        for column in range(2 * count):
            fits.coefficients[done + column // 2, column % 2] = fit.coefficients[0, 1 + column]
        for column, leverage in enumerate(fit.leverages):
            fits.leverages[done + column // 2] += leverage / 2
        done += count
    return fits


@compiled
def _interleave(gram: np.ndarray, variables: int) -> np.ndarray:
    """A gram of some places with themselves, laid out as by `wind_gram`, with its columns in the order of its rows."""
    square, width = np.empty((len(gram), len(gram)), gram.dtype), gram.shape[1] // variables
    for row in range(len(gram)):
        for column in range(len(gram)):
            square[row, column] = gram[row, column % variables * width + column // variables]
    return square


@compiled
def fit_with_ensemble(job: Job, supports: Supports) -> np.ndarray:
    """The values (term, variable) that the kernel with the ensemble gives at the kept points of each patch.

    As in `refit_winds`, a pair of variables is fitted as one target.
    """
    batch, variables, done = job.batch, job.batch.values.shape[1], 0
    fitted = np.empty((len(supports.entries), variables))
    for cell, count in enumerate(supports.counts):
        if not count:
            continue
        first, end = batch.starts[cell], batch.starts[cell + 1]
        offsets, entries = supports.offsets[done : done + count], supports.entries[done : done + count]
        columns = _ensemble_gram(job, cell, offsets, entries, batch.offsets[first:end], np.arange(first, end))
        between = _interleave(_ensemble_gram(job, cell, offsets, entries, offsets, entries), variables)
        values, weights = _as_one_target(job, cell, columns.shape[1] // variables)
        fit = solve_ridge(columns, between, values, weights, job.tuning.penalty, any_bool(False), any_bool(False))
        for row in range(len(between)):
            total = 0.0
            for other in range(len(between)):
                total += between[row, other] * fit.coefficients[0, 1 + other]
            fitted[done + row // variables, row % variables] = total
        done += count
    return fitted


@compiled
def _ensemble_gram(
    job: Job, cell: int, offsets: np.ndarray, entries: np.ndarray, site_offsets: np.ndarray, site_entries: np.ndarray
) -> np.ndarray:
    """The kernel with the ensemble between two sets of places in a patch, laid out as `wind_gram` does it for a pair.

    Each place has an offset, and an entry whose anomalies it takes.
    """
    kernel, seed = job.tuning.kernel, job.batch.seeds[cell]
    _, variables, members = job.anomalies.shape
    rows, width = variables * len(entries), padded(len(site_entries))
    places, anomalies = np.empty((rows, 3), np.float32), np.empty((rows, members), np.float32)
    sites = np.zeros((3, variables * width), np.float32)
    site_anomalies = np.zeros((members, variables * width), np.float32)
    for q in range(variables):
        for i, entry in enumerate(entries):
            for axis in range(3):
                places[variables * i + q, axis] = offsets[i, axis]
            for member in range(members):
                anomalies[variables * i + q, member] = job.anomalies[entry, q, member]
        for i, entry in enumerate(site_entries):
            for axis in range(3):
                sites[axis, q * width + i] = site_offsets[i, axis]
            for member in range(members):
                site_anomalies[member, q * width + i] = job.anomalies[entry, q, member]
    if variables == 1:
        gram = two_scale_gram(kernel, places, sites)
    else:
        gram = wind_gram(kernel, on_plane(seed, offsets), on_plane(seed, site_offsets))
    return with_ensemble(gram, kernel, places, anomalies, sites, site_anomalies, 1.0)


@compiled
def _as_one_target(job: Job, cell: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The values of a patch as one column, and their weights. Each variable has `width` places, padded with zeros."""
    batch, variables = job.batch, job.batch.values.shape[1]
    first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
    values, weights = np.zeros((variables * width, 1), np.float32), np.zeros(variables * width)
    for row, weight in enumerate(patch_weights(job, cell, rows - batch.own[cell])):
        for q in range(variables):
            values[q * width + row, 0], weights[q * width + row] = batch.values[first + row, q], weight
    return values, weights
