"""Choose the penalty by how well each sampled point is predicted from its neighbours alone."""

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, load, spread, store
from kernelcore.kernels.basic import KernelSpec, apply_profile
from thinning.methods.lssvr.tasks import LEAST_PENALTY
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import MOSTLY_FLAT, Sample, draw_sample

PENALTIES = np.geomspace(LEAST_PENALTY, 3, 8)
_BIAS_VARIANCE = 100.0  # a constant added to the kernel frees the mean


def choose_penalty(
    points: Points, index: Index, sample: Sample, scales: np.ndarray, kernel: KernelSpec
) -> tuple[float, float]:
    """The best penalty, and the variance of the errors that it leaves, which bounds that of the noise."""
    sample = sample.complete()
    if sample.flat(points.values).sum() > MOSTLY_FLAT * len(sample.points):
        # Flat neighbourhoods say nothing of the noise, so look at more, and only where something happens.
        sample = draw_sample(points, index, times=16).complete()
        sample = sample.where(~sample.flat(points.values))
    patches = np.column_stack([sample.neighbours, sample.points])[: len(sample.points) // WIDTH * WIDTH]
    errors = _left_out_errors(kernel, points.places, points.values, scales, patches, PENALTIES)
    best = errors[0].argmin()  # by size, because squares would let one front decide
    return float(PENALTIES[best]), float(errors[1, best] / max(len(patches) * len(scales), 1))


@compiled
def _left_out_errors(
    kernel: KernelSpec,
    places: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    patches: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """For each penalty, the sums of the sizes and of the squares of the errors at the patches' last points.

    Eliminating the other points from [K + penalty I; y'] leaves that error. A lane holds a patch.
    """
    size, variables = patches.shape[1], len(scales)
    system, work = np.zeros((size + variables, size, WIDTH)), np.empty((size + variables, size, WIDTH))
    errors = np.zeros((2, len(penalties)))
    for first in range(0, len(patches), WIDTH):
        xyz = work[:3]
        for lane, patch in enumerate(patches[first : first + WIDTH]):
            for i, point in enumerate(patch):
                for axis in range(3):
                    xyz[axis, i, lane] = places[axis, point]
                for q in range(variables):
                    system[size + q, i, lane] = (values[point, q] - values[patch[0], q]) / scales[q]
        for i in range(size):
            for j in range(size):
                squares = spread(0.0)
                for axis in range(3):
                    apart = load(xyz[axis, i], 0) - load(xyz[axis, j], 0)
                    squares += apart * apart
                store(system[i, j], 0, squares)
        apply_profile(kernel, system[:size].reshape(-1))
        for trial, penalty in enumerate(penalties):
            for i in range(size + variables):
                for j in range(min(i + 1, size)):
                    rest = load(system[i, j], 0) + (
                        (_BIAS_VARIANCE if i < size else 0.0) + (penalty if i == j else 0.0)
                    )
                    for k in range(j):
                        rest -= load(work[i, k], 0) * load(work[k, j], 0)
                    store(work[i, j], 0, rest)
                    if j < i < size:
                        store(work[j, i], 0, rest / load(work[j, j], 0))
            for q in range(variables):
                for lane in range(WIDTH):
                    errors[0, trial] += abs(work[size + q, size - 1, lane])
                    errors[1, trial] += work[size + q, size - 1, lane] ** 2
    return errors
