"""Learn the kernel from how the values differ with distance.

The variogram is half the mean squared difference between pairs of points, as a function of their distance. It rises
from the variance of the noise as the correlation falls, so the kernel whose fall matches it best is the field's own.
"""

from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, at_least, first_lane, load
from kernelcore.kernels.two_scales import TAIL_LENGTH, TwoScales
from thinning.observations import WIND
from thinning.points.points import Points, Population
from thinning.tessellation.offsets import component, local_axes
from thinning.tessellation.scale import TRUSTED, Scale, spread_evenly
from thinning.tessellation.survey import Survey

# In mean spacings of the kept points. A shorter kernel would not reach from one to the next, and a longer one differs
# too little over a cell for single precision.
SHORTEST, LONGEST = 0.42, 2.0
_WIDENING = 1.2  # a few kernels carry a field best when a little wider than its correlation; more blurs the detail
_SHORTEST_FOR_FULL_FIELD = 1.2  # in mean spacings; a shorter kernel would follow noise, and miss the broad trends
_LENGTHS = np.geomspace(SHORTEST, LONGEST, 16) / _WIDENING  # those that are tried, a tenth apart
_TAILS = np.array([0.3, 0.4, 0.5, 0.65, 0.8])  # tried for departures; with less, a point tells nothing of large scales
_LEAST_NOISE = 1e-3  # less would be lost in rounding

# The variogram. More bins, pairs or points would steady it a little, and cost time.
_REACH = 6.0  # in mean spacings; farther pairs would make the kernel suit scales that any few points carry
_BINS = 12  # their edges grow by the square root of two
_STRIDES = 16  # pairs for each sampled point
_MOST_SAMPLED = 2048
_FEWEST_PAIRS, _FEWEST_BINS = 30, 4  # with fewer, a bin or the whole variogram is chance
_LARGEST_SQUARE = 30.0  # in variances of a variable; more would let a few wild pairs set a bin, and less hides fronts

_LEAST_ROTATION = 0.35  # less is within the estimate's own error, and is not worth the slower fit
_ROTATION_BOOST = 1.5  # errors that neighbours share have no rotation, and hide some of the field's; more overstates it


class Variogram(NamedTuple):
    """By bin of distance."""

    km: np.ndarray
    pairs: np.ndarray
    overall: np.ndarray  # in units of the survey's `value_scales`
    along: np.ndarray  # for a wind, of its component along the line between the two points


class Covariance(NamedTuple):
    """The kernel that was learnt for one population."""

    field: TwoScales  # the correlation of the field itself
    noise_ratio: float  # the variance of the noise, over that of the field
    contrast: float  # the RMS difference between values half a spacing apart, over the root of two

    @property
    def kernel(self) -> TwoScales:
        """The kernel to put on the support vectors."""
        return self.field._replace(length=_WIDENING * self.field.length)


def learn_covariance(survey: Survey, population: Population, spacing: float) -> Covariance:
    """The kernel for one population's points, of which those that are kept will lie `spacing` km apart."""
    points, scales, are_departures = survey.points, survey.value_scales, population.has_background
    variogram = measure_variogram(points, points.run_of(population), scales, survey.scale, _REACH * spacing)
    if len(variogram.km) < _FEWEST_BINS:
        return Covariance(TwoScales(LONGEST / _WIDENING * spacing), _LEAST_NOISE, 1.0)
    contrast = float(np.interp(spacing / 2, variogram.km, variogram.overall)) ** 0.5
    tails = _TAILS if are_departures else np.zeros(1)
    kernel, field_variance, noise = _match(variogram, variogram.overall, spacing, tails)
    if are_departures and tuple(points.names) == WIND and scales[0] == scales[1] and variogram.along.all():
        kernel = _with_rotation(variogram, spacing) or kernel
    if not are_departures:
        kernel = kernel._replace(length=max(kernel.length, _SHORTEST_FOR_FULL_FIELD / _WIDENING * spacing))
    return Covariance(kernel, max(noise / max(field_variance, 1e-9), _LEAST_NOISE), contrast)


def _with_rotation(variogram: Variogram, spacing: float) -> TwoScales | None:
    """The kernel of winds that show rotation: they differ more across the line between two points than along it."""
    kernel, variance, _ = _match(variogram, variogram.along, spacing, _TAILS)
    found = 2 * (variogram.overall - variogram.along)  # the variogram across, less that along
    if_all = variance * kernel.sideways_loss(variogram.km)  # the same, if all the flow had no divergence
    weights = if_all / variogram.overall**2
    rotation = float(weights @ found / (weights @ if_all)) if variance > 0 else 0.0
    return kernel._replace(rotation=min(_ROTATION_BOOST * rotation, 1.0)) if rotation >= _LEAST_ROTATION else None


def measure_variogram(points: Points, run: slice, scales: np.ndarray, scale: Scale, reach: float) -> Variogram:
    """Out to `reach` km. Points that lie a range of strides apart on the curve lie a range of distances apart."""
    count = run.stop - run.start
    sampled = spread_evenly(run, min(count, _MOST_SAMPLED, max(256, 16 * _MOST_SAMPLED // len(scales))))
    longest_stride = max(2.0, min((reach / scale.step) ** scale.dimensions / 2, count / 2))
    ends = points.sheet_starts[np.searchsorted(points.sheet_starts, sampled, "right")]
    weights = np.empty(0, np.float32) if points.weights is None else points.weights
    sums = _sum_pairs(points.places, points.values, weights, 1 / scales, sampled, ends, longest_stride, reach)
    pairs, km, squares, along = sums[:, (sums[0] >= _FEWEST_PAIRS) & (sums[2] > 0)]
    return Variogram(km / pairs, pairs, squares / (2 * pairs * len(scales)), along / (2 * pairs))


def _match(
    variogram: Variogram, measured: np.ndarray, spacing: float, tails: np.ndarray
) -> tuple[TwoScales, float, float]:
    """The kernel, its variance and that of the noise, which together come nearest to a variogram in relative terms."""
    lengths = spacing * _LENGTHS
    near = 1 - TwoScales(1.0).correlation(variogram.km / lengths[:, None])
    far = 1 - TwoScales(TAIL_LENGTH).correlation(variogram.km / lengths[:, None])
    rises = (1 - tails[:, None, None]) * near + tails[:, None, None] * far  # (tail, length, bin)
    weights = np.sqrt(variogram.pairs) / measured**2
    weights /= weights.sum()
    mean_rise, mean = rises @ weights, measured @ weights
    centred = rises - mean_rise[..., None]
    variances = np.maximum(centred @ (weights * measured) / np.maximum(centred**2 @ weights, 1e-30), 0)
    noises = np.maximum(mean - variances * mean_rise, 0)
    variances = (measured - noises[..., None]) * rises @ weights / (rises**2 @ weights)
    costs = (noises[..., None] + variances[..., None] * rises - measured) ** 2 @ weights
    tail, length = np.unravel_index(costs.argmin(), costs.shape)
    return (
        TwoScales(float(lengths[length]), float(tails[tail])),
        float(variances[tail, length]),
        float(noises[tail, length]),
    )


@compiled
def _sum_pairs(
    places: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    gauges: np.ndarray,
    sampled: np.ndarray,
    ends: np.ndarray,
    longest_stride: float,
    reach: float,
) -> np.ndarray:
    """For each bin: the number of pairs, and the sums of their distances and of the two kinds of squares."""
    sums, growth = np.zeros((4, _BINS)), longest_stride ** (1 / _STRIDES)
    limits = np.empty(WIDTH)  # of the squared distance in each bin; the next takes all the rest
    for which in range(WIDTH):
        limits[which] = reach * reach / (1 << (_BINS - 1 - which)) if which < _BINS else np.inf
    for turn, one in enumerate(sampled):
        stride = 1 + (growth - 1) * (turn * 0.6180339887 % 1)
        x, y, z = places[0, one], places[1, one], places[2, one]
        east, north = local_axes(x, y, z)
        for _ in range(_STRIDES):
            other, stride = one + int(stride), stride * growth
            if other >= ends[turn] or (len(weights) and min(weights[one], weights[other]) < TRUSTED):
                continue
            dx, dy, dz = places[0, other] - x, places[1, other] - y, places[2, other] - z
            square_km = dx * dx + dy * dy + dz * dz
            which = first_lane(at_least(load(limits, 0), square_km))
            if which == _BINS:
                continue
            sums[0, which] += 1
            sums[1, which] += np.sqrt(square_km)
            for q in range(len(gauges)):
                sums[2, which] += min(((values[other, q] - values[one, q]) * gauges[q]) ** 2, _LARGEST_SQUARE)
            if len(gauges) == 2:
                along = (values[other, 0] - values[one, 0]) * component(east, dx, dy, dz)
                along += (values[other, 1] - values[one, 1]) * component(north, dx, dy, dz)
                sums[3, which] += min((along * gauges[0]) ** 2 / (square_km + 1e-30), _LARGEST_SQUARE)
    return sums
