"""Find isolated wild values, to which a support-vector fit would be drawn.

Over a point's 12 nearest neighbours, d is the distance in value to the second most similar, and s the 9th smallest
distance of the neighbours from their median. A spike has d > 1.5 s + 6 q, where q is the 90th percentile of non-zero d.
"""

import numpy as np

from kernelcore.jit.decorators import compiled
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.tessellation.scale import MOSTLY_FLAT, NEARBY, Sample, neighbourhoods, quantile

_FEWEST_SAMPLED = 30  # below this a percentile says nothing


def find_spikes(
    points: Points, index: Index, sample: Sample, step: float, scales: np.ndarray, *, insist: bool
) -> np.ndarray:
    """The spikes, in ascending order. Unless we insist, a mostly flat field such as rain has none."""
    sample, none = sample.complete(), np.empty(0, np.int64)
    unlikeness = _unlikeness(points.values, scales, sample)
    if len(unlikeness) < _FEWEST_SAMPLED or not unlikeness.any():
        return none
    if not insist and sample.flat(points.values).mean() > MOSTLY_FLAT:
        return none
    floor = 6 * quantile(unlikeness[unlikeness > 0], 0.9)
    near = quantile(sample.distances[:, -1])
    suspects = neighbourhoods(points, index, _lacking_company(points.places, points.values, 1 / (scales * floor), near))
    suspects = suspects.complete()
    unlikeness = _unlikeness(points.values, scales, suspects)
    # A point that stands alone has nothing to be judged by.
    odd = (unlikeness > floor) & (suspects.distances[:, 1] <= NEARBY * step)
    if not odd.any():
        return none
    around = points.values[suspects.neighbours[odd]] / scales
    scatter = np.sort(np.linalg.norm(around - np.median(around, axis=1, keepdims=True), axis=2))[:, 8]
    return suspects.points[odd][unlikeness[odd] > 1.5 * scatter + floor]


def _unlikeness(values: np.ndarray, scales: np.ndarray, sample: Sample) -> np.ndarray:
    differences = (values.take(sample.neighbours, axis=0) - values[sample.points, None]) / scales
    return np.sqrt(np.sort(np.einsum("pnv,pnv->pn", differences, differences))[:, 1])


@compiled
def _lacking_company(places: np.ndarray, values: np.ndarray, gauges: np.ndarray, km: float) -> np.ndarray:
    """Spare most points the search: two similar ones that lie close by along the curve already clear them."""
    suspects, count = np.empty(len(values), np.int64), 0
    for i in range(len(values)):
        company = 0
        for step in (1, -1, 2, -2, 3, -3, 4, -4):
            j = i + step
            if 0 <= j < len(values):
                apart = unlike = 0.0
                for axis in range(3):
                    apart += (places[axis, i] - places[axis, j]) ** 2
                for q in range(len(gauges)):
                    unlike += ((values[i, q] - values[j, q]) * gauges[q]) ** 2
                company += (apart <= km * km) & (unlike <= 1)
                if company == 2:
                    break
        suspects[count] = i
        count += company < 2
    return suspects[:count]
