"""Find spikes: wild values, alone or in small clumps and lines, to which a support-vector fit would be drawn.

A point is a suspect if it lies far from the median of the points around it. But so do the sides of a front and the
core of a storm. Those are joined to the rest of the field by small steps, whereas bad data are cut off from it by a
jump on every side. So a suspect is cleared by two witnesses: close neighbours that are like it. A suspect that is
gross, which is much farther out, is no witness until it has been cleared itself, and so a clump cannot clear itself.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, at_least, first_lane, if_greater, larger, load, spread
from thinning.points.neighbours import Index
from thinning.points.points import Points
from thinning.sharing import for_each, parts
from thinning.tessellation.scale import NEARBY, NEIGHBOURS, Sample, neighbourhoods
from thinning.tessellation.steps import VECTOR, Roughness, Ruler

# A jump is so many stated errors. It is held within multiples of the usual step; with no errors, at the larger. Lower
# limits, here and in the next three lines, catch milder faults and take more storms and fronts for spikes.
_JUMP_IN_ERRORS, _JUMP_IN_STEPS = 2.5, (2.5, 6.0)
_GROSS_IN_STEPS = (2.5, 24.0)
_SUSPECT = 0.7  # of a jump, from the median
_SCATTERS = 1.5  # so many times the scatter of a point's neighbours is added to what it is allowed

_AROUND = 60  # neighbours, of which a clump must be less than half; more find larger clumps, and cost time
_INNER = 24  # the nearest of them, whose scatter excuses the core of a storm
_WITNESSES, _CLOSE = 2, 8  # so many of so many nearest neighbours; one would let a pair of spikes clear each other
_CLEARING_ROUNDS = 2  # more would let one contact clear a whole bad scan line
_MOST_STEPS_INSIDE = 12  # from a clump's edge; this only bounds the time
_FEWEST_SAMPLED = 30  # below this a percentile says nothing

# The quick test along the curve, without which a dense image takes four times as long.
_ALONG, _FAR_ALONG = 4, 8  # places to either side; fewer send more points to the slow search
_BLOCK = 16 * WIDTH  # points that stay in the processor's cache


class _Limits(NamedTuple):
    """Sizes of step."""

    ruler: Ruler
    jump: float
    gross: float


class _Suspects(NamedTuple):
    points: np.ndarray
    are_gross: np.ndarray
    neighbours: np.ndarray  # (suspect, _CLOSE)
    are_alike: np.ndarray  # (suspect, _CLOSE): whether the step to that neighbour is no jump


def find_spikes(points: Points, index: Index, sample: Sample, step: float, roughness: Roughness) -> np.ndarray:
    """The spikes, in ascending order."""
    ruler, usual, stated_error = roughness.ruler, roughness.fitted, roughness.stated_error
    if len(sample.points) < _FEWEST_SAMPLED or not usual:
        return np.empty(0, np.int64)
    jump, gross = (
        min(max(_JUMP_IN_ERRORS * stated_error, least * usual), most * usual)
        for least, most in (_JUMP_IN_STEPS, _GROSS_IN_STEPS)
    )
    limits = _Limits(ruler, jump, gross)
    doubtful = np.concatenate(for_each(partial(_doubtful, points, index, limits), parts(len(points))))
    found = [_examine(points, index, doubtful, step, limits)]
    # The inside of a clump has company enough, and is found from its edge.
    for _ in range(_MOST_STEPS_INSIDE):
        inside = np.setdiff1d(found[-1].neighbours[found[-1].are_alike & found[-1].are_gross[:, None]], doubtful)
        if not len(inside):
            break
        doubtful = np.r_[doubtful, inside]
        found.append(_examine(points, index, inside, step, limits))
    suspects = _join(found)
    are_spikes = np.ones(len(suspects.points), bool)
    for _ in range(_CLEARING_ROUNDS):
        may_testify = ~np.isin(suspects.neighbours, suspects.points[are_spikes & suspects.are_gross])
        are_spikes &= (suspects.are_alike & may_testify).sum(axis=1) < _WITNESSES
    return np.sort(suspects.points[are_spikes])


def _doubtful(points: Points, index: Index, limits: _Limits, run: slice) -> np.ndarray:
    """Those of a run of points that two quick tests cannot clear."""
    squares = limits.jump**2, max(limits.jump, _SUSPECT * limits.gross) ** 2
    lonely = _lacking_company(points.values, 1 / limits.ruler.units, *squares, run.start, run.stop)
    return _beside_a_jump(points, index, lonely, limits)


def _beside_a_jump(points: Points, index: Index, some: np.ndarray, limits: _Limits) -> np.ndarray:
    """Those of some points that lack witnesses, or have a gross step to a close neighbour. A short search tells."""
    steps = limits.ruler.steps(points.values, some, neighbourhoods(points, index, some, _CLOSE).neighbours)
    return some[((steps <= limits.jump).sum(axis=1) < _WITNESSES) | (steps.max(axis=1) > _SUSPECT * limits.gross)]


def _join(lots: list[_Suspects]) -> _Suspects:
    return _Suspects(*map(np.concatenate, zip(*lots, strict=True)))


def _examine(points: Points, index: Index, doubtful: np.ndarray, step: float, limits: _Limits) -> _Suspects:
    """The suspects among some points, a lot at a time."""

    def among(lot: slice) -> _Suspects:
        return _suspects_of(points, neighbourhoods(points, index, doubtful[lot], _AROUND), step, limits)

    return _join(for_each(among, parts(len(doubtful), cost=_AROUND * len(points.names))))


def _suspects_of(points: Points, sample: Sample, step: float, limits: _Limits) -> _Suspects:
    # A point that stands alone has nothing to be judged by.
    sample = sample.where((sample.neighbours[:, NEIGHBOURS - 1] >= 0) & (sample.distances[:, 1] <= NEARBY * step))
    # In a small sheet, the nearest neighbours stand in for those that are lacking.
    stand_ins = np.tile(sample.neighbours[:, :NEIGHBOURS], _AROUND // NEIGHBOURS)
    around = np.where(sample.neighbours >= 0, sample.neighbours, stand_ins)
    values = points.values.take(around, axis=0).transpose(0, 2, 1).copy()
    values.sort()
    medians = values[..., _AROUND // 2]
    offsets = limits.ruler.distances(points.values, medians, around)
    # The core of a small storm is narrower than the neighbourhood, and shows only in the scatter of the inner points.
    scatter = np.maximum(np.sort(offsets)[:, _AROUND // 2], np.sort(offsets[:, :_INNER])[:, _INNER // 3])
    strays = limits.ruler.distances(points.values, medians, sample.points[:, None])[:, 0] - _SCATTERS * scatter
    # A poor observation is expected to stray.
    leeway = np.ones(len(strays)) if points.weights is None else np.minimum(points.weights[sample.points], 1) ** -0.5
    are_suspects = strays > _SUSPECT * limits.jump * leeway
    are_gross = strays > _SUSPECT * limits.gross * leeway
    # Around a storm the scatter exceeds a jump, and excuses large steps. Ordinary scatter excuses little that is gross.
    excuse = np.where(are_gross, np.minimum(scatter / limits.jump, _SCATTERS), _SCATTERS) * scatter
    allowed = (limits.jump * leeway + excuse)[are_suspects, None]
    some, nearest = sample.points[are_suspects], around[are_suspects, :_CLOSE]
    are_alike = limits.ruler.steps(points.values, some, nearest) <= allowed
    if points.observed is not None:  # a jump in the departures alone is the background's
        are_alike |= limits.ruler.steps(points.observed, some, nearest) <= _SUSPECT * allowed
    return _Suspects(some, are_gross[are_suspects], nearest, are_alike)


@compiled
def _lacking_company(
    values: np.ndarray, gauges: np.ndarray, jump_squared: float, gross_squared: float, begin: int, end: int
) -> np.ndarray:
    """Spare most points the search. Along the curve, three like it and eight not grossly unlike it clear a point.

    Steps are measured as by a `Ruler`, for sixteen points at once. The gauges are the inverses of its units.
    """
    doubtful, count = np.empty(end - begin, np.int64), 0
    lines = np.empty((len(gauges), _BLOCK + 2 * _FAR_ALONG))  # a block of points, with those to either side
    for block in range(begin, end, _BLOCK):
        for q in range(len(gauges)):
            for i in range(lines.shape[1]):
                point = block - _FAR_ALONG + i
                lines[q, i] = values[np.uint64(point), q] * gauges[q] if 0 <= point < len(values) else np.inf
        for first in range(0, min(_BLOCK, end - block), WIDTH):
            alike = near = spread(-1.0)  # a point is no company for itself
            for lag in range(-_FAR_ALONG, _FAR_ALONG + 1):
                squares = spread(0.0)
                for q in range(len(gauges)):
                    step = load(lines[q], _FAR_ALONG + first + lag) - load(lines[q], _FAR_ALONG + first)
                    squares = larger(squares, step * step) if len(gauges) > VECTOR else squares + step * step
                alike += if_greater(squares, jump_squared if abs(lag) <= _ALONG else -1.0, 0.0, 1.0)
                near += if_greater(squares, gross_squared, 0.0, 1.0)
            mask = (at_least(2.0, alike) | at_least(7.0, near)) & ((1 << min(WIDTH, end - block - first)) - 1)
            while mask:
                doubtful[count] = block + first + first_lane(mask)
                count += 1
                mask &= mask - 1
    return doubtful[:count]
