"""The part of the field that the user's forecast model can resolve.

The field is taken to be the sum of what the model resolves, what it does not, and noise. The first two together have
the learnt kernel. The resolved part has the long waves of that kernel's spectrum. Kriging then gives the best estimate
of the resolved part, also at the edge of a swath or beside a gap, where a plain filter would go wrong.
"""

import functools
from dataclasses import replace

import numpy as np
from scipy.special import j0

from kernelcore.jit.decorators import compiled
from kernelcore.kernels.two_scales import TwoScales, two_scale_gram
from kernelcore.solvers.kriging import solve_kriging
from thinning.methods.lssvr.covariance import Covariance
from thinning.methods.lssvr.pooling import Pools
from thinning.points.neighbours import build_index
from thinning.points.points import Points, Population
from thinning.sharing import for_each
from thinning.tessellation.batches import Batch, cut_batches
from thinning.tessellation.cells import tessellate
from thinning.tessellation.offsets import as_sites
from thinning.tessellation.survey import Survey

# The shortest resolved wave, in steps of the model's grid. Shorter waves would be aliased onto those that the model
# holds; a longer limit withholds what it could use.
_SHORTEST_WAVE = 3.0
_SHARPNESS = 16  # the power with which the cut falls off; a softer cut lets more through, and a sharper one rings
_CELL_SIZE = 48  # pools in a cell, and as many in its halo. Time grows with its square; fewer blur the cut.

# The resolved part's correlation has no formula, so it is tabulated, in steps of the model's grid.
_ENTRIES_PER_STEP, _TABLE_STEPS = 16, 24
_WAVENUMBERS = np.geomspace(0.0002, 400.0, 480)  # radians for each step
_LONG_WAVES = int(_WAVENUMBERS.searchsorted(4.0))  # the rest are all unresolved


def resolved_part(survey: Survey, pools: Pools, covariances: dict[Population, Covariance], model_grid: float) -> Points:
    """The pools, with each value replaced by the part of it that a model with this grid step, in km, resolves."""
    points = pools.points
    assert points.weights is not None  # pools always have them
    weights, values = pools.observations * points.weights.astype(np.float64), np.empty_like(points.values)
    cells, index = (
        tessellate(points, _CELL_SIZE, most=2 * _CELL_SIZE),
        build_index(points.places, len(points)),
    )
    pool_width = survey.grid_step * (pools.observations ** (2 / survey.scale.dimensions) - 1) ** 0.5

    def resolve(batch: Batch, covariance: Covariance, table: np.ndarray) -> None:
        noise = covariance.noise_ratio / weights.take(batch.points)
        _krige(batch, covariance.field, noise, table, _ENTRIES_PER_STEP / model_grid, values)

    for population, covariance in covariances.items():
        table = _resolved_correlation(covariance.field, model_grid, pool_width)
        batches = cut_batches(points, index, cells, survey.value_scales, halo=_CELL_SIZE, population=population)
        for_each(functools.partial(resolve, covariance=covariance, table=table), batches)
    return replace(points, values=values)


def _resolved_correlation(kernel: TwoScales, model_grid: float, pool_width: float) -> np.ndarray:
    """The correlation between a pool's mean and the resolved part, at each distance of the table."""
    power = kernel.spectrum(_WAVENUMBERS / model_grid) * _WAVENUMBERS**2  # in each ring of wavenumbers
    long = _WAVENUMBERS[:_LONG_WAVES]
    resolved = 1 / (1 + (long * _SHORTEST_WAVE / (2 * np.pi)) ** _SHARPNESS)
    damping = np.exp(-((long * pool_width / model_grid) ** 2) / 24)  # by the mean over a pool, which is undone
    return (_waves() * (power[:_LONG_WAVES] * resolved / damping)).sum(axis=1) / power.sum()


@functools.cache
def _waves() -> np.ndarray:
    """The correlation that a ring of waves gives on a plane, as (distance, wavenumber)."""
    return j0(np.arange(_ENTRIES_PER_STEP * _TABLE_STEPS)[:, None] / _ENTRIES_PER_STEP * _WAVENUMBERS[:_LONG_WAVES])


@compiled
def _krige(
    batch: Batch, kernel: TwoScales, noise: np.ndarray, table: np.ndarray, entries_per_km: float, resolved: np.ndarray
) -> None:
    """Fill in `resolved` (point, variable) at the points of a batch's cells."""
    for cell in range(len(batch.own)):
        first, end = batch.starts[cell], batch.starts[cell + 1]
        offsets, correlations = batch.offsets[first:end], np.empty(end - first)
        gram = two_scale_gram(kernel, offsets, as_sites(offsets, np.arange(end - first)))
        coefficients = solve_kriging(gram, batch.values[first:end], noise[first:end])
        for own in range(batch.own[cell]):
            for other in range(end - first):
                square = 0.0
                for axis in range(3):
                    square += (offsets[other, axis] - offsets[own, axis]) ** 2
                place = entries_per_km * np.sqrt(square)
                below = int(place)
                if below < len(table) - 1:
                    correlations[other] = table[below] + (place - below) * (table[below + 1] - table[below])
                else:  # so far apart, only resolved waves are still correlated
                    correlations[other] = gram[own, other]
            for q in range(len(coefficients)):
                total = coefficients[q, 0]
                for other in range(end - first):
                    total += correlations[other] * coefficients[q, 1 + other]
                resolved[batch.points[first + own], q] = batch.references[cell, q] + batch.scales[q] * total
