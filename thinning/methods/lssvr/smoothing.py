"""Choose the penalty by how well each sampled point is predicted from its neighbours alone."""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, load, spread, store
from kernelcore.kernels.two_scales import TwoScales, apply_two_scales
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import MOSTLY_FLAT, Sample, draw_sample, trusted

LEAST_PENALTY = 1e-4  # less would follow exact data more closely, and be lost in single precision
PENALTIES = np.geomspace(LEAST_PENALTY, 3, 8)  # those that are tried; each costs time
_MOST_PENALTY = 0.8  # a fit on few points smooths by itself, so more would flatten even very noisy data too much
_BIAS_VARIANCE = 100.0  # added to the kernel to free the mean; more frees it further, and adds rounding error
_MOST_VALUES = 1 << 15  # sampled, over all variables; more cost time and steady the choice little
_FOUR_FIFTHS_OF_NORMAL = 1.28  # standard deviations
_WILD = 6.0  # errors are capped at this many times their 80th percentile, or a few would decide


class Smoothing(NamedTuple):
    """How much a population's fits smooth, and the noise that they leave."""

    penalty: float  # the ratio of noise to signal
    noise_variances: np.ndarray  # (variable,): of the errors that this leaves, which bound those of the noise
    usual_error: np.ndarray  # (variable,): their standard deviation if the largest fifth were normal too


def choose_smoothing(
    points: Points, index: Index, run: slice, sample: Sample, scales: np.ndarray, kernel: TwoScales
) -> Smoothing:
    """The penalty that best predicts a sample of a run of points. The noise is in scaled values, for a weight of 1."""
    sample = _telling_sample(points, index, run, sample)
    patches = np.column_stack([sample.neighbours, sample.points])
    patches = patches[:: 1 + len(patches) * len(scales) // max(_MOST_VALUES, 64 * len(scales))]
    patches = np.ascontiguousarray(patches[: len(patches) // WIDTH * WIDTH])
    if not len(patches):
        return Smoothing(LEAST_PENALTY, np.zeros(len(scales)), np.zeros(len(scales)))
    weights = np.ones(patches.shape) if points.weights is None else points.weights[patches].astype(np.float64)
    errors = _left_out_errors(kernel, points.places, points.values, scales, patches, weights, PENALTIES)
    four_fifths = int(0.8 * len(patches))
    np.minimum(errors, _WILD * np.sort(errors[len(PENALTIES) // 2])[:, four_fifths, None], out=errors)
    best = errors.sum(axis=(1, 2)).argmin()  # by absolute error, because squares would let one front decide
    usual_error = np.sort(errors[best])[:, four_fifths] / _FOUR_FIFTHS_OF_NORMAL
    return Smoothing(min(float(PENALTIES[best]), _MOST_PENALTY), np.mean(errors[best] ** 2, axis=1), usual_error)


def _telling_sample(points: Points, index: Index, run: slice, sample: Sample) -> Sample:
    """The neighbourhoods that say something of the noise: those of sound points, and not flat."""
    sample = trusted(points, sample)
    if sample.flat(points.full_values).sum() > MOSTLY_FLAT * len(sample.points):
        sample = trusted(points, draw_sample(points, index, times=16, run=run))
        sample = sample.where(~sample.flat(points.full_values))
    return sample


@compiled
def _left_out_errors(
    kernel: TwoScales,
    places: np.ndarray,
    values: np.ndarray,
    scales: np.ndarray,
    patches: np.ndarray,
    weights: np.ndarray,
    penalties: np.ndarray,
) -> np.ndarray:
    """The size of the error with which each patch predicts its last point, as (penalty, variable, patch).

    Eliminating the other points from [K + penalty / weight; y'] leaves that error. Sixteen patches are solved at
    once, one in each lane of the vectors.
    """
    size, variables = patches.shape[1], len(scales)
    system, work = np.zeros((size + variables, size, WIDTH)), np.empty((size + variables, size, WIDTH))
    xyz, variances = np.empty((3, size, WIDTH)), np.empty((size, WIDTH))
    errors = np.empty((len(penalties), variables, len(patches)))
    for first in range(0, len(patches), WIDTH):
        for lane, patch in enumerate(patches[first : first + WIDTH]):
            for i, point in enumerate(patch):
                variances[i, lane] = 1 / weights[first + lane, i]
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
        apply_two_scales(kernel, system[:size].reshape(-1))
        for turn, penalty in enumerate(penalties):
            for i in range(size + variables):
                for j in range(min(i + 1, size)):
                    rest = load(system[i, j], 0) + (_BIAS_VARIANCE if i < size else 0.0)
                    rest += load(variances[j], 0) * (penalty if i == j else 0.0)
                    for k in range(j):
                        rest -= load(work[i, k], 0) * load(work[k, j], 0)
                    store(work[i, j], 0, rest)
                    if j < i < size:
                        store(work[j, i], 0, rest / load(work[j, j], 0))
            for q in range(variables):
                for lane in range(WIDTH):
                    errors[turn, q, first + lane] = abs(work[size + q, size - 1, lane]) / np.sqrt(variances[-1, lane])
    return errors
