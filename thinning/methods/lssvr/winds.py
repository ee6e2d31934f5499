"""The last round for winds whose kernel has rotation.

Such a kernel ties the eastward wind to the northward one, so they are fitted together, as one target with two rows for
each observation and two columns for each kept point. The points themselves are chosen without rotation: chosen with
it, they suit an analysis that shares the kernel and do worse than superobs in one that does not.
"""

import numpy as np

from kernelcore.jit.decorators import any_bool, any_int, compiled
from kernelcore.solvers.sweep import enter, leverage, start
from thinning.methods.lssvr.tasks import BatchWork, Refit, one_after_another, patch_weights
from thinning.tessellation.kernels import on_plane, wind_gram


@compiled
def refit_winds(job: BatchWork, counts: np.ndarray, sites: np.ndarray, with_leverages: bool) -> Refit:
    """As `tasks.refit`."""
    batch, done = job.batch, 0
    fits = Refit(np.zeros((len(sites), 2)), np.zeros((len(counts), 2)), np.empty(len(sites) * with_leverages))
    for cell, count in enumerate(counts):
        first, rows = batch.starts[cell], batch.starts[cell + 1] - batch.starts[cell]
        offsets = one_after_another(batch.offsets[first : first + rows], sites[done : done + count])
        plane = on_plane(batch.seeds[cell], offsets)
        gram = wind_gram(job.tuning.shape, plane, plane[:, rows:])
        half = gram.shape[1] // 2
        own_row, weights = np.zeros(2 * half, np.int64), np.empty(2 * rows)
        for term in range(count):
            own_row[term], own_row[half + term] = 2 * (rows + term), 2 * (rows + term) + 1
        for row, weight in enumerate(patch_weights(job.weights, first, batch.own[cell], rows - batch.own[cell])):
            weights[2 * row] = weights[2 * row + 1] = weight
        values = batch.values[first : first + rows].reshape(-1, 1)
        tableau = start(gram, own_row, values, weights, job.penalties[cell], 2 * count, any_bool(False))
        for term in range(count):
            tableau.active[2 * term], tableau.active[2 * term + 1] = term, half + term
        enter(tableau, any_int(0), 2 * count)
        for column in tableau.active[: tableau.size[0]]:
            fits.weights[done + column % half, column // half] = tableau.swept[0, column]
        for term in range(count * with_leverages):
            row = 2 * (rows + term)
            fits.leverages[done + term] = (leverage(tableau, row) + leverage(tableau, row + 1)) / 2
        done += count
    return fits
